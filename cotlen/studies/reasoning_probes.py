"""What the answers forced along a trace show: early exit, and right answers that the model abandons.

A probe is one forced answer. Probes are too many to grade with algebra, so answers are compared as strings.
"""

import polars as pl

from cotlen.data.reasoning_sources import BUDGETS, PROBE_INTERVAL
from cotlen.data.samples import QUESTION
from cotlen.studies.reasoning_policies import bootstrap_ratios

PROBE_TOKENS = 10  # the assumed cost of a probe, which the source does not give
AGREEMENT_COUNTS = (4, 8, 12, 16, 24, 32)
_KEYS = ("model", *QUESTION)


def _list_probes(traces: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each probe: its `trace` index, its `position` from 1, and the `streak` that it ends."""
    probes = traces.select("trace", probe="probes").explode("probe", empty_as_null=False)
    row_number = pl.int_range(1, pl.len() + 1)
    streak_id = pl.struct("trace", "probe").rle_id()
    return probes.with_columns(position=row_number.over("trace"), streak=row_number.over(streak_id))


def score_early_exits(traces: pl.DataFrame) -> pl.DataFrame:
    """Return the columns of `score_votes` for one trace that stops at a budget, or at a streak of equal probes."""
    traces = traces.with_row_index("trace")
    probes = _list_probes(traces)
    position = pl.col("position")
    # By policy: the condition on a probe to stop, and the number of probes that a stopped trace has paid for.
    policies = {
        **{
            ("budget", int(budget)): (position * PROBE_INTERVAL == budget, pl.lit(1))
            for budget in BUDGETS[:-1]
        },
        **{
            ("early exit", count): ((pl.col("streak") == count) & pl.col("probe").is_not_null(), position)
            for count in AGREEMENT_COUNTS
        },
    }
    frames = []
    for (family, setting), (is_exit, probe_count) in policies.items():
        exits = probes.filter(is_exit).unique("trace", keep="first")
        has_stopped = (position * PROBE_INTERVAL < pl.col("tokens")).fill_null(False)
        unstopped_probe_count = pl.col("probes").list.len() if family == "early exit" else 0
        tokens = (
            pl.when(has_stopped)
            .then(position * PROBE_INTERVAL + probe_count * PROBE_TOKENS)
            .otherwise(pl.col("tokens") + unstopped_probe_count * PROBE_TOKENS)
        )
        answer = pl.when(has_stopped).then("probe").otherwise("answer")
        frames.append(
            traces.join(exits, on="trace", how="left", maintain_order="left")
            .group_by(_KEYS, maintain_order=True)
            .agg(accuracy=answer.eq_missing(pl.col("gold")).mean(), tokens=tokens.mean())
            .with_columns(family=pl.lit(family), setting=pl.lit(setting, pl.Int64), latency="tokens")
        )
    return pl.concat(frames)


def estimate_abandoned_answers(traces: pl.DataFrame) -> pl.DataFrame:
    """Return how often traces pass through the gold answer, and through a control, without ending on it.

    The control is the question's commonest wrong final answer. Each estimate has the columns of `bootstrap_ratios`:

    - `oracle_gain`: the fraction of all traces that pass through gold and end wrong.
    - `wrong_with_gold`: those as a fraction of the wrong traces.
    - `gold`, `control`: the fraction that pass through each, of the traces that end on neither.
    - `solved_gold`, `solved_control`: the same, on questions where more traces end on gold than on the control.
    - `excess`, `solved_excess`: the first of each pair minus the second.
    """
    answer = pl.col("answer")
    is_right = answer.eq_missing(pl.col("gold"))
    traces = traces.with_columns(control=answer.filter(~is_right).drop_nulls().mode().min().over(_KEYS))
    is_control = answer.eq_missing(pl.col("control")) & answer.is_not_null()
    is_neither = ~is_right & ~is_control & pl.col("control").is_not_null()
    has_gold, has_control = (pl.col("probes").list.contains(pl.col(name)) for name in ("gold", "control"))
    counts = traces.group_by(_KEYS, maintain_order=True).agg(
        traces=pl.len(),
        wrong=(~is_right).sum(),
        abandoned=(~is_right & has_gold).sum(),
        neither=is_neither.sum(),
        gold=(is_neither & has_gold).sum().cast(pl.Int64),
        control=(is_neither & has_control).sum().cast(pl.Int64),
        is_solved=is_right.sum() > is_control.sum(),
    )
    ratios = {
        "oracle_gain": (pl.col("abandoned"), pl.col("traces")),
        "wrong_with_gold": (pl.col("abandoned"), pl.col("wrong")),
    }
    numerators = {
        "gold": pl.col("gold"),
        "control": pl.col("control"),
        "excess": pl.col("gold") - pl.col("control"),
    }
    for name, numerator in numerators.items():
        ratios[name] = (numerator, pl.col("neither"))
        solved_numerator, solved_count = (
            pl.when("is_solved").then(count).otherwise(0) for count in (numerator, pl.col("neither"))
        )
        ratios[f"solved_{name}"] = (solved_numerator, solved_count)
    return bootstrap_ratios(counts, ratios)
