"""The inverted U on number triangles (Appendix C, Figure 1b)."""

from dataclasses import asdict, replace

from cotlen.jobs.training import TrainJob
from cotlen.stats.claims import Claim
from cotlen.stats.verdicts import Finding
from cotlen.studies import setups
from cotlen.studies.base import Study, StudyResult
from cotlen.studies.peak_claims import MEAN_PEAK_MARGIN_WORDING, evaluate_inverted_u
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import Setup, get_paper_size
from cotlen.studies.validity import check_exact_chains
from cotlen.tasks import DigitTriangle, Triangle
from cotlen.training.settings import Recipe, Size

INVERTED_U = Claim(
    "u-triangle",
    source="Figure 1b",
    statement="On number triangles, accuracy rises and then falls as chains get longer",
    paper="Accuracy peaks at a middle length, for a GPT-2 of 5 layers.",
    chapter="05_triangle",
    short="Does accuracy rise and then fall on a second task, number triangles?",
    wording=MEAN_PEAK_MARGIN_WORDING,
)

# A number is one token. `cotlen train --task triangle` starts from these.
WHOLE_NUMBER_SETUPS: dict[Profile, Setup] = {
    "smoke": setups.SETUPS["smoke"].with_task(Triangle(2, 7, 3), (6, 7)),
    "laptop": setups.SETUPS["laptop"].with_task(Triangle(2, 11, 5), (8, 9, 10), recipe=Recipe(steps=1500)),
    "gpu": setups.SETUPS["gpu"].with_task(Triangle(2, 32, 4), (12, 20, 28), size=get_paper_size(5)),
    "paper": setups.SETUPS["paper"].with_task(
        Triangle(2, 32, 4, spaces=True), (12, 20, 28), size=get_paper_size(5)
    ),
}
# The study writes numbers digit by digit, as the authors' code does.
SETUPS: dict[Profile, Setup] = {
    profile: setup.with_task(DigitTriangle(**asdict(setup.base.task)), setup.difficulties)
    for profile, setup in WHOLE_NUMBER_SETUPS.items()
}
# In one pilot run the peak was inside the grid from 14 rows, so the claim is tested on the two tallest heights.
# A run takes five minutes, which sets the seed count.
SETUPS["laptop"] = replace(
    SETUPS["laptop"].with_task(
        DigitTriangle(2, 16, 4), (10, 12, 14, 15), size=Size(3), recipe=Recipe(steps=2500)
    ),
    question_count=500,
    seeds=tuple(range(101, 107)),
)


def build_jobs(profile: Profile) -> list[TrainJob]:
    setup = SETUPS[profile]
    return setup.build_jobs(setup.base.size)


def evaluate_claims(result: StudyResult) -> list[Finding]:
    setup = SETUPS[result.profile]
    heights = setup.hard_difficulties
    chance_accuracies = setup.compute_chance_accuracies()[-len(heights) :]
    size = setup.base.size
    limitation = check_exact_chains("the model", result.cells(size, heights, column="exact"))
    return [evaluate_inverted_u(result, INVERTED_U.id, size, chance_accuracies, heights, limitation)]


STUDY = Study(build_jobs, evaluate_claims, claims=(INVERTED_U,))
