import re
from dataclasses import replace

import polars as pl
import pytest

from cotlen import claims, peaks, results, store
from cotlen.stats.estimates import GridOutcomes
from cotlen.studies import STUDIES, best_length, correction, get_study, loops, scaling, triangle
from cotlen.studies.profiles import PROFILES
from cotlen.studies.registry import STUDIES_BY_NAME
from cotlen.studies.setups import SETUPS
from cotlen.training.keys import compute_run_key
from cotlen.training.settings import Run


@pytest.fixture(scope="module", params=[*STUDIES, "llm_rl"])
def result(request):
    """The recorded result of each study that trains models."""
    return results.read_recorded(request.param, "laptop")


def test_the_recorded_laptop_table_has_current_settings_and_three_seeds(result):
    assert not result.outdated, f"run `cotlen run {result.study} --record`"
    assert result.samples.group_by("model").agg(pl.col("seed").n_unique())["seed"].min() >= 3
    assert all(
        run["hardware"] and run["commit"] and run["versions"] and "seconds" in run for run in result.runs
    )


def test_a_table_with_one_seed_gives_only_inconclusive_rows(result):
    samples = result.samples.filter(pl.col("seed") == pl.col("seed").min().over("model"))
    first_seeds = dict(samples.select("model", "seed").unique().rows())
    runs = [run for run in result.runs if run["seed"] == first_seeds[run["model"]]]
    rows = replace(result, samples=samples, runs=runs).findings()
    assert rows
    for row in rows:
        assert (
            row.verdict == "inconclusive"
            and "one training seed" in row.reason
            and re.search("1 seed[,)]", row.scale)
        )
        assert row.interval is None or row.interval[0] < row.interval[1]


def test_the_two_halves_of_the_seeds_share_no_run():
    runs = [{"model": "m", "seed": seed} for seed in (1, 2, 3)]
    odd, even = results.StudyResult("scaling", "laptop", pl.DataFrame(runs), runs).split_seeds()
    assert (odd.get_seeds("m"), even.get_seeds("m")) == ((1, 3), (2,))
    assert (odd.samples["seed"].to_list(), even.samples["seed"].to_list()) == ([1, 3], [2])


@pytest.mark.parametrize(
    "study",
    [name for name in STUDIES_BY_NAME if name not in STUDIES and results.list_recorded_profiles(name)],
)
def test_a_study_that_downloads_is_read_under_any_profile_and_has_current_settings(study):
    result = results.load(study, "smoke")
    assert result.recorded and not result.outdated, f"run `cotlen run {study} --record`"


def test_a_changed_setting_outdates_a_table(monkeypatch):
    monkeypatch.setitem(scaling.SETUPS, "laptop", replace(scaling.SETUPS["laptop"], question_count=999))
    assert "settings have changed" in results.read_recorded("scaling", "laptop").origin


@pytest.mark.slow
@pytest.mark.xdist_group("site")
def test_the_default_recipe_learns_the_task_from_an_unrecorded_seed(site_store, monkeypatch):
    monkeypatch.setenv("COTLEN_HOME", str(site_store))  # the book trains this model too
    setup = SETUPS["laptop"]
    outcomes = GridOutcomes.from_samples(store.results(Run(), setup.build_grid(questions=100)))
    assert outcomes.values.mean() > scaling.CONVERGED_ACCURACY
    best_accuracies = outcomes.values[0].mean(axis=-1).max(axis=-1)  # (difficulties,)
    assert best_accuracies[0] > 0.9
    assert best_accuracies.min() > 0.4  # chance is 0.1


@pytest.mark.parametrize("profile", PROFILES)
def test_every_profiles_grids_fit_its_models(profile):
    jobs = (job for study in STUDIES for job in get_study(study).build_jobs(profile))
    for task, context, grid in {(job.run.task, job.run.context, job.grid) for job in jobs}:
        grid.validate(task, context)
        assert max(grid.difficulties) <= task.max_difficulty


def test_the_paper_profile_has_the_papers_values():
    setup = SETUPS["paper"]
    task = setup.base.task
    recipe = setup.base.recipe
    assert (task.min_difficulty, task.max_difficulty, task.max_step, setup.question_count) == (
        12,
        80,
        12,
        100,
    )
    assert (recipe.steps, recipe.batch_size, recipe.learning_rate, recipe.dropout) == (25_000, 256, 1e-4, 0.1)
    assert [(s.layers, s.width, s.heads) for s in setup.model_sizes] == [(n, 64 * n, n) for n in range(5, 10)]
    assert (setup.base.size.layers, setup.large_size.layers, triangle.SETUPS["paper"].base.size.layers) == (
        6,
        9,
        5,
    )
    assert [(s.layers, s.width, s.heads, s.loops) for s in loops.list_model_sizes("paper")] == [
        (1, 576, 9, 6),
        (1, 576, 9, 9),
    ]
    assert correction.SETUPS["paper"].difficulties == (16, 24, 32, 40)


def test_every_study_runs_at_smoke_size_and_gives_no_verdict():
    results.run_studies(STUDIES, "smoke")
    finished_runs = store.list_run_directories()
    findings = [finding for study in STUDIES for finding in results.load(study, "smoke").findings()]
    assert {finding.verdict for finding in findings} == {"inconclusive"}
    assert {finding.id for finding in findings} == {
        claim.id for study in STUDIES for claim in get_study(study).claims
    }
    assert store.list_run_directories() == finished_runs


def test_best_lengths_come_from_validation_questions_alone():
    samples = results.read_recorded("best_length", "laptop").samples.filter(pl.col("seed") <= 102)
    dependent_jobs = best_length.build_dependent_jobs("laptop", samples)
    assert (
        best_length.build_dependent_jobs(
            "laptop", samples.filter(pl.col("model").str.ends_with("validation"))
        )
        == dependent_jobs
    )
    mixed = {
        compute_run_key(job.run): job
        for job in best_length.build_jobs("laptop")
        if job.model.endswith("validation")
    }
    assert {job.grid.split for job in mixed.values()} == {"validation"}
    for job in (job for job in dependent_jobs if job.model.endswith("best length")):
        parent = mixed[job.run.parents[0]].run
        assert (job.run.size, job.run.seed, job.run.recipe) == (parent.size, parent.seed, parent.recipe)


def test_a_gpu_table_of_the_base_model_alone_joins_the_scorecard(monkeypatch, tmp_path):
    laptop = results.read_recorded("scaling", "laptop")
    runs = [run for run in laptop.runs if (run["model"], run["seed"]) == ("2x64", 101)]
    monkeypatch.setitem(scaling.SETUPS, "gpu", scaling.SETUPS["laptop"])
    monkeypatch.setattr(results, "RECORDED_DIRECTORY", tmp_path)
    results.record_result(
        results.StudyResult("scaling", "gpu", laptop.select_samples("2x64").filter(seed=101), runs)
    )
    rows = [row for row in claims.scorecard() if row["profile"]]
    assert {(row["profile"], row["verdict"]) for row in rows} == {("gpu", "inconclusive")}
    assert rows[0]["id"] == "u-arithmetic"
    seed_outcomes = GridOutcomes.from_samples(laptop.select_samples("2x64").filter(seed=101))
    assert rows[0]["estimate"] == pytest.approx(peaks.estimate_smaller_margin(seed_outcomes).value)
    assert not [row for row in rows if "size" in row["id"]]
    assert not results.read_recorded("scaling", "gpu").outdated
