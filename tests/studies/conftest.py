import pytest

from cotlen import results


@pytest.fixture
def in_process_jobs(monkeypatch):
    """Execute jobs in the test's process, since each worker would import torch again."""

    def execute_groups(groups, description):
        for group in groups:
            group.execute()

    monkeypatch.setattr("cotlen.jobs.scheduler._run_locally", execute_groups)


@pytest.fixture(scope="session")
def rl_result():
    return results.read_recorded("rl", "laptop")
