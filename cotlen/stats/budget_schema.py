"""The types of `budget` in the JSON of `cotlen analyze`. Accuracies, losses and savings are fractions."""

from typing import Any, Literal, TypedDict

BudgetBasis = Literal["hard_cap", "forced", "assigned", "reasoning_effort"]


class BudgetPoint(TypedDict):
    """One level. All but `loss_bound` is over the questions that have a response at every level."""

    budget: float | None  # None for no cap and for an effort level
    label: str
    accuracy: float
    interval: list[float] | None
    loss: float | None  # against the most accurate level
    loss_interval: list[float] | None
    loss_bound: float  # the upper confidence bound on the loss against any level, in any dataset
    mean_tokens: float | None


class BudgetDecision(TypedDict):
    questions: int
    recommended: float | None  # tokens; None for no cap and for an effort level
    recommended_label: str
    confirmed: bool  # whether its `loss_bound` is within the tolerance
    accuracy: float
    accuracy_interval: list[float] | None
    loss: float | None
    loss_bound: float
    tokens_saved: float | None  # the fraction of the highest level's mean tokens
    mean_tokens_saved: float | None


class DifficultyDecision(BudgetDecision):
    name: str


class LevelEstimate(TypedDict):
    """What one level is estimated to lose and save. It is no confirmation."""

    tolerance: float
    label: str
    loss: float  # as graded, in the dataset where it is largest
    worst_case_loss: float  # the same, with truncated, failed and missing rows counted against the level
    dataset: str | None  # the one that is furthest from a confirmation; None if there is only one
    dataset_questions: int
    tokens_saved: float | None
    questions_needed: int | None  # in each dataset, for a confirmation at `tolerance`
    setting: dict[str, Any] | None


class BudgetSummary(BudgetDecision):
    basis: BudgetBasis
    tolerance: float
    dataset_count: int
    curve_questions: int  # those that have a response at every level
    truncated: float  # the fraction of the highest level's responses that hit the file's own limit
    missing: float  # the fraction of failed and missing rows, at the level where it is largest
    within_limit: bool  # whether an unconfirmed cap is confirmed against the file's own token limit
    next_lower: LevelEstimate | None  # the highest unconfirmed level below the recommended one
    tradeoffs: list[LevelEstimate]  # the lowest levels that lose an estimated 1, 2 and 5 points at most
    setting: dict[str, Any] | None  # the request fields under "vllm" and "llama_cpp"; None for no cap
    curve: list[BudgetPoint]
    by_difficulty: list[DifficultyDecision]
