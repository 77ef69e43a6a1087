"""Experimental conditions. The string form of a condition is its value in a table's `model` column."""

from abc import ABC, abstractmethod
from enum import StrEnum

from cotlen.training.settings import Size


class Condition(ABC):
    """The base of the frozen dataclasses that describe a study's conditions."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The condition's value in the `model` column. Recorded tables store it, so it must not change."""

    @property
    def description(self) -> str:
        """What a scorecard row says of the condition, after the model's size."""
        return self.label

    def __str__(self) -> str:
        return self.label


class StepChoice(StrEnum):
    """Whether the model chooses its step size during evaluation, or the grid forces it."""

    FREE = "free"
    FORCED = "forced"


# What selects one model's rows: a condition, a model size, or a label (which includes `StrEnum` members).
type ModelId = Condition | Size | str


def describe_model(model: ModelId) -> str:
    return model.description if isinstance(model, Condition) else str(model)
