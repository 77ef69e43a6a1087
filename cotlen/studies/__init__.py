"""The studies. Each is a module of this package that defines `STUDY`, a `base.Study`."""

from pkgutil import iter_modules
from typing import TYPE_CHECKING

from cotlen.errors import require
from cotlen.utils.lazy import create_lazy_exports

if TYPE_CHECKING:
    from cotlen.studies.base import Study
    from cotlen.studies.custom_task import evaluate_task
    from cotlen.studies.registry import STUDIES
    from cotlen.studies.setups import SETUPS

MODULE_NAMES = [module.name for module in iter_modules(__path__)]

__all__ = ["SETUPS", "STUDIES", "evaluate_task"]
__all__ += MODULE_NAMES

__getattr__, __dir__ = create_lazy_exports(
    __name__,
    {"SETUPS": "setups", "STUDIES": "registry", "evaluate_task": "custom_task"},
    submodules=MODULE_NAMES,
)


def get_study(name: str) -> "Study":
    """Return the `STUDY` of the module `name`."""
    from cotlen.studies.registry import STUDIES_BY_NAME

    require(name in STUDIES_BY_NAME, f"unknown study {name!r}; choose from {', '.join(STUDIES_BY_NAME)}")
    return STUDIES_BY_NAME[name]
