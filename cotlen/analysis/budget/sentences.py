"""The budget decision as text, shared by the terminal and the HTML report."""

from cotlen.stats.budget_schema import BudgetDecision, BudgetPoint, BudgetSummary
from cotlen.stats.estimates import format_interval

_TEMPLATE = "{value} ({low} to {high})"
_BASIS_DESCRIPTIONS = {
    "hard_cap": "hard caps: a response over the cap counts as wrong",
    "forced": "answers forced at each budget",
    "assigned": "the budgets that the file assigns",
    "reasoning_effort": "the effort levels that the file assigns",
}


def _name_level(decision: BudgetDecision, summary: BudgetSummary) -> str:
    label = decision["recommended_label"]
    if summary["basis"] == "reasoning_effort":
        return f"effort {label}"
    if decision["recommended"] is None:
        return label
    return f"a {'cap' if summary['basis'] == 'hard_cap' else 'budget'} of {label} tokens"


def _describe_decision(summary: BudgetSummary) -> str:
    tolerance = f"{100 * summary['tolerance']:g} point" + ("" if summary["tolerance"] == 0.01 else "s")
    advice = f"Use {_name_level(summary, summary)}"
    if summary["recommended_label"] == summary["curve"][-1]["label"]:
        return f"{advice}: nothing lower is shown to stay within {tolerance} of the best accuracy"
    if summary["tokens_saved"] is not None:
        advice += f", which saves {summary['tokens_saved']:.0%} of the tokens"
        advice += f" ({summary['mean_tokens_saved']:,.0f} a response)"
    if summary["confirmed"]:
        return f"{advice}: it stays within {tolerance} of the best accuracy"
    return f"{advice}: it outscored the highest level, but is not shown to be within {tolerance} of the best"


def describe_budget(summary: BudgetSummary) -> list[str]:
    """Return the decision with its basis as the first sentence, followed by its qualifications."""
    sentences = [f"{_describe_decision(summary)} (from {_BASIS_DESCRIPTIONS[summary['basis']]})."]
    selected = [point["label"] for point in summary["curve"]].index(summary["recommended_label"])
    lower = summary["curve"][selected - 1]
    best = max(summary["curve"], key=lambda point: point["accuracy"])
    if summary["loss"] is not None and summary["loss"] > summary["tolerance"]:
        sentences.append(
            f"The level {best['label']} scored {100 * summary['loss']:.1f} points higher, but that is within "
            f"the noise of {summary['questions']:,} questions: sample more to confirm it."
        )
    elif selected and lower["loss"] is not None and lower["loss_bound"] is not None:
        sentences.append(
            f"The next lower level, {lower['label']}, loses {100 * lower['loss']:.1f} points on these "
            f"{summary['questions']:,} questions, and could lose up to {100 * lower['loss_bound']:.1f}."
        )
    if summary["truncated"] >= 0.005:
        sentences.append(
            f"{summary['truncated']:.0%} of the responses hit the file's own limit, so a higher limit is untested."
        )
    if groups := summary["by_difficulty"]:
        advice = "; ".join(f"{group['name']}, {_name_level(group, summary)}" for group in groups)
        sentences.append(f"By difficulty: {advice}.")
    return sentences


def _format_row(point: BudgetPoint) -> list[str]:
    accuracy = f"{point['accuracy']:.1%}"
    if interval := point["interval"]:
        accuracy = format_interval(point["accuracy"], interval[0], interval[1], ".1%", _TEMPLATE)
    loss = ""
    if point["loss"] is not None and (interval := point["loss_interval"]):
        loss = format_interval(100 * point["loss"], 100 * interval[0], 100 * interval[1], ".1f", _TEMPLATE)
    tokens = "" if point["mean_tokens"] is None else f"{point['mean_tokens']:,.0f}"
    return [point["label"], accuracy, loss, tokens]


def tabulate_budget(summary: BudgetSummary) -> list[list[str]]:
    """Return the curve as rows of text, header first."""
    level_name = "Effort" if summary["basis"] == "reasoning_effort" else "Budget (tokens)"
    return [[level_name, "Accuracy", "Loss (points)", "Mean tokens"], *map(_format_row, summary["curve"])]
