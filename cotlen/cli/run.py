"""`cotlen run`: whole studies."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cotlen.cli.claims import print_scorecard
from cotlen.cli.options import DEFAULT_PROFILE, AsJson, ProfileOption
from cotlen.cli.output import print_json, print_table
from cotlen.errors import require
from cotlen.studies.profiles import parse_profile


def run(
    studies: Annotated[
        list[str],
        Argument(
            help="Study names, such as scaling, or 'all' for the controlled studies.", show_default=False
        ),
    ],
    profile: ProfileOption = DEFAULT_PROFILE,
    record: Annotated[bool, Option("--record", help="Replace the table recorded in the package.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the runs and their cost, and execute none.")
    ] = False,
    runs: Annotated[int | None, Option(help="The maximum number of runs to execute.")] = None,
    seeds: Annotated[
        int | None, Option(help="Train only this many seeds of each model. Default: all of the study's.")
    ] = None,
    parts: Annotated[
        Path | None, Option(help="A directory that caches each run's table. Cached runs are skipped.")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit each run as a Slurm job, and wait.")] = False,
    sbatch: Annotated[list[str] | None, Option(help="An option for sbatch, such as partition=gpu.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train and evaluate a study's models, and print its verdicts. An interrupted study resumes."""
    from cotlen import results
    from cotlen.claims import build_study_rows
    from cotlen.jobs.scheduler import SchedulerConfig
    from cotlen.studies import STUDIES
    from cotlen.utils.serialization import serialize

    study_names = STUDIES if studies == ["all"] else studies
    profile_name = parse_profile(profile)
    require(not (record and profile_name == "smoke"), "smoke results are no evidence, and are not recorded")
    require(seeds is None or seeds >= 1, f"--seeds must be 1 or more, got {seeds}")
    require(not (record and seeds), "a recorded table holds every seed: use --record without --seeds")
    if dry_run:
        return _print_plan(results.plan_runs(study_names, profile_name, seeds), as_json)
    require(slurm or not sbatch, "--sbatch requires --slurm")
    sbatch_options = _parse_sbatch_options(sbatch or [])
    require(runs is None or runs >= 1, f"--runs must be 1 or more, got {runs}")
    config = SchedulerConfig(sbatch_options if slurm else None, runs, parts, seeds)
    if not results.run_studies(study_names, profile_name, config):
        typer.echo("More runs remain. Repeat the command to continue.", err=True)
        return print_json([]) if as_json else None
    rows: list[dict[str, Any]] = []
    for study in study_names:
        result = results.compute_study(study, profile_name, parts=parts, seeds=seeds)
        if record:
            typer.echo(f"Recorded {results.record_result(result)}", err=True)
        rows += serialize(result.findings()) if as_json else build_study_rows(result)
    if as_json:
        print_json(rows)
    else:
        print_scorecard(rows)


def _parse_sbatch_options(options: Sequence[str]) -> dict[str, str]:
    for option in options:
        require("=" in option, f"--sbatch takes NAME=VALUE, such as partition=gpu; got {option!r}")
    return dict(option.lstrip("-").split("=", 1) for option in options)


def _print_plan(rows: Sequence[Any], as_json: bool) -> None:
    if as_json:
        return print_json(rows)
    print_table([row | {"teraflops": f"{row['teraflops']:,.1f}"} for row in rows])
    remaining_teraflops = [row["teraflops"] for row in rows if not row["done"]]
    typer.echo(
        f"{len(remaining_teraflops)} of {len(rows)} runs remain, with about {sum(remaining_teraflops):,.0f} "
        "trillion floating-point operations. `cotlen doctor` estimates their duration."
    )
