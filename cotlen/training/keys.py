"""The keys of runs and grids in the store: digests of everything that determines their results."""

from hashlib import sha256

import numpy as np

from cotlen.training.batches import sample_examples
from cotlen.training.settings import Grid, Run
from cotlen.utils.serialization import compute_digest, get_stored_name, serialize_for_key

# Increment a component's version when a change to it alters the results of the same settings.
VERSIONS = {"batches": 1, "model": 1, "trainer": 1, "soap": 1, "evaluation": 1}


def compute_run_key(run: Run) -> str:
    components = ["batches", "model", "trainer"]
    if run.recipe.optimizer == "soap":
        components.append("soap")
    tokens, roles = sample_examples(run, np.random.default_rng(0), 64)
    fingerprint = sha256(
        tokens.astype("<i8").tobytes() + roles.tobytes() + repr(run.task.vocabulary).encode()
    )
    identity = [get_stored_name(type(run.task)), serialize_for_key(run), run.precision]
    return compute_digest([*identity, fingerprint.hexdigest(), {name: VERSIONS[name] for name in components}])


def compute_grid_key(grid: Grid) -> str:
    return compute_digest([serialize_for_key(grid), VERSIONS["evaluation"]])
