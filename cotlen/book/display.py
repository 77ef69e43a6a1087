"""Notebook outputs that render identically in Jupyter and in the built book."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from html import escape
from io import BytesIO
from pathlib import Path
from traceback import walk_tb
from typing import Any
from urllib.parse import quote

import polars as pl
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from cotlen.book.roles import strip_reference_roles
from cotlen.plots.style import render_svg
from cotlen.utils.files import write_atomically


def display_markdown(markdown: str) -> None:
    """Display `markdown`, which is how computed values reach the prose.

    Outside the build, which sets COTLEN_FIGURES, Sphinx does not resolve cross-references, so they become plain text.
    """
    if "COTLEN_FIGURES" not in os.environ:
        markdown = strip_reference_roles(markdown)
    display(Markdown(markdown))


def display_figure(fig: Figure, *, caption: str, alt: str) -> None:
    """Display `fig` with its `caption` and `alt` text, both plain text.

    The build sets COTLEN_FIGURES to a path prefix, under which each figure is also saved for slides.
    """
    _identify_series(fig)
    svg = render_svg(fig).encode()
    if prefix := os.environ.get("COTLEN_FIGURES"):
        _save_figure(fig, svg, caption, prefix)
    data_url = "data:image/svg+xml;base64," + b64encode(svg).decode()
    image = f'<img src="{data_url}" alt="{escape(alt)}">'
    display(HTML(f'<figure class="cotlen">{image}<figcaption>{escape(caption)}</figcaption></figure>'))


def _identify_series(fig: Figure) -> None:
    """Give each labelled line the SVG id "series:PANEL:INDEX:LABEL", by which tests and editors can find it."""
    for panel_index, ax in enumerate(fig.axes):
        for line_index, line in enumerate(ax.lines):
            label = str(line.get_label())
            if not label.startswith("_"):
                line.set_gid(f"series:{panel_index}:{line_index}:{quote(label)}")


def _save_figure(fig: Figure, svg: bytes, caption: str, prefix: str) -> None:
    """Write PREFIX-N.png, .txt and .svg, where N is the first number that has no SVG file."""
    number = 1
    while Path(f"{prefix}-{number}.svg").exists():
        number += 1
    png = BytesIO()
    fig.savefig(png, format="png", dpi=200)
    for suffix, content in {"png": png.getvalue(), "txt": f"{caption}\n".encode(), "svg": svg}.items():
        with write_atomically(Path(f"{prefix}-{number}.{suffix}")) as temporary_path:
            temporary_path.write_bytes(content)


def display_table(rows: pl.DataFrame | Iterable[Mapping[str, Any]], digits: int = 3) -> None:
    """Display all of `rows`. Cells are Markdown, and floats get `digits` decimals."""
    records = rows.to_dicts() if isinstance(rows, pl.DataFrame) else list(rows)
    header = list(records[0])
    table = [header, ["---"] * len(header), *(record.values() for record in records)]
    lines = (" | ".join(_format_cell(value, digits) for value in row) for row in table)
    display_markdown("\n".join(f"| {line} |" for line in lines))


def _format_cell(value: Any, digits: int) -> str:
    if value is None:
        return ""
    text = f"{value:.{digits}f}" if isinstance(value, float) else str(value)
    text = re.sub(r"(\[-?[\d.%]+,) ", "\\1\N{NO-BREAK SPACE}", text)  # no line break inside an interval
    return text.replace("|", r"\|")


def _is_unanswered(error: Exception) -> bool:
    """Whether `error`, which `report_check` caught, comes from a stub that the reader has not filled in."""
    _, *frames = (frame for frame, _ in walk_tb(error.__traceback__))  # the first is `report_check`
    cell = frames[0]
    # A name that the check itself lacks belongs to an earlier check, which a stub stopped.
    lacks_name = isinstance(error, NameError) and frames[-1] is cell
    reads_stub = any(cell.f_globals.get(name) is Ellipsis for name in cell.f_code.co_names)
    return isinstance(error, NotImplementedError) or lacks_name or reads_stub


@contextmanager
def report_check() -> Iterator[None]:
    """Print the outcome of an exercise's check, and suppress its exception so that the notebook continues."""
    try:
        yield
    except Exception as error:
        if _is_unanswered(error):
            print("Not answered yet.")
        elif isinstance(error, AssertionError):
            print(f"Not yet. {error}")
        else:
            print(f"Not yet: {type(error).__name__}: {error}")
    else:
        print("Passed.")
