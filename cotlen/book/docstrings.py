"""A Sphinx extension that stops Napoleon from reading the text before a colon as a property's type."""

from typing import Any

from sphinx.application import Sphinx

_BEFORE_NAPOLEON = 400  # handlers run in ascending priority, and Napoleon's is 500


def _prepend_empty_type(
    app: Sphinx, kind: str, name: str, member: Any, options: Any, lines: list[str]
) -> None:
    """Napoleon parses the first line of a property's docstring as `type: description`."""
    if kind == "property" and lines:
        lines[0] = f": {lines[0]}"


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("autodoc-process-docstring", _prepend_empty_type, priority=_BEFORE_NAPOLEON)
    return {"parallel_read_safe": True}
