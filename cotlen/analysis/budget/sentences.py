"""The budget decision as text, shared by the terminal and the HTML report."""

import json
from collections.abc import Mapping
from typing import Any

from cotlen.stats.budget_schema import BudgetPoint, BudgetSummary, LevelEstimate
from cotlen.stats.estimates import format_interval

_TEMPLATE = "{value} ({low} to {high})"
_BASIS_DESCRIPTIONS = {
    "hard_cap": "A response over a cap counts as wrong.",
    "forced": "Answers were forced at each budget.",
    "assigned": "The budgets are those that the file assigns.",
    "reasoning_effort": "The efforts are those that the file assigns.",
}


def format_tolerance(tolerance: float) -> str:
    return f"{100 * tolerance:g} point" + ("" if tolerance == 0.01 else "s")


def describe_requirement(estimate: Mapping[str, Any], has_datasets: bool) -> str:
    """Return a clause on the `questions_needed` of a level or a vote, or on what more questions cannot fix."""
    if count := estimate["questions_needed"]:
        return f"about {count:,} questions{' a dataset' if has_datasets else ''} would confirm it"
    return (
        f"more questions would not confirm it, since its loss is {100 * estimate['worst_case_loss']:.1f} "
        "points with any truncated, failed and missing rows counted against it"
    )


def _name_level(label: str, summary: BudgetSummary) -> str:
    if summary["basis"] == "reasoning_effort":
        return f"effort {label}"
    kind = "cap" if summary["basis"] == "hard_cap" else "budget"
    return label if label == "no cap" else f"a {kind} of {label} tokens"


def _describe_obstacle(level: LevelEstimate, summary: BudgetSummary) -> str:
    """Return a clause on why `level` is not confirmed."""
    name = _name_level(level["label"], summary)
    scope = "" if level["dataset"] is None else f" on dataset {level['dataset']!r}"
    if level["loss"] > summary["tolerance"]:
        return f"{name} loses an estimated {100 * level['loss']:.1f} points{scope}"
    if level["worst_case_loss"] > summary["tolerance"]:
        cause = _list_unknown(summary) or "a token limit truncated responses"
        return f"{name} could lose {100 * level['worst_case_loss']:.1f} points{scope}, because {cause}"
    return f"the {level['dataset_questions']:,} questions{scope} are too few to confirm {name}"


def _list_unknown(summary: BudgetSummary) -> str:
    causes = {
        "of the highest level's responses are truncated": summary["truncated"],
        "of a level's rows failed or are missing": summary["missing"],
    }
    return " and ".join(
        f"{100 * fraction:.3g}% {cause}" for cause, fraction in causes.items() if fraction > 0
    )


def _describe_decision(summary: BudgetSummary) -> str:
    name = _name_level(summary["recommended_label"], summary)
    scope = f"on questions like these {summary['questions']:,}"
    if summary["dataset_count"] > 1:
        scope += f", in each of {summary['dataset_count']} datasets"
    claim = f"to stay within {format_tolerance(summary['tolerance'])} of the best accuracy {scope}"
    if summary["recommended_label"] == summary["curve"][-1]["label"]:
        obstacle = f": {_describe_obstacle(level, summary)}" if (level := summary["next_lower"]) else ""
        if (unknown := _list_unknown(summary)) and unknown not in obstacle:
            obstacle += f". Also, {unknown}"
        return f"Use {name}. No cheaper level is confirmed {claim}{obstacle}."
    text = f"Use {name}"
    if summary["tokens_saved"] is not None:
        text += f", which saves {summary['tokens_saved']:.0%} of the tokens"
        text += f" ({summary['mean_tokens_saved']:,.0f} a response)"
    if summary["confirmed"]:
        return f"{text}. It is confirmed {claim}."
    if summary["within_limit"]:
        return (
            f"{text}. Under the file's own token limit, it loses at most "
            f"{format_tolerance(summary['tolerance'])} {scope}. It is not confirmed against a higher "
            f"limit, because {_list_unknown(summary)}."
        )
    return f"{text}. It beats the highest level, but is not confirmed {claim}."


def _describe_tradeoff(level: LevelEstimate, summary: BudgetSummary) -> str:
    saving = "" if level["tokens_saved"] is None else f" and saves {level['tokens_saved']:.0%} of the tokens"
    return (
        f"At --tolerance {100 * level['tolerance']:g}, {_name_level(level['label'], summary)} loses "
        f"{100 * level['loss']:.1f} points{saving}; {describe_requirement(level, summary['dataset_count'] > 1)}."
    )


def _has_saving(summary: BudgetSummary) -> bool:
    """Whether a level below the highest is confirmed, if only against the file's own limit."""
    is_lower = summary["recommended_label"] != summary["curve"][-1]["label"]
    return is_lower and (summary["confirmed"] or summary["within_limit"])


def describe_tradeoffs(summary: BudgetSummary) -> str | None:
    """Return the estimated trade-offs, or None if a saving is confirmed."""
    if _has_saving(summary):
        return None
    # A level that no number of questions would confirm is listed once.
    levels = {(level["label"], level["questions_needed"]): level for level in summary["tradeoffs"]}
    if not levels:
        return "Every cheaper level loses an estimated 5 points or more."
    estimates = (_describe_tradeoff(level, summary) for level in levels.values())
    return " ".join(["These are estimates, not confirmations.", *estimates])


def describe_budget(summary: BudgetSummary) -> list[str]:
    """Return the decision, followed by its basis and qualifications."""
    sentences = [_describe_decision(summary), _BASIS_DESCRIPTIONS[summary["basis"]]]
    if (level := summary["next_lower"]) and summary["confirmed"] and _has_saving(summary):
        sentences.append(f"Nothing lower is confirmed: {_describe_obstacle(level, summary)}.")
    if summary["dataset_count"] > 1:
        sentences.append("Pass --by dataset for a decision on each dataset.")
    if summary["curve_questions"] < summary["questions"]:
        sentences.append(f"The curve is on the {summary['curve_questions']:,} questions with every level.")
    if summary["truncated"] >= 0.005:
        sentences.append("Sample again with a higher token limit to learn what the truncated responses gain.")
    advice = [
        f"{group['name']}, {_name_level(group['recommended_label'], summary)}"
        for group in summary["by_difficulty"]
        if group["confirmed"] and group["recommended_label"] != summary["recommended_label"]
    ]
    if advice:
        sentences.append(f"Lower levels are confirmed by difficulty: {'; '.join(advice)}.")
    return sentences


def describe_setting(summary: BudgetSummary) -> list[str]:
    """Return the lines that apply the recommended level, or for no cap the first estimated trade-off."""
    label, setting, prefix = summary["recommended_label"], summary["setting"], "To apply"
    level = next((level for level in summary["tradeoffs"] if level["questions_needed"]), None)
    if setting is None and level:
        label, setting = level["label"], level["setting"]
        prefix = f"To try, unconfirmed and at an estimated loss of {100 * level['loss']:.1f} points,"
    if setting is None:
        return []
    vllm, llama_cpp = (json.dumps(setting[server])[1:-1] for server in ("vllm", "llama_cpp"))
    heading = f"{prefix} {_name_level(label, summary)}, add to each chat completion request:"
    if vllm == llama_cpp:
        return [heading, f"vLLM and llama.cpp: {vllm}"]
    (budget,) = setting["llama_cpp"].values()
    return [
        heading,
        f"vLLM: {vllm} (the server needs --reasoning-parser)",
        f"llama.cpp: {llama_cpp} (or start llama-server with --reasoning-budget {budget})",
    ]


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
