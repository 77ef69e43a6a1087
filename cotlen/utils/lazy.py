"""Package attributes that are imported on first access (PEP 562)."""

import sys
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import Any

from cotlen.utils.extras import describe_missing_module


def create_lazy_exports(
    package: str, attributes: Mapping[str, str], submodules: Collection[str] = ()
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the `__getattr__` and `__dir__` of `package`.

    `attributes` maps each exported name to the module that defines it, relative to `package`.
    """

    def import_attribute(name: str) -> Any:
        try:
            if name in attributes:
                return getattr(import_module(f"{package}.{attributes[name]}"), name)
            if name in submodules:
                return import_module(f"{package}.{name}")
        except ModuleNotFoundError as error:
            if note := describe_missing_module(error):
                error.add_note(note)
            raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    def list_attributes() -> list[str]:
        return sorted({*vars(sys.modules[package]), *attributes, *submodules})

    return import_attribute, list_attributes
