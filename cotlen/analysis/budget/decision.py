"""The decision among one table's levels, and estimates for the levels that it cannot confirm."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cotlen.analysis.budget.levels import LevelOutcomes, Levels
from cotlen.stats.bins import ALPHA, Array
from cotlen.stats.budget_schema import BudgetDecision, BudgetPoint, LevelEstimate
from cotlen.stats.estimates import Estimate, estimate_mean
from cotlen.stats.selection import (
    bound_loss,
    confirm_in_sequence,
    estimate_required_questions,
    is_loss_within,
    split_alpha,
)

# A level has no effect if it is this close to the highest, in relative length and in accuracy.
MIN_EFFECT = 0.02


@dataclass(frozen=True)
class LevelSelector:
    """Methods take and return indices of `levels`."""

    levels: Levels
    outcomes: LevelOutcomes
    tolerance: float
    is_assigned: bool
    has_tokens: bool  # whether the lengths of `outcomes` are tokens

    @cached_property
    def tests(self) -> list[tuple[bool, float]]:
        """Whether each level is confirmed, and its error rate. The sequence descends from the highest level."""
        candidates = [self.outcomes.iterate_losses(level) for level in reversed(range(len(self.levels)))]
        return list(confirm_in_sequence(candidates, self.tolerance))[::-1]

    @cached_property
    def is_confirmed(self) -> Array:
        return np.array([is_confirmed for is_confirmed, _ in self.tests])

    @cached_property
    def accuracy(self) -> Array:
        return self.outcomes.accuracy.mean(axis=1)

    @cached_property
    def best_level(self) -> int:
        return len(self.levels) - 1 - int(self.accuracy[::-1].argmax())

    @cached_property
    def has_effect(self) -> Array:
        """Whether each level differs from the highest. It does not if the server ignored it."""
        lengths = self.outcomes.mean_lengths
        changes_length = abs(lengths - lengths[-1]) > MIN_EFFECT * lengths[-1]
        return changes_length | (abs(self.accuracy - self.accuracy[-1]) > MIN_EFFECT)

    def select_level(self) -> int:
        """Return the lowest confirmed level. If there is none, the highest stays unless the best beats it."""
        highest = len(self.levels) - 1
        if (is_eligible := self.is_confirmed & self.has_effect).any():
            return int(is_eligible.argmax())
        losses = self.outcomes.iterate_losses(self.best_level, highest)
        is_better = is_loss_within(losses, 0, ALPHA / len(self.levels))
        return self.best_level if is_better and self.has_effect[self.best_level] else highest

    def get_label(self, level: int) -> str:
        value = self.levels[level]
        return value if isinstance(value, str) else "no cap" if math.isinf(value) else f"{value:,.12g}"

    def get_saved_fraction(self, level: int) -> float | None:
        lengths = self.outcomes.mean_lengths
        return float(1 - lengths[level] / lengths[-1]) if self.has_tokens and lengths[-1] else None

    def build_point(self, level: int) -> BudgetPoint:
        value, accuracy = self.levels[level], self.outcomes.accuracy
        loss = estimate_mean(accuracy[self.best_level] - accuracy[level])
        return {
            "budget": None if isinstance(value, str) or math.isinf(value) else value,
            "label": self.get_label(level),
            "accuracy": float(self.accuracy[level]),
            "interval": _clip_interval(estimate_mean(accuracy[level]), 0),
            "loss": float(loss.value) if loss else None,
            "loss_interval": _clip_interval(loss, -1 if self.is_assigned else 0),
            "loss_bound": bound_loss(self.outcomes.iterate_losses(level), self.tests[level][1]),
            "mean_tokens": float(self.outcomes.mean_lengths[level]) if self.has_tokens else None,
        }

    def build_decision(self, level: int) -> BudgetDecision:
        point, lengths = self.build_point(level), self.outcomes.mean_lengths
        return {
            "questions": len(self.outcomes.is_complete),
            "recommended": point["budget"],
            "recommended_label": point["label"],
            "confirmed": bool(self.is_confirmed[level]),
            "accuracy": point["accuracy"],
            "accuracy_interval": point["interval"],
            "loss": point["loss"],
            "loss_bound": point["loss_bound"],
            "tokens_saved": self.get_saved_fraction(level),
            "mean_tokens_saved": float(lengths[-1] - lengths[level]) if self.has_tokens else None,
        }

    def estimate_level(self, level: int, tolerance: float, setting: dict[str, Any] | None) -> LevelEstimate:
        outcomes = self.outcomes
        sizes = np.diff(outcomes.dataset_starts, append=len(outcomes.is_complete))
        dataset_losses = outcomes.compute_dataset_losses()
        losses = dataset_losses[:, level]
        # The first share of the error rate reaches this level only if every higher one can be confirmed.
        alpha = split_alpha(len(self.levels))[0 if dataset_losses[:, level:].max() <= tolerance else -1]
        means = [question_losses.mean() for question_losses in outcomes.iterate_losses(level)]
        worst_losses = np.reshape(means, (-1, len(sizes))).max(axis=0, initial=0)
        excess = next((values for values in (losses, worst_losses) if values.max() > tolerance), -sizes)
        dataset = int(excess.argmax())
        return {
            "tolerance": tolerance,
            "label": self.get_label(level),
            "loss": float(losses.max()),
            "worst_case_loss": float(worst_losses.max()),
            "dataset": outcomes.datasets[dataset] if len(sizes) > 1 else None,
            "dataset_questions": int(sizes[dataset]),
            "tokens_saved": self.get_saved_fraction(level),
            "questions_needed": estimate_required_questions(outcomes.iterate_losses(level), tolerance, alpha),
            "setting": setting,
        }


def _clip_interval(estimate: Estimate | None, minimum: float) -> list[float] | None:
    return np.clip(estimate.interval, minimum, 1).tolist() if estimate else None
