"""The tests of adding against copying, on simulated models whose steps fail independently."""

import numpy as np
import polars as pl
import pytest

from cotlen import theory
from cotlen.studies import skills
from cotlen.studies.base import StudyResult
from cotlen.studies.recipes import BasicRecipe
from cotlen.studies.skills import Tuned

SEEDS = (1, 2, 3, 4)


def simulate_model(model, adding_factor=1.0, copying_factor=1.0):
    """The factors multiply the error rates. Seeds differ greatly, and in the same way for every model."""
    axes = SEEDS, (15, 18), np.arange(1, 11), np.arange(400)
    seed, difficulty, step_size, question = (axis.ravel() for axis in np.meshgrid(*axes))
    length = -(-difficulty // step_size)
    adding_error = adding_factor * 0.6 * (step_size / 10) ** 4
    copying_error = copying_factor * (0.03 + 0.02 * seed)
    rng = np.random.default_rng(list(str(model).encode()))
    return pl.DataFrame(
        {
            "model": str(model),
            "seed": seed,
            "difficulty": difficulty,
            "step_size": step_size,
            "question": question,
            "requested_length": length,
            "correct": rng.random(len(seed)) < ((1 - adding_error) * (1 - copying_error)) ** length,
            "subanswer_errors": (rng.random(len(seed)) < adding_error).astype(int),
            "subquestion_errors": rng.binomial(length, copying_error),
        }
    ).with_columns(pl.concat_list("subanswer_errors"), pl.concat_list("subquestion_errors"))


def evaluate_skills(adding_factors, copying_factors, basic_tables=()):
    tuned = (
        simulate_model(Tuned("adding"), *adding_factors),
        simulate_model(Tuned("copying"), *copying_factors),
    )
    samples = pl.concat([simulate_model(Tuned()), *tuned, *basic_tables])
    settings = {"size": {"layers": 2, "width": 64, "heads": 4}}
    runs = [
        {"model": model, "seed": seed, "settings": settings}
        for model in samples["model"].unique()
        for seed in SEEDS
    ]
    return StudyResult("skills", "laptop", samples, runs).findings()


def test_the_predicted_signs_are_those_of_the_papers_error_model():
    original = theory.optimal_length(M=8, T=18, C=200)
    assert np.sign(theory.optimal_length(M=9, T=18, C=200) - original) == skills.PREDICTED_SIGNS["adding"]
    assert np.sign(theory.optimal_length(M=8, T=18, C=250) - original) == skills.PREDICTED_SIGNS["copying"]


def test_each_skill_moves_the_best_length_as_predicted():
    adding, copying = evaluate_skills((0.4, 1), (1, 0.4))
    assert (adding.id, adding.verdict) == ("better-adding-shortens", "reproduced")
    assert (copying.id, copying.verdict) == ("better-copying-lengthens", "reproduced")


@pytest.mark.parametrize(
    ("factors", "reason"), [((1, 2), "did not clearly improve adding"), ((0.4, 2), "errors in copying, by 2")]
)
def test_a_shift_that_the_other_skill_can_explain_has_no_verdict(factors, reason):
    adding, _ = evaluate_skills(factors, (1, 0.4))
    assert adding.interval[0] > 1 and adding.verdict == "inconclusive" and reason in adding.reason


def test_a_shift_that_reverses_under_the_basic_recipe_has_no_verdict():
    basic_tables = [
        simulate_model(BasicRecipe(Tuned())),
        simulate_model(BasicRecipe(Tuned("adding")), adding_factor=1.6),
        simulate_model(BasicRecipe(Tuned("copying")), copying_factor=0.4),
    ]
    adding, copying = evaluate_skills((0.4, 1), (1, 0.4), basic_tables)
    assert adding.verdict == "inconclusive" and "opposite sign" in adding.reason
    assert copying.verdict == "reproduced"


def test_every_fine_tuning_run_starts_from_a_model_of_the_study():
    jobs = skills.build_jobs("laptop")
    originals = {job.run for job in jobs if not job.run.fine_tuning}
    assert len(originals) == 12 and {job.run.base for job in jobs} == originals | {None}
