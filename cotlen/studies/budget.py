"""Beyond the paper: how do accuracy and the best length depend on training, model size and difficulty?

One error law is fitted across models, and must predict a training budget and a model size that it has not seen.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from cotlen.jobs.training import TrainJob
from cotlen.stats.estimates import Floats
from cotlen.stats.verdicts import Finding
from cotlen.studies import scaling, setups
from cotlen.studies.base import Study, StudyResult, format_numbers
from cotlen.studies.conditions import Condition
from cotlen.studies.peak_claims import evaluate_inverted_u
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import Setup
from cotlen.tasks import Arithmetic
from cotlen.theory import laws
from cotlen.theory.resource_law import ResourceLaw
from cotlen.training.settings import Recipe, Size

INVERTED_U = replace(scaling.INVERTED_U, chapter="09_checks")

# Sums that keep a well-trained model under the ceiling. The laptop's shortest chains have 12 or 14 additions a step.
SETUPS: dict[Profile, Setup] = setups.SETUPS | {
    "laptop": replace(
        setups.SETUPS["laptop"].with_task(Arithmetic(1, 40, 14), (14, 28, 36), recipe=Recipe(steps=3000)),
        seeds=(401, 402, 403),
    )
}
ERROR_LAW = laws.CANDIDATES[-1]  # the best fit to the scaling study, whose models this study does not use
# The aims for a held-out model: the mean absolute error of its accuracy, and the error of its best step size.
MAX_ACCURACY_ERROR = 0.05
MAX_STEP_SIZE_ERROR = 1


@dataclass(frozen=True)
class Resources(Condition):
    size: Size
    update_count: int
    is_held_out: bool = False  # whether the fit of the law leaves this model out

    @property
    def label(self) -> str:
        return f"{self.size}, {self.description}"

    @property
    def description(self) -> str:
        return f"{self.update_count:,} updates"


def list_budgets(profile: Profile) -> list[Resources]:
    """Return the base model at two thirds of its updates, at all of them, and at seven thirds."""
    base = SETUPS[profile].base
    return [Resources(base.size, base.recipe.steps * thirds // 3, thirds == 3) for thirds in (2, 3, 7)]


def list_larger_models(profile: Profile) -> list[Resources]:
    """Return a deeper model, and one that is wider too, at the base budget."""
    setup = SETUPS[profile]
    update_count = setup.base.recipe.steps
    return [Resources(setup.depths[-1], update_count), Resources(setup.large_size, update_count, True)]


def list_conditions(profile: Profile) -> list[Resources]:
    return list_budgets(profile) + list_larger_models(profile)


def build_jobs(profile: Profile) -> list[TrainJob]:
    setup = SETUPS[profile]
    jobs = []
    for condition in list_conditions(profile):
        recipe = replace(setup.base.recipe, steps=condition.update_count)
        jobs += setup.build_jobs(condition, size=condition.size, recipe=recipe)
    return jobs


def get_resources(result: StudyResult, condition: Resources) -> tuple[float, float]:
    """Return the parameter count and the update count of `condition`."""
    return result.average_run_metric(condition, "parameters"), condition.update_count


def fit_resource_law(result: StudyResult) -> ResourceLaw:
    """Fit `ERROR_LAW` across the models of `result` that are not held out."""
    conditions = [condition for condition in list_conditions(result.profile) if not condition.is_held_out]
    return ResourceLaw.fit(
        ERROR_LAW, [(get_resources(result, condition), result.cells(condition)) for condition in conditions]
    )


def predict_accuracy(result: StudyResult, law: ResourceLaw, condition: Resources) -> Floats:
    """Return the accuracy (difficulties, step sizes) that `law` predicts for `condition`."""
    parameters = law.get_parameters(get_resources(result, condition))
    return law.error_law.predict_accuracy(parameters, result.cells(condition))


def compute_prediction_errors(result: StudyResult, law: ResourceLaw, condition: Resources) -> Floats:
    """Return the absolute error of `predict_accuracy` in each cell."""
    measured = result.cells(condition).values.mean(axis=(0, 3))
    return np.abs(predict_accuracy(result, law, condition) - measured)


def score_resource_law(result: StudyResult, law: ResourceLaw, condition: Resources) -> pl.DataFrame:
    """Apply `laws.score_law` to the predictions of `law` for `condition`."""
    parameters = law.get_parameters(get_resources(result, condition))
    return laws.score_law(law.error_law, parameters, result.select_samples(condition))


def evaluate_claims(result: StudyResult) -> list[Finding]:
    return [evaluate_inverted_u(result, INVERTED_U.id, list_budgets(result.profile)[-1])]


def describe_resource_law(result: StudyResult) -> str:
    """Give the mean and the largest error of the fitted law, on each model that the fit leaves out."""
    conditions = list_conditions(result.profile)
    if not result.has_models(*conditions):
        return ""
    law = fit_resource_law(result)
    errors = [compute_prediction_errors(result, law, item) for item in conditions if item.is_held_out]
    means = format_numbers(100 * cells.mean() for cells in errors)
    maxima = format_numbers(100 * cells.max() for cells in errors)
    missed = format_numbers(((cells > MAX_ACCURACY_ERROR).mean() for cells in errors), ".0%")
    return (
        f"One law in difficulty, size and training misses the accuracy of a held-out budget and a held-out size by "
        f"{means} points on average, and by {maxima} at worst. It is off by over "
        f"{100 * MAX_ACCURACY_ERROR:g} points in {missed} of their cells."
    )


STUDY = Study(
    build_jobs, evaluate_claims, claims=(INVERTED_U,), observers={INVERTED_U: describe_resource_law}
)
