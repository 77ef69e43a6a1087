"""The rule that a verdict on our GPT-2s needs the same sign under a second training recipe."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cotlen.stats.estimates import Estimate
from cotlen.stats.verdicts import Criterion
from cotlen.studies.base import StudyResult
from cotlen.studies.conditions import Condition, ModelId, describe_model
from cotlen.studies.setups import Setup
from cotlen.training.settings import Size


@dataclass(frozen=True)
class BasicRecipe(Condition):
    """`model`, trained with `Setup.basic_recipe`."""

    model: ModelId

    @property
    def label(self) -> str:
        return f"{self.model}, basic recipe"

    @property
    def description(self) -> str:
        return (
            "basic recipe" if isinstance(self.model, Size) else f"{describe_model(self.model)}, basic recipe"
        )


def create_basic_setup(setup: Setup) -> Setup:
    """Return `setup` with its basic recipe, on its `paired_seeds`. Without those it builds no job."""
    base = replace(setup.base, recipe=setup.basic_recipe or setup.base.recipe)
    return replace(setup, base=base, seeds=setup.paired_seeds)


def check_basic_recipe[Model: ModelId](
    result: StudyResult,
    model: Model,
    estimate_effect: Callable[[Model | BasicRecipe], Estimate],
    criterion: Criterion,
) -> str | None:
    """Check that `estimate_effect` has one sign for `model` under both recipes, if `result` has both."""
    if not result.has_models(BasicRecipe(model)):
        return None
    return check_same_sign(estimate_effect(model), estimate_effect(BasicRecipe(model)), criterion)


def check_same_sign(default_effect: Estimate, basic_effect: Estimate, criterion: Criterion) -> str | None:
    """Check that the effects under the two recipes lie on the same side of `criterion.null`."""
    if (default_effect.value > criterion.null) == (basic_effect.value > criterion.null):
        return None
    return "the estimate has the opposite sign under our other training recipe"
