"""The scorecard's row type, and the gate that assigns a verdict to every experimental row."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from cotlen.stats.estimates import Estimate
from cotlen.stats.wording import format_quantity

Verdict = Literal["reproduced", "not reproduced", "inconclusive", "not run", "corrected"]
Fault = Literal["substantive error", "misprint", "tie", "ambiguity"]

WIDE_INTERVAL = "the interval is too wide to decide"
INVALID_DESIGN = "no number of seeds would settle it while that holds"
CONTROL_FRACTION = 0.5  # a control that reaches this fraction of an effect accounts for it
_MAX_COUNTS = {"seeds": 1000, "questions": 10_000}


@dataclass(frozen=True)
class Finding:
    """One row of the scorecard: a claim of `cotlen.claims.CLAIMS` tested on one source of evidence."""

    id: str
    verdict: Verdict
    measure: str = ""  # what `estimate` is, in words
    estimate: float | None = None
    interval: tuple[float, float] | None = None
    scale: str = ""  # the models, or the kind of check, that the row rests on
    profile: str | None = None  # None for a theorem
    seeds: tuple[int, ...] = ()
    command: str | None = None  # the command that computes a "not run" row
    reason: str | None = None  # why the verdict is inconclusive, or what a corrected statement gets wrong
    fault: Fault | None = None  # the category of a corrected statement's fault
    is_valid: bool = True  # whether the experiment could have shown the effect


@dataclass(frozen=True)
class Criterion:
    """What a claim predicts of a quantity. Every field is in the quantity's own unit."""

    smallest: float  # the smallest value that counts
    null: float = 0.0  # the value under no effect: 0 for a difference, 1 for a ratio
    largest: float = math.inf  # the largest value that counts, for a claim of equivalence
    bounds: tuple[float, float] = (-math.inf, math.inf)  # the values that the quantity can take


@dataclass(frozen=True)
class Evidence:
    """The source of a row's data."""

    scale: str
    profile: str
    seeds: tuple[int, ...]
    training_runs: int | None = None  # the fewest seeds of any model compared; None if none was trained
    question_count: int | None = None  # the fewest of any model, if questions are the only source of variance


def decide_verdict(low: float, high: float, criterion: Criterion) -> Verdict:
    """Return the verdict that the interval `low..high` supports in a valid experiment."""
    if high < criterion.smallest or low > criterion.largest:
        return "not reproduced"
    return "reproduced" if low > criterion.null and high <= criterion.largest else "inconclusive"


def evaluate_claim(
    claim: str,
    measure: str,
    effect: Estimate | None,
    criterion: Criterion,
    evidence: Evidence,
    limitations: Iterable[str | None] = (),
    control: tuple[str, Estimate] | None = None,
) -> Finding:
    """Return the row for `claim`. It is inconclusive if the experiment could not have shown the effect.

    `limitations` holds the results of the study's validity checks, with None for a check that passed.
    `control` names a condition that lacks the claimed cause, and gives the same quantity measured on it.
    """
    reasons = [limitation for limitation in limitations if limitation]
    if evidence.profile == "smoke":
        reasons = ["the smoke profile is no evidence"]
    if evidence.training_runs == 1:
        reasons.append("there is one training seed, so the variance over seeds is unknown")

    estimate = None
    interval = None
    if effect is None or not math.isfinite(effect.value):
        reasons = reasons or ["too few samples vary to give an estimate"]
    elif not effect.has_width:
        estimate = float(effect.value)
        reasons.append("the estimate has no sampling variance, so it has no interval")
    else:
        minimum, maximum = criterion.bounds
        estimate, low, high = (
            min(max(float(x), minimum), maximum) for x in (effect.value, effect.low, effect.high)
        )
        interval = (low, high)

    verdict = decide_verdict(*interval, criterion) if interval else "inconclusive"
    if effect and control and verdict != "not reproduced" and _matches_effect(control[1], effect, criterion):
        reasons.append(_describe_control(*control, effect, criterion))
    is_valid = not reasons
    if not is_valid:
        verdict = "inconclusive"
        if interval and evidence.profile != "smoke" and (evidence.training_runs or 0) > 1:
            reasons.append(INVALID_DESIGN)
    elif verdict == "inconclusive":
        reasons.append(WIDE_INTERVAL)
        if effect and evidence.training_runs:
            reasons.append(_describe_required_count(effect, criterion, evidence.training_runs, "seeds"))
        elif effect and evidence.question_count:
            reasons.append(_describe_required_count(effect, criterion, evidence.question_count, "questions"))
    reason = "; ".join(dict.fromkeys(reasons)) or None
    return Finding(
        claim,
        verdict,
        measure,
        estimate,
        interval,
        evidence.scale,
        evidence.profile,
        evidence.seeds,
        reason=reason,
        is_valid=is_valid,
    )


def _describe_required_count(effect: Estimate, criterion: Criterion, count: int, unit: str) -> str:
    """Say how many of `unit` would decide the claim, if the interval shrank with their square root around `effect`."""
    for required_count in range(count + 1, _MAX_COUNTS[unit] + 1):
        scale = math.sqrt(count / required_count)
        low, high = (effect.value + scale * (limit - effect.value) for limit in effect.interval)
        if decide_verdict(low, high, criterion) != "inconclusive":
            return f"about {required_count:,} {unit} would settle it, if the estimate holds"
    return f"at this estimate it would take over {_MAX_COUNTS[unit]:,} {unit}"


def _describe_control(name: str, control: Estimate, effect: Estimate, criterion: Criterion) -> str:
    """Give the size of `control` relative to `effect`, which reads the same in every unit."""
    reason = f"{name} gives the effect too"
    if effect.value <= criterion.null:
        return reason
    fraction = (control.value - criterion.null) / (effect.value - criterion.null)
    return f"{reason} ({format_quantity(fraction, 'percent', 0)} as large)"


def _matches_effect(control: Estimate, effect: Estimate, criterion: Criterion) -> bool:
    """Whether `control` passes the claim's test itself, or reaches `CONTROL_FRACTION` of `effect`."""
    passes = decide_verdict(control.low, control.high, criterion) == "reproduced"
    return passes or control.value - criterion.null >= CONTROL_FRACTION * (effect.value - criterion.null) > 0
