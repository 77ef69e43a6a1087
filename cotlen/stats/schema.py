"""The statistics of one model, as typed dictionaries with the keys of `cotlen analyze --json`.

Intervals are 95%, over questions. A length is None where it stands for a named or unlimited level.
"""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

Shape = Literal["inverted_u", "rising", "falling", "uneven", "none", "unknown"]


class EstimateSummary(TypedDict):
    estimate: float
    se: float  # the standard error
    interval: list[float]


class EstimateWithPValue(EstimateSummary):
    p_value: float


class HypothesisTest(TypedDict):
    p_value: float | None  # None if the test is not valid for the data


class LengthEffect(HypothesisTest):
    slope: EstimateSummary | None  # accuracy per unit of length, within questions


InvertedU = TypedDict(
    "InvertedU",
    {
        "p_value": float | None,
        "break": NotRequired[float | None],  # the length at which the rising and the falling line meet
        "rise_z": NotRequired[float | None],
        "fall_z": NotRequired[float | None],
    },
)


class BestLength(TypedDict):
    """N*. If the shape is "unknown", it has only `estimate` and `interval`, and both are None."""

    estimate: float | None
    interval: Sequence[float | None] | None
    bin: NotRequired[Sequence[float | None]]
    edge: NotRequired[str | None]  # "shortest" or "longest" if the peak is in that bin
    # Only for budgets and reasoning efforts:
    curve_index: NotRequired[int]
    curve_interval: NotRequired[list[int]]
    label: NotRequired[str]
    interval_label: NotRequired[str]


class DifficultyGroup(TypedDict):
    name: str
    questions: int
    difficulty: list[float]  # the minimum and the maximum
    best_length: BestLength


class DifficultyEffect(EstimateWithPValue):
    """The slope on the hardest question minus the slope on the easiest."""

    groups: list[DifficultyGroup]
    measure: NotRequired[str]  # the source of the difficulties: "field" or "error rate"


class CurvePoint(TypedDict):
    length: float | None
    bin: Sequence[float | None]
    samples: int
    pooled: EstimateSummary | None
    within: EstimateSummary | None
    complete: EstimateSummary | None  # without unanswered and truncated responses
    unanswered: int
    truncated: int
    mean_length: NotRequired[float]  # only for assigned values
    label: NotRequired[str]  # only for budgets and reasoning efforts


class ShapeTests(TypedDict):
    shape: Shape
    reason: str | None
    best_length: BestLength
    length_effect: LengthEffect
    inverted_u: InvertedU
    held_out_gap: EstimateWithPValue | None
    by_difficulty: DifficultyEffect | None


class ShapeResult(ShapeTests):
    """Accuracy against one variable, observed or assigned."""

    informative_questions: int
    curve: list[CurvePoint]
    verdict: NotRequired[str]


class Compliance(TypedDict):
    """How the observed length follows the assigned value."""

    slope: EstimateSummary | None
    moves_length: bool
    # Only for requested lengths:
    exact: NotRequired[float]
    mean_absolute_error: NotRequired[float]


class AssignedEffect(ShapeResult):
    samples: int
    obedience: Compliance
    excludes_truncated: bool


class Grading(TypedDict):
    by: Literal["cotlen", "file"]
    compared: int
    disagreements: int
    only_cotlen_right: int
    only_file_right: int
    timeouts: int
    oversized: int
    failure: NotRequired[str | None]  # why the grades are unusable; set by `decide_verdict`


class Failures(TypedDict):
    no_answer: int
    unanswered: int
    truncated: int
    length_unknown: int
    explain_fall: Literal["yes", "partly", "no"] | None
    # Only where accuracy falls: the slope with and without unanswered and truncated responses.
    fall: NotRequired[EstimateSummary | None]
    fall_without_them: NotRequired[EstimateSummary | None]


class PaperBin(TypedDict):
    length: float  # the start of the bin
    samples: int
    correct: int
    accuracy: float


class PaperPooled(TypedDict):
    bin_width: float
    bins: list[PaperBin]
    best: PaperBin
    longest: PaperBin
    gap: float


class RegressionBand(TypedDict):
    difficulty: list[float]
    low: list[float]
    high: list[float]


class DifficultyPoints(TypedDict):
    difficulty: list[float]
    best_length: list[float]
    questions: list[int]


class PaperDifficulty(TypedDict):
    bin_width: float
    questions: int
    r: float
    p_value: float
    slope: float
    intercept: float
    band: RegressionBand
    points: DifficultyPoints


class PaperEstimates(TypedDict):
    pooled: PaperPooled
    difficulty: PaperDifficulty | None


class DatasetSummary(TypedDict):
    dataset: str
    questions: int
    samples: int
    accuracy: float
    mean_length: float


class PassAtK(TypedDict):
    k: int
    estimate: float
    interval: list[float] | None  # None for a single question
    questions: int  # those with at least k samples


class ModelDifference(TypedDict):
    """One model minus the baseline. All means are over the shared questions, with equal weights."""

    model: str
    questions: int
    matched_on: list[str]  # the assigned columns whose values are equal within each pair
    differs_in: list[str]  # those in which each model has one value, and the two differ
    accuracy: float
    baseline_accuracy: float
    accuracy_difference: EstimateSummary
    # None unless both models have lengths in the comparison's unit:
    mean_length: float | None
    baseline_mean_length: float | None
    length_difference: EstimateSummary | None


class Comparison(TypedDict):
    baseline: str
    unit: str  # "tokens" if every model has token counts
    differences: list[ModelDifference]  # in natural order
    unpaired: list[str]  # the models that share under two questions with the baseline, at like levels


class ModelSummary(ShapeResult):
    model: str
    questions: int
    samples: int
    unit: str
    mean_length: float
    mean_steps: float | None
    correct: int
    accuracy: float
    causal: bool
    randomized: bool
    grading: Grading
    failures: Failures
    requested: AssignedEffect | None
    paper: PaperEstimates
    datasets: list[DatasetSummary]
