"""`cotlen bench`: the benchmarks."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cotlen.cli.options import AsJson, get_lazy_default
from cotlen.cli.output import print_json, print_table


def bench(
    parts: Annotated[
        list[str] | None,
        Argument(help="training, evaluation, rl, budgets, learning, recipe, grading, sampling or precision."),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="A smoke test at tiny sizes, whose timings are not meaningful.")
    ] = False,
    functions: Annotated[
        bool, Option("--functions", help="Time only the Python functions, at the default size.")
    ] = False,
    repeats: Annotated[int, Option(help="Repetitions of each measurement.")] = get_lazy_default(
        "cotlen.bench:BenchmarkConfig", "repeats"
    ),
    model: Annotated[str, Option(help="The LLM of sampling, budgets and precision.")] = get_lazy_default(
        "cotlen.bench:BenchmarkConfig", "model"
    ),
    gguf: Annotated[
        Path | None, Option(help="For sampling: that model in Q8_0, for llama-batched-bench.")
    ] = None,
    file: Annotated[Path | None, Option(help="A local copy of MATH500, for precision.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time cotlen against its targets and peers. All benchmarks take about an hour."""
    from dataclasses import replace

    from cotlen.bench import BenchmarkConfig, run_benchmarks
    from cotlen.utils.serialization import serialize

    config = BenchmarkConfig(quick, 1, (1,)) if quick else BenchmarkConfig(repeats=repeats)
    config = replace(config, model=model, gguf=gguf, file=file)
    if functions:
        config = replace(config, scales=(1,), interfaces=("function",))
    rows = run_benchmarks(parts or [], config)
    if as_json:
        return print_json(serialize(rows))
    print_table(
        [
            {
                "name": row.name,
                "through": row.interface,
                "baseline": row.baseline,
                "ratio": f"over {row.ratio:.3g}" if row.lower_bound else f"{row.ratio:.3g}",
                "spread": row.spread and "{:.3g} to {:.3g}".format(*row.spread),
                "target": row.target and f"{row.target:g}",
                "MB": row.peak_mb,
                "detail": row.detail,
            }
            for row in rows
        ]
    )
