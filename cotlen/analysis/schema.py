"""The top levels of `cotlen analyze --json`. See `cotlen.stats.schema` and `cotlen.vote.schema` for the rest."""

from typing import TypedDict

from cotlen.analysis.field_mappings import MappingSummary
from cotlen.analysis.provenance import Provenance
from cotlen.stats.budget_schema import BudgetSummary
from cotlen.stats.schema import (
    AssignedEffect,
    Comparison,
    EstimateSummary,
    ModelSummary,
    PassAtK,
    Shape,
    ShapeResult,
)
from cotlen.vote.frontier_schema import Frontier
from cotlen.vote.schema import VoteComparison


class ModelVerdict(ModelSummary):
    """A summary whose top-level tests are against `basis`."""

    basis: str  # "observed", or the name of the assigned column
    observed: ShapeResult
    assigned: AssignedEffect | None


class GroupResult(TypedDict):
    """The samples of one model that have one value of the `by` field."""

    value: str | None  # None where the field is missing
    questions: int
    samples: int
    accuracy: float
    accuracy_interval: list[float] | None
    mean_length: float
    mean_tokens: float | None
    basis: str
    shape: Shape
    reason: str | None
    budget: BudgetSummary | None


class GroupedResults(TypedDict):
    field: str
    groups: list[GroupResult]


class ModelResult(ModelVerdict):
    budget: BudgetSummary | None
    budget_reason: str | None  # why a graded model has no `budget`
    accuracy_interval: list[float] | None  # None for a single question, or if grading failed
    pass_at_k: list[PassAtK]  # empty if grading failed
    mean_tokens: float | None
    by: GroupedResults | None
    votes: VoteComparison
    vote_code: list[str]  # lines of Python that run the recommended vote; empty for majority


class AnalysisResult(TypedDict):
    models: list[ModelResult]
    comparison: Comparison | None  # None for under two graded models
    held_out_votes: dict[str, EstimateSummary]  # each vote's gain over majority, over all models
    frontier: Frontier | None  # None without token counts
    provenance: Provenance
    field_mappings: list[MappingSummary]
    notes: list[str]
    seed: int
