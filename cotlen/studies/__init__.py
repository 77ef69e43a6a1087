"""The registry of studies. Each name is a module of this package that defines `STUDY`, a `base.Study`."""

from importlib import import_module
from typing import TYPE_CHECKING

from cotlen.errors import require
from cotlen.utils.lazy import create_lazy_exports

if TYPE_CHECKING:
    from cotlen.studies import (
        best_length,
        budget,
        conditions,
        correction,
        grpo_logs,
        llm_rl,
        llms,
        long_chains,
        loops,
        positions,
        public,
        reasoning,
        reasoning_policies,
        reasoning_probes,
        response_claims,
        rl,
        scaling,
        triangle,
        validity,
        voting,
    )
    from cotlen.studies.base import Study
    from cotlen.studies.custom_task import evaluate_task
    from cotlen.studies.setups import SETUPS

__all__ = [
    "SETUPS",
    "STUDIES",
    "best_length",
    "budget",
    "conditions",
    "correction",
    "evaluate_task",
    "grpo_logs",
    "llm_rl",
    "llms",
    "long_chains",
    "loops",
    "positions",
    "public",
    "reasoning",
    "reasoning_policies",
    "reasoning_probes",
    "response_claims",
    "rl",
    "scaling",
    "triangle",
    "validity",
    "voting",
]

__getattr__, __dir__ = create_lazy_exports(
    __name__,
    {"SETUPS": "setups", "evaluate_task": "custom_task"},
    submodules=set(__all__) - {"SETUPS", "STUDIES", "evaluate_task"},
)

STUDIES = (
    "scaling",
    "triangle",
    "loops",
    "correction",
    "best_length",
    "budget",
    "positions",
    "long_chains",
    "rl",
    "voting",
)
# These download models or data, so `cotlen run all` excludes them.
SLOW_STUDIES = (
    "public",
    "reasoning",
    "llms",
    "llm_voting",
    "llm_rl",
    "grpo_logs",
)


def get_study(name: str) -> "Study":
    """Import the module of the study `name`, and return its `STUDY`."""
    names = STUDIES + SLOW_STUDIES
    require(name in names, f"unknown study {name!r}; choose from {', '.join(names)}")
    return import_module(f"cotlen.studies.{name}").STUDY
