"""Every study: each module of `cotlen.studies` that defines `STUDY`. Importing this module imports them all."""

from importlib import import_module
from typing import get_args

from cotlen.studies import MODULE_NAMES
from cotlen.studies.base import Downloads, Study


def _discover_studies() -> dict[str, Study]:
    """Return the studies by name, ordered by what they download, and then by the chapter of their first claim."""
    modules = {name: import_module(f"cotlen.studies.{name}") for name in MODULE_NAMES}
    studies = {name: module.STUDY for name, module in modules.items() if hasattr(module, "STUDY")}

    def get_sort_key(name: str) -> tuple[int, list[str]]:
        study = studies[name]
        return get_args(Downloads).index(study.downloads), [claim.chapter for claim in study.claims[:1]]

    return {name: studies[name] for name in sorted(studies, key=get_sort_key)}


STUDIES_BY_NAME = _discover_studies()
STUDIES = tuple(name for name, study in STUDIES_BY_NAME.items() if study.downloads == "nothing")
