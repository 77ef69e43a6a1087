"""The looped transformer: do more passes help most on hard steps? (Appendix E, Figure 3c)"""

from dataclasses import replace

import numpy as np

from cotlen.jobs.training import TrainJob
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate, GridOutcomes
from cotlen.stats.verdicts import Criterion, Finding
from cotlen.studies import setups
from cotlen.studies.base import Study, StudyResult
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import Setup
from cotlen.studies.validity import check_ceiling, check_grid_chance
from cotlen.tasks import Arithmetic
from cotlen.training.settings import Recipe, Size

LOOPS_HELP = Claim(
    "loops-help-hard-steps",
    source="Figure 3c",
    statement="Looping a layer more often helps most when steps are hard",
    paper="The lead of 9 loops over 6 widens as steps grow from 1 addition to 8.",
    chapter="06_loops",
    short="Does looping a layer more often help most when steps are hard?",
    wording="With each further addition in a step, the lead of the model with more loops gets "
    "{:points:wider:narrower}.",
)

# The smallest growth of the gap in accuracy, per additional operator in a step, that counts.
GAP_SLOPE = Criterion(0.005, bounds=(-2, 2))

_PAPER_SIZE = Size(1, 576, 9)
SETUPS: dict[Profile, Setup] = {
    "smoke": setups.SETUPS["smoke"],
    "laptop": setups.SETUPS["laptop"].with_task(
        Arithmetic(1, 12, 6), (6, 8, 10), size=Size(1, 96, 6), recipe=Recipe(steps=1500)
    ),
    "gpu": setups.SETUPS["gpu"].with_task(Arithmetic(1, 64, 8), (24, 40, 56), size=_PAPER_SIZE),
    "paper": setups.SETUPS["paper"].with_task(
        Arithmetic(12, 64, 8, spaces=True), (24, 40, 56), size=_PAPER_SIZE
    ),
}
LOOP_COUNTS: dict[Profile, tuple[int, int]] = {
    "smoke": (2, 3),
    "laptop": (2, 3),
    "gpu": (6, 9),
    "paper": (6, 9),
}


def list_model_sizes(profile: Profile) -> list[Size]:
    """Return the size of the looped model at each of `LOOP_COUNTS[profile]`."""
    return [replace(SETUPS[profile].base.size, loops=count) for count in LOOP_COUNTS[profile]]


def build_jobs(profile: Profile) -> list[TrainJob]:
    return [job for size in list_model_sizes(profile) for job in SETUPS[profile].build_jobs(size, size=size)]


def _estimate_step_slope(outcomes: GridOutcomes) -> Estimate:
    """Estimate the least-squares slope of accuracy on the step size, averaged over difficulties."""
    centered = outcomes.step_sizes - np.mean(outcomes.step_sizes)
    return outcomes.estimate_statistic(lambda means: means.mean(axis=-2) @ centered / (centered @ centered))


def evaluate_claims(result: StudyResult) -> list[Finding]:
    models = list_model_sizes(result.profile)
    fewer_loops, more_loops = map(result.cells, models)
    measure = "growth of the gap in accuracy for each operator more a step"
    gap_slope = _estimate_step_slope(more_loops) - _estimate_step_slope(fewer_loops)
    limitations = [
        check_grid_chance("the model with fewer loops", fewer_loops),
        check_grid_chance("the model with more loops", more_loops),
        check_ceiling("at the largest step, the model with fewer loops", fewer_loops.values[:, :, -1].mean()),
    ]
    return [result.evaluate_claim(LOOPS_HELP.id, measure, gap_slope, GAP_SLOPE, models, limitations)]


STUDY = Study(build_jobs, evaluate_claims, claims=(LOOPS_HELP,))
