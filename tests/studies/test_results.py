"""Planning, running and recording a study with two phases."""

from dataclasses import replace

import pytest

from cotlen import results
from cotlen.jobs.scheduler import SchedulerConfig
from cotlen.studies import best_length
from cotlen.utils.stored_files import read_table


@pytest.mark.slow
def test_the_run_limit_counts_both_phases(monkeypatch):
    """With one seed, `best_length` has four first-phase runs. The second phase adds two and reevaluates two."""
    monkeypatch.setitem(best_length.SETUPS, "smoke", replace(best_length.SETUPS["smoke"], seeds=(1,)))

    def count_done_runs():
        rows = results.plan_runs(["best_length"], "smoke")
        assert len(rows) == 6
        return sum(row["done"] for row in rows)

    assert count_done_runs() == 0
    assert results.plan_jobs("best_length", "smoke").has_placeholders
    assert not results.run_studies(["best_length"], "smoke", SchedulerConfig(runs=5))
    assert not results.plan_jobs("best_length", "smoke").blocked
    assert count_done_runs() == 3  # the two controls, and one of the second phase's four
    assert results.run_studies(["best_length"], "smoke", SchedulerConfig(runs=3))
    assert count_done_runs() == 6


def test_a_changed_second_phase_outdates_a_table(monkeypatch):
    monkeypatch.setattr("cotlen.studies.rl.MAX_FORCED_QUESTIONS", 299)
    assert results.read_recorded("rl", "laptop").outdated


def test_a_result_is_recorded_in_the_given_directory(tmp_path):
    result = results.read_recorded("grpo_logs", "laptop")
    path = results.record_result(result, tmp_path / "tables")
    assert path == tmp_path / "tables" / "grpo_logs-laptop.parquet"
    assert read_table(path, "").equals(result.samples)


def test_a_seed_limit_applies_to_both_phases():
    assert {row["seed"] for row in results.plan_runs(["scaling", "rl"], "laptop", seeds=2)} == {101, 102}
    result = results.compute_study("best_length", "smoke", seeds=1)
    assert set(result.samples["seed"]) == {1}
    assert result.has_models("small, best length")
