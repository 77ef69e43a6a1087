"""The comparison of votes, as typed dictionaries with the keys of `cotlen analyze --json`."""

from typing import NotRequired, TypedDict

from cotlen.stats.schema import EstimateSummary


class VotePoint(TypedDict):
    """One vote at one sample count. `gain` and `length_saved` are paired differences from majority."""

    samples: int
    length_spent: float
    accuracy: EstimateSummary
    gain: EstimateSummary
    length_saved: EstimateSummary


class MajoritySummary(TypedDict):
    """Majority vote over all samples of each question."""

    correct: int
    accuracy: float
    ties: int


class CheaperVote(TypedDict):
    """A vote that is as accurate as majority for less length, at the largest sample count."""

    name: str
    samples: int
    gain: EstimateSummary  # over majority
    length_saved: float  # the fraction of majority's length


class VoteBound(TypedDict):
    """A vote's loss against majority at the largest sample count, in the dataset where it is largest."""

    confirmed: bool  # whether `loss_bound` is within the tolerance
    loss_bound: float
    worst_case_loss: float  # the estimate, with truncated, failed and missing rows counted against the vote
    questions_needed: int | None  # in each dataset, for a confirmation


class VoteComparison(TypedDict):
    recommended: str | None  # None if grading failed
    reason: str | None  # why the votes cannot be compared, or why a recommendation is withheld
    curves: dict[str, list[VotePoint]]
    held_out: dict[str, EstimateSummary]  # each vote's gain over majority on the test fold
    # Only where there are curves:
    majority: NotRequired[MajoritySummary]
    questions: NotRequired[int]
    questions_with_fewer_samples: NotRequired[int]
    draws: NotRequired[int]
    random_trials: NotRequired[int]
    group_width: NotRequired[float]
    weights: NotRequired[dict[str, float]]  # the arguments of `LengthWeights`
    # Only where the votes can be compared:
    challenger: NotRequired[str]
    held_out_questions: NotRequired[int]
    tolerance: NotRequired[float]
    bounds: NotRequired[dict[str, VoteBound]]
    cheaper: NotRequired[CheaperVote | None]  # the cheapest that is confirmed
    cheaper_estimate: NotRequired[CheaperVote | None]  # if there is none, the one closest to a confirmation
    # Only where each ballot comes from one sampling setting:
    within_settings: NotRequired[bool]
