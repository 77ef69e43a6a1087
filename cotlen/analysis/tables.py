"""An analysis as tables of text, shared by the terminal, the report and notebooks."""

from collections.abc import Iterator

from cotlen.analysis.budget import tabulate_budget
from cotlen.analysis.schema import GroupedResults, GroupResult, ModelResult, ModelVerdict
from cotlen.analysis.sentences import format_accuracy, format_number, format_peak, format_points, format_range
from cotlen.plots.labels import BASIS_NAMES, shows_peak
from cotlen.stats.budget_schema import BudgetSummary
from cotlen.stats.estimates import format_interval
from cotlen.stats.schema import Comparison, EstimateSummary, ModelDifference
from cotlen.vote.registry import VOTES

Rows = list[list[str]]  # the header, then the body

_SHAPE_LABELS = {
    "inverted_u": "inverted U",
    "rising": "rises",
    "falling": "falls",
    "uneven": "no common trend",
    "none": "no effect found",
    "unknown": "not estimable",
}


def _build_rows(records: list[dict[str, str | None]]) -> Rows:
    """Return `records` as rows, without the columns that are None throughout."""
    header = [name for name in records[0] if any(record[name] is not None for record in records)]
    return [header, *([record[name] or "-" for name in header] for record in records)]


def _format_budget(budget: BudgetSummary | None) -> str | None:
    if budget is None:
        return None
    is_highest = budget["recommended_label"] == budget["curve"][-1]["label"]
    return budget["recommended_label"] + ("" if budget["confirmed"] or is_highest else " (unconfirmed)")


def _format_accuracy_at_budget(result: ModelResult | GroupResult) -> str:
    """Format the accuracy at the recommended budget, or over all samples if there is none."""
    source = result["budget"] or result
    return format_accuracy(source["accuracy"], source["accuracy_interval"])


def tabulate_models(models: list[ModelResult]) -> Rows:
    """Return the overview of `models`. Only an assigned value is listed as best."""
    is_mixed = len({model["basis"] for model in models}) > 1
    shape_header = "Shape" if is_mixed else f"By {BASIS_NAMES[models[0]['basis']]}"
    records: list[dict[str, str | None]] = []
    for model in models:
        recommended = model["votes"]["recommended"]
        has_best = model["causal"] and shows_peak(model, causal=True)
        records.append(
            {
                "Model": model["model"],
                "Budget": _format_budget(model["budget"]),
                "Accuracy": None if model["grading"]["failure"] else _format_accuracy_at_budget(model),
                "Against": BASIS_NAMES[model["basis"]] if is_mixed else None,
                shape_header: _SHAPE_LABELS[model["shape"]],
                "Vote": VOTES[recommended].label if recommended else None,
                "Best tested": format_peak(model["best_length"]) if has_best else None,
            }
        )
    return _build_rows(records)


def _format_length_difference(row: ModelDifference) -> str | None:
    if (difference := row["length_difference"]) is None:
        return None
    low, high = difference["interval"]
    digits = 0 if max(abs(low), abs(high)) >= 20 else 1
    return format_interval(difference["estimate"], low, high, f"+z,.{digits}f", "{value} ({low} to {high})")


def tabulate_comparison(comparison: Comparison) -> Rows:
    """Return the paired differences of `comparison`, which must have at least one."""
    return _build_rows(
        [
            {
                "Model": row["model"],
                "Shared": f"{row['questions']:,}",
                "Accuracy (points)": format_points(row["accuracy_difference"], unit="", digits=1),
                f"Mean {comparison['unit']}": _format_length_difference(row),
            }
            for row in comparison["differences"]
        ]
    )


def tabulate_groups(grouped: GroupedResults, unit: str) -> Rows:
    """Return one row for each value of the `by` field. `unit` is that of the model's lengths."""
    groups = grouped["groups"]
    has_tokens = all(group["mean_tokens"] is not None for group in groups)
    is_mixed = len({group["basis"] for group in groups}) > 1
    shape_header = "Shape" if is_mixed else f"By {BASIS_NAMES[groups[0]['basis']]}"
    header, *body = _build_rows(
        [
            {
                "Value": "(missing)" if group["value"] is None else group["value"],
                "Questions": f"{group['questions']:,}",
                "Accuracy": _format_accuracy_at_budget(group),
                "Tokens" if has_tokens else f"Mean {unit}": format_number(
                    group["mean_tokens"] if has_tokens else group["mean_length"]
                ),
                "Against": BASIS_NAMES[group["basis"]] if is_mixed else None,
                shape_header: _SHAPE_LABELS[group["shape"]],
                "Budget": _format_budget(group["budget"]),
            }
            for group in groups
        ]
    )
    return [[grouped["field"], *header[1:]], *body]


def tabulate_assigned(model: ModelVerdict) -> Rows:
    """Return accuracy and observed length by assigned value, header first."""
    name = BASIS_NAMES[model["basis"]].capitalize()
    rows = [[name, "Samples", f"Mean {model['unit']}", "Truncated", "Accuracy"]]
    for row in model["curve"]:
        rows.append(
            [
                row.get("label") or format_range(row["bin"]),
                f"{row['samples']:,}",
                format_number(row["mean_length"]),
                f"{row['truncated']:,}",
                f"{row['pooled']['estimate']:.1%}" if row["pooled"] else "-",
            ]
        )
    return rows


def iterate_detail_tables(model: ModelResult) -> Iterator[Rows]:
    """Yield the numbers behind the report's figures."""

    def format_percentage(point: EstimateSummary | None) -> str:
        return f"{point['estimate']:.1%}" if point else "-"

    if model["budget"]:
        yield tabulate_budget(model["budget"])
    if model["causal"]:
        yield tabulate_assigned(model)
    header = [
        f"Observed length ({model['unit']})",
        "Samples",
        "Pooled",
        "Within questions",
        "Without failed responses",
    ]
    yield [[*header, "Unanswered", "Truncated"]] + [
        [format_range(row["bin"]), f"{row['samples']:,}"]
        + [format_percentage(point) for point in (row["pooled"], row["within"], row["complete"])]
        + [f"{count:,}" for count in (row["unanswered"], row["truncated"])]
        for row in model["observed"]["curve"]
    ]
    if len(model["pass_at_k"]) > 1:
        yield [["k", "Pass@k", "Questions"]] + [
            [str(row["k"]), format_accuracy(row["estimate"], row["interval"]), f"{row['questions']:,}"]
            for row in model["pass_at_k"]
        ]
    if curves := model["votes"]["curves"]:
        held_out = model["votes"]["held_out"]
        max_sample_count = curves["majority"][-1]["samples"]
        yield [
            [
                "Vote",
                f"Accuracy at {max_sample_count} samples",
                "Length spent",
                "Held-out gain, all sample counts (points)",
            ]
        ] + [
            [
                VOTES[name].label,
                format_percentage(rows[-1]["accuracy"]),
                format_number(rows[-1]["length_spent"]),
                format_points(held_out[name], unit="") if name in held_out else "-",
            ]
            for name, rows in curves.items()
        ]
    if len(model["datasets"]) > 1:
        yield [["Dataset", "Questions", "Samples", "Accuracy", "Mean length"]] + [
            [
                row["dataset"],
                f"{row['questions']:,}",
                f"{row['samples']:,}",
                f"{row['accuracy']:.1%}",
                format_number(row["mean_length"]),
            ]
            for row in model["datasets"]
        ]
