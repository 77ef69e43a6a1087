"""Beyond the paper: do long chains fail only because their late positions are rarely trained?

Starting each example at a random position trains all positions alike. If the longest chains still do worse
than the peak, rare positions are not the whole cause.
"""

from dataclasses import replace
from enum import StrEnum

from cotlen import peaks
from cotlen.jobs.training import TrainJob
from cotlen.stats.claims import Claim
from cotlen.stats.verdicts import Finding
from cotlen.studies import setups
from cotlen.studies.base import ACCURACY_GAIN, Study, StudyResult
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import Setup
from cotlen.studies.validity import check_peak_margin
from cotlen.training.settings import Lessons

ERRORS_ACCUMULATE = Claim(
    "long-chains-add-errors",
    source="Section 4",
    statement="Long chains fail because errors add up, and not only because late positions are rare in "
    "training",
    paper="Assumed by the theory, and not tested.",
    chapter="09_checks",
    short="Do long chains still fail when every position is trained equally?",
    wording="With every position trained equally, accuracy at the best middle length is {:points:above:below} "
    "that of the longest chain.",
)


class Positions(StrEnum):
    """The position at which a training example starts."""

    FIXED = "with fixed positions"
    SHIFTED = "with random offsets"


SETUPS: dict[Profile, Setup] = {
    **{
        profile: replace(setup, difficulties=setup.hard_difficulties)
        for profile, setup in setups.SETUPS.items()
    },
    # With offsets the base laptop model does not learn its task, so this one is deeper and its task smaller.
    "laptop": setups.SHORT_SUMS_SETUP,
}


def build_jobs(profile: Profile) -> list[TrainJob]:
    setup = SETUPS[profile]
    return setup.build_jobs(Positions.FIXED) + setup.build_jobs(
        Positions.SHIFTED, lessons=Lessons(shift_positions=True)
    )


def evaluate_claims(result: StudyResult) -> list[Finding]:
    outcomes = result.cells(Positions.SHIFTED)
    margin = peaks.estimate_peak_margins(outcomes)[1]
    measure = "peak accuracy minus that of the longest chain"
    limitations = check_peak_margin("the model", outcomes)
    return [
        result.evaluate_claim(
            ERRORS_ACCUMULATE.id, measure, margin, ACCURACY_GAIN, [Positions.SHIFTED], limitations
        )
    ]


STUDY = Study(build_jobs, evaluate_claims, claims=(ERRORS_ACCUMULATE,))
