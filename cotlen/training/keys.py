"""The keys of runs and grids in the store: digests of everything that determines their results."""

from hashlib import sha256

import numpy as np

from cotlen.tasks import Task
from cotlen.tasks.caching import cache_for_built_in_tasks
from cotlen.training.batches import sample_examples
from cotlen.training.settings import Grid, Lessons, Run
from cotlen.utils.serialization import compute_digest, get_stored_name, serialize_for_key

# Increment a component's version when a change to it alters the results of the same settings.
VERSIONS = {"batches": 1, "model": 1, "trainer": 1, "soap": 1, "evaluation": 1}


@cache_for_built_in_tasks
def _compute_data_fingerprint(task: Task, lessons: Lessons) -> str:
    """Return the digest of some training examples, so that editing a task's code changes its runs' keys."""
    tokens, roles = sample_examples(Run(task, lessons=lessons), np.random.default_rng(0), 64)
    return sha256(
        tokens.astype("<i8").tobytes() + roles.tobytes() + repr(task.vocabulary).encode()
    ).hexdigest()


def compute_run_key(run: Run) -> str:
    components = ["batches", "model", "trainer"]
    if "soap" in (run.recipe.optimizer, (run.base or run).recipe.optimizer):
        components.append("soap")
    identity = [get_stored_name(type(run.task)), serialize_for_key(run), run.precision]
    versions = {name: VERSIONS[name] for name in components}
    return compute_digest([*identity, _compute_data_fingerprint(run.task, run.lessons), versions])


def compute_grid_key(grid: Grid) -> str:
    return compute_digest([serialize_for_key(grid), VERSIONS["evaluation"]])
