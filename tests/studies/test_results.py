"""Planning, running and recording a study."""

import pytest

from cotlen import results, store
from cotlen.errors import CotlenError
from cotlen.jobs.scheduler import SchedulerConfig
from cotlen.studies import SETUPS
from cotlen.utils.stored_files import read_table

pytestmark = pytest.mark.usefixtures("in_process_jobs")


def test_the_limits_on_runs_and_seeds_apply_to_both_phases():
    """With one seed, `best_length` has four first-phase runs. The second phase adds two and reevaluates two."""

    def count_done_runs():
        rows = results.plan_runs(["best_length"], "smoke", seeds=1)
        assert len(rows) == 6
        return sum(row["done"] for row in rows)

    assert count_done_runs() == 0
    assert results.plan_jobs("best_length", "smoke", seeds=1).has_placeholders
    assert not results.run_studies(["best_length"], "smoke", SchedulerConfig(runs=5, seeds=1))
    assert not results.plan_jobs("best_length", "smoke", seeds=1).blocked
    assert count_done_runs() == 3  # the two controls, and one of the second phase's four
    assert results.run_studies(["best_length"], "smoke", SchedulerConfig(runs=3, seeds=1))
    assert count_done_runs() == 6
    result = results.compute_study("best_length", "smoke", seeds=1)
    assert set(result.samples["seed"]) == {1} and result.has_models("small, best length")


def test_a_changed_second_phase_outdates_a_table(monkeypatch):
    monkeypatch.setattr("cotlen.studies.rl.MAX_FORCED_QUESTIONS", 299)
    assert results.read_recorded("rl", "laptop").outdated


def test_a_result_is_recorded_in_the_given_directory(tmp_path):
    result = results.read_recorded("grpo_logs", "laptop")
    path = results.record_result(result, tmp_path / "tables")
    assert path == tmp_path / "tables" / "grpo_logs-laptop.parquet"
    assert read_table(path, "").equals(result.samples)


def test_invocations_with_empty_stores_share_results_through_the_cache(tmp_path, monkeypatch):
    finished = []
    for index in range(2):
        monkeypatch.setenv("COTLEN_HOME", str(tmp_path / str(index)))
        finished.append(
            results.run_studies(["voting"], "smoke", SchedulerConfig(runs=1, parts=tmp_path / "parts"))
        )
        assert len(store.list_run_directories()) == 1
    monkeypatch.setenv("COTLEN_HOME", str(tmp_path / "empty"))
    merged = results.compute_study("voting", "smoke", parts=tmp_path / "parts")
    assert finished == [False, True] and store.list_run_directories() == []
    assert merged.samples.equals(results.compute_study("voting", "smoke").samples)


def test_a_study_keeps_and_counts_stalled_runs():
    setup = SETUPS["smoke"]
    result = results.compute_study("scaling", "smoke", setup.build_jobs(setup.base.size))
    assert result.samples["seed"].unique().sort().to_list() == [1, 2]
    assert "2 seeds, 2 of 2 runs stalled" in result.findings()[0].scale
    assert "there are 2" in result.describe_method(setup.base.size)
    with pytest.raises(CotlenError, match="lacks one of"):
        result.describe_method(setup.base.size, "another model")
