"""The types of `budget` in the JSON of `cotlen analyze`. Accuracies, losses and savings are fractions."""

from typing import Literal, TypedDict

BudgetBasis = Literal["hard_cap", "forced", "assigned", "reasoning_effort"]


class BudgetPoint(TypedDict):
    budget: float | None  # None for no cap and for an effort level
    label: str
    accuracy: float
    interval: list[float] | None
    loss: float | None  # against the most accurate level, on the questions that both have
    loss_interval: list[float] | None
    loss_bound: float | None  # the upper confidence bound on the loss against any level
    mean_tokens: float | None


class BudgetDecision(TypedDict):
    questions: int
    recommended: float | None  # tokens; None for no cap and for an effort level
    recommended_label: str
    confirmed: bool  # whether its `loss_bound` is within the tolerance
    loss: float | None
    loss_bound: float | None
    tokens_saved: float | None  # the fraction of the highest level's mean tokens
    mean_tokens_saved: float | None


class DifficultyDecision(BudgetDecision):
    name: str


class BudgetSummary(BudgetDecision):
    basis: BudgetBasis
    tolerance: float
    truncated: float  # the fraction of the highest level's responses that hit the file's own limit
    curve: list[BudgetPoint]
    by_difficulty: list[DifficultyDecision]
