"""The findings about one model as plain sentences, shared by the terminal and the page."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from cotlen.analysis.budget.sentences import (
    describe_budget,
    describe_requirement,
    describe_setting,
    describe_tradeoffs,
    format_tolerance,
)
from cotlen.analysis.schema import AnalysisResult, ModelResult, ModelVerdict
from cotlen.plots.labels import BASIS_NAMES, shows_peak
from cotlen.stats.bins import is_significant
from cotlen.stats.estimates import format_interval
from cotlen.stats.schema import AssignedEffect, BestLength, Comparison, EstimateSummary, Grading
from cotlen.vote.registry import VOTES
from cotlen.vote.schema import VoteComparison


def format_number(value: float | None) -> str:
    assert value is not None, "a named or unlimited level has a label, not a number"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def format_range(interval: Sequence[float | None]) -> str:
    return " to ".join(dict.fromkeys(map(format_number, interval)))


def format_accuracy(accuracy: float, interval: Sequence[float] | None) -> str:
    return f"{accuracy:.1%}" + (f" ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})" if interval else "")


def format_p_value(test: Mapping[str, Any]) -> str:
    p_value = test["p_value"]
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def format_points(result: EstimateSummary, scale: float = 1, unit: str = " points", digits: int = 2) -> str:
    """Format `scale` times a difference in accuracy, with its interval, in percentage points."""
    value, low, high = (100 * scale * number for number in (result["estimate"], *result["interval"]))
    return format_interval(value, low, high, f"+z.{digits}f", "{value}" + unit + " ({low} to {high})")


def _format_slope(result: EstimateSummary | None, model: ModelVerdict, basis: str = "observed") -> str:
    """Format a slope per power of ten near the mean length, or per level of a budget or an effort."""
    assert result is not None
    if basis in ("budget", "reasoning_effort"):
        return f"{format_points(result)} per level"
    mean_length = model["mean_length"]
    if basis == "requested_length" and model["requested"]:
        mean_length = model["requested"]["curve"][-1]["length"] or 0
    scale = 1 if mean_length == 0 or 1 <= mean_length < 100 else 10.0 ** math.floor(math.log10(mean_length))
    if basis == "requested_length":
        return f"{format_points(result, scale)} per {format_number(scale)} more requested"
    unit = model["unit"].removesuffix("s") if scale == 1 else f"{format_number(scale)} {model['unit']}"
    return f"{format_points(result, scale)} per {unit}"


def format_peak(best: BestLength, unit: str = "", interval_name: str = "") -> str:
    if "label" in best:
        return f"{best['label']} ({interval_name}{best['interval_label']})"
    assert best["interval"] is not None
    return f"{format_number(best['estimate'])}{unit} ({interval_name}{format_range(best['interval'])})"


def describe_association(model: ModelVerdict) -> str:
    """Describe accuracy against observed length, without recommending any length."""
    result = model["observed"]
    if result["shape"] == "unknown":
        return f"The association with length is not estimable: {result['reason']}."
    if result["shape"] == "none":
        text = "No evidence that observed length is associated with accuracy within a question"
        return f"{text}: {result['reason']}." if result["reason"] else f"{text}."
    subject = "Within a question, greater observed length is associated with"
    if result["shape"] == "inverted_u":
        peak = format_peak(result["best_length"], f" {model['unit']}", "95% interval ")
        return f"{subject} first higher, then lower accuracy. The association turns at {peak}."
    return {
        "falling": f"{subject} lower accuracy.",
        "rising": f"{subject} higher accuracy.",
        "uneven": "Observed length is associated with accuracy, but no direction holds across questions.",
    }[result["shape"]]


def _describe_effect(result: AssignedEffect, model: ModelVerdict, basis: str) -> str:
    name = BASIS_NAMES[basis]
    if result["shape"] == "unknown":
        return f"The effect of the {name} is not estimable: {result['reason']}."
    best = format_peak(result["best_length"], interval_name="95% interval ")
    text = {
        "inverted_u": f"Overthinking: more {name} causes first higher, then lower accuracy. "
        f"The best {name} tested is {best}.",
        "falling": f"More {name} causes lower accuracy. The best {name} tested is {best}.",
        "rising": f"More {name} causes higher accuracy. The best {name} tested is {best}.",
        "uneven": f"The {name} changes accuracy, but no direction holds across questions.",
        "none": f"No evidence that the {name} changes accuracy, so no value tested stands out.",
    }[result["shape"]]
    if not result["obedience"]["moves_length"]:
        text += f" The {name} is not shown to move the measured length, so length itself is untested."
    if not model["randomized"]:
        text += " This assumes that the values were assigned at random, or to every question alike."
    return text


def _describe_exclusions(model: ModelVerdict) -> str:
    """Return the headline's sentences on truncated responses and unknown lengths, each after a space."""
    failures, assigned = model["failures"], model["assigned"]
    is_tested = model["shape"] != "unknown"
    text = ""
    if failures["truncated"]:
        text += f" {failures['truncated']:,} of {model['samples']:,} responses were truncated"
        if not is_tested:
            text += "."
        elif assigned and not assigned["excludes_truncated"]:
            text += " and count as graded."
        else:
            text += " and are excluded, so this holds only below the limit."
    if failures["length_unknown"] and is_tested and not assigned:
        text += f" {failures['length_unknown']:,} responses with hidden thinking are excluded."
    return text


def describe_verdict(model: ModelVerdict) -> str:
    if model["grading"]["failure"]:
        text = f"No verdict, because grading failed: {model['grading']['failure']}."
    elif model["assigned"]:
        text = _describe_effect(model["assigned"], model, model["basis"])
    else:
        text = describe_association(model)
        if model["shape"] == "inverted_u":
            text = f"Overthinking pattern. {text}"
        if model["shape"] not in ("unknown", "none"):
            text += " This does not predict the effect of a length limit: to measure that, assign budgets."
    return text + _describe_exclusions(model)


def describe_requested_verdict(requested: AssignedEffect, model: ModelVerdict) -> str:
    if requested["obedience"]["slope"] is None:
        return "Inconclusive: the request does not vary within questions."
    if not requested["obedience"]["moves_length"]:
        return "Inconclusive: the requests do not move the length."
    return _describe_effect(requested, model, "requested_length")


def describe_decision(model: ModelResult) -> str | None:
    """Return the recommended budget, which precedes the verdict, or None if there is no budget curve."""
    return describe_budget(model["budget"])[0] if model["budget"] else None


def _describe_budget_details(model: ModelResult) -> list[tuple[str, str]]:
    """Return the decision's qualifications, why it may differ from `best_length`, and the estimates."""
    if (budget := model["budget"]) is None:
        return []
    details = describe_budget(budget)[1:]
    if model["basis"] in ("budget", "reasoning_effort") and shows_peak(model, causal=True):
        details.append(
            "The best value tested counts accuracy alone; the recommendation also counts tokens and noise."
        )
    tradeoffs = describe_tradeoffs(budget)
    return [("Budget", " ".join(details)), *([("Trade-offs", tradeoffs)] if tradeoffs else [])]


def list_setting_lines(model: ModelResult) -> list[str]:
    """Return the server settings, with which a model's section ends."""
    return describe_setting(model["budget"]) if model["budget"] else []


def explain_missing_budgets(models: list[ModelResult]) -> list[str]:
    """Return one note for each reason why a graded model has no budget."""
    notes = []
    for reason, count in Counter(filter(None, (model["budget_reason"] for model in models))).items():
        scope = "" if count == len(models) else f" for {count} of {len(models)} models"
        notes.append(f"No budget is recommended{scope}, because {reason}.")
    return notes


def list_notes(analysis: AnalysisResult) -> list[str]:
    return [*explain_missing_budgets(analysis["models"]), *analysis["notes"]]


def describe_sample_size(model: ModelResult) -> str:
    accuracy = format_accuracy(model["accuracy"], model["accuracy_interval"])
    if model["grading"]["failure"]:
        accuracy = "unknown"
    elif model["causal"]:
        accuracy += f" over every {BASIS_NAMES[model['basis']]}"
    length = f"{format_number(model['mean_length'])} {model['unit']}"
    if model["unit"] != "tokens" and model["mean_tokens"] is not None:
        length += f" ({format_number(model['mean_tokens'])} tokens)"
    return (
        f"{model['questions']:,} questions, {model['samples']:,} samples, accuracy {accuracy}, "
        f"mean length {length}"
    )


def _describe_pass_at_k(model: ModelResult) -> str:
    """List pass@k at the first, middle and last k."""
    points = model["pass_at_k"]
    indices = sorted({0, len(points) // 2, len(points) - 1})
    text = ", ".join(f"pass@{points[index]['k']} {points[index]['estimate']:.1%}" for index in indices)
    return text + (f", averaged over every {BASIS_NAMES[model['basis']]}." if model["causal"] else ".")


def describe_comparison(comparison: Comparison) -> str:
    """Introduce the table of paired differences."""
    baseline, differences, unpaired = (
        comparison["baseline"],
        comparison["differences"],
        comparison["unpaired"],
    )
    if not differences:
        return (
            f"No model is compared with {baseline}, because none shares two questions with it at one level."
        )
    text = f"Each model minus {baseline}, paired on shared questions"
    if columns := dict.fromkeys(column for row in differences for column in row["matched_on"]):
        text += f" and on each {' and '.join(BASIS_NAMES[column] for column in columns)} that both have"
    if columns := dict.fromkeys(column for row in differences for column in row["differs_in"]):
        text += f". The {' and '.join(BASIS_NAMES[column] for column in columns)} differs too, and has its own effect"
    if unpaired:
        remainder = f" and {len(unpaired) - 3} more" if len(unpaired) > 3 else ""
        text += (
            f". Not compared, for lack of shared questions or levels: {', '.join(unpaired[:3])}{remainder}"
        )
    return text + "."


def describe_findings(model: ModelResult) -> list[tuple[str, str]]:
    """Return (heading, finding) pairs. Intervals are 95%, over questions."""
    data_quality = [
        ("Failed responses", _describe_failures(model)),
        ("Grading", _describe_grading(model["grading"])),
    ]
    vote_advice = ("Vote", describe_vote(model["votes"], len(model["datasets"]) > 1))
    if model["grading"]["failure"]:
        return [*data_quality, vote_advice]
    rows = [*_describe_budget_details(model), *_describe_tests(model)]
    if model["causal"]:
        rows.append(("Observed length", f"{describe_association(model)} This is not the verdict."))
    if requested := model["requested"]:
        compliance = requested["obedience"]
        sentences = [] if model["basis"] == "requested_length" else [requested["verdict"]]
        if slope := compliance["slope"]:
            sentences.append(
                f"Asking for one more adds {format_number(slope['estimate'])} {model['unit']} "
                f"({format_range(slope['interval'])}); "
                f"{compliance['exact']:.0%} of responses have exactly the length asked for."
            )
        if sentences:
            rows.append(("Requested length", " ".join(sentences)))
    if len(model["pass_at_k"]) > 1:
        rows.append(("Pass@k", _describe_pass_at_k(model)))
    return [*rows, *data_quality, vote_advice, ("Paper's estimators", _describe_paper_estimates(model))]


def _describe_tests(model: ModelVerdict) -> list[tuple[str, str]]:
    if model["shape"] == "unknown":
        return []
    effect = model["length_effect"]
    inverted_u = model["inverted_u"]
    gap = model["held_out_gap"]
    slope = _format_slope(effect["slope"], model, model["basis"])
    rows = [
        (
            "Effect" if model["causal"] else "Association",
            f"{format_p_value(effect)}; {slope} within a question.",
        ),
        (
            "Inverted U",
            "Not estimable from under three length bins."
            if inverted_u["p_value"] is None
            else f"{format_p_value(inverted_u)}.",
        ),
    ]
    # Against observed length, this gap would read as the gain from a length limit.
    if model["causal"]:
        text = f"{format_points(gap)}, held out." if gap else "Too few questions reach the longest bin."
        rows.append(("Best - longest", text))
    return [*rows, ("Difficulty", _describe_difficulty(model))]


def _describe_difficulty(model: ModelVerdict) -> str:
    result = model["by_difficulty"]
    if result is None:
        return "Not estimable: too few questions, or all are equally hard."
    if is_significant(result):
        text = f"The slope is {'higher' if result['estimate'] > 0 else 'lower'} on harder questions"
    else:
        text = "No evidence that the slope differs on harder questions"
    text += f" ({format_p_value(result)})."
    if result["groups"] and shows_peak(model, model["causal"]):
        peaks = ", ".join(
            f"{group['name']} {format_peak(group['best_length'])}" for group in result["groups"]
        )
        text += f" {'Best value' if model['causal'] else 'Turning point'} by third: {peaks}."
    return text


def _describe_failures(model: ModelVerdict) -> str:
    failures = model["failures"]
    text = f"{failures['unanswered']:,} unanswered, {failures['truncated']:,} truncated."
    if not failures["unanswered"] + failures["truncated"] or model["causal"] or model["shape"] == "unknown":
        return text
    if failures["explain_fall"] is None:
        return text + " No fall is shown for them to explain."
    verb = {"yes": "explain", "partly": "partly explain", "no": "do not explain"}[failures["explain_fall"]]
    fall = "the fall seen when all are included" if failures["truncated"] else "the fall"
    text += f" They {verb} {fall}: it is {_format_slope(failures['fall'], model)} with them"
    complete_slope = failures["fall_without_them"]
    return text + (
        f", and {_format_slope(complete_slope, model)} without."
        if complete_slope
        else ", and few others are that long."
    )


def _describe_grading(grading: Grading) -> str:
    text = "Against the gold answers." if grading["by"] == "cotlen" else "By the file's own grades."
    if grading["compared"]:
        text += (
            f" The file's grades and cotlen's disagree on {grading['disagreements']:,} "
            f"of {grading['compared']:,} ({grading['disagreements'] / grading['compared']:.1%})."
        )
        if grading["by"] == "cotlen" and grading["disagreements"] > 0.05 * grading["compared"]:
            text += " To use the file's, name them with --correct."
    if grading["timeouts"] or grading["oversized"]:
        text += f" Counted wrong: {grading['timeouts']:,} timed out, {grading['oversized']:,} oversized."
    return text


def get_ballot_unit(votes: VoteComparison) -> str:
    return "question-setting pairs" if votes.get("within_settings") else "questions"


def describe_vote(votes: VoteComparison, has_datasets: bool) -> str:
    if votes["recommended"] is None:
        return f"No advice: {votes['reason']}."
    if votes["reason"]:
        scope = " within one setting" if votes.get("within_settings") else ""
        return f"Use majority. Votes cannot be compared{scope}: {votes['reason']}."
    recommended, challenger, cheaper = votes["recommended"], votes["challenger"], votes["cheaper"]
    gain = format_points(votes["held_out"][challenger])
    held_out = f"{gain} on {votes['held_out_questions']:,} held-out {get_ballot_unit(votes)}"
    claim = (
        f"to stay within {format_tolerance(votes['tolerance'])} of a majority of "
        f"{votes['curves']['majority'][-1]['samples']}{' in each dataset' if has_datasets else ''}"
    )
    if recommended != "majority":
        benefit = f"over majority it gains {held_out}"
        if cheaper and cheaper["name"] == recommended:
            benefit = f"it spends {cheaper['length_saved']:.0%} less length"
        return f"Use {VOTES[recommended].label}: {benefit}, and is confirmed {claim}."
    text = f"Use majority. The best rival, {VOTES[challenger].label}, gains {held_out}."
    if estimate := votes["cheaper_estimate"]:
        text += (
            f" As an estimate, {VOTES[estimate['name']].label} spends {estimate['length_saved']:.0%} less "
            f"length and gains {format_points(estimate['gain'])}. It is not confirmed {claim}; "
            f"{describe_requirement(votes['bounds'][estimate['name']], has_datasets)}."
        )
    return text


def _describe_paper_estimates(model: ModelVerdict) -> str:
    pooled, difficulty = model["paper"]["pooled"], model["paper"]["difficulty"]
    highest, longest = (
        f"{row['accuracy']:.1%} (n = {row['samples']:,})" for row in (pooled["best"], pooled["longest"])
    )
    text = f"Pooled by observed length, the highest bin scores {highest} and the longest {longest}."
    if difficulty:
        text += f" Peak bin against difficulty: r = {difficulty['r']:.2f}, {format_p_value(difficulty)}."
    return text + " They find effects in pure noise too."
