"""Tables and JSON on standard output, and warnings on standard error."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from cotlen.training.settings import Run


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=1))


def print_table(rows: Sequence[Mapping[str, Any]], title: str | None = None) -> None:
    """Print `rows`, with the keys of the first row as column headers."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name.replace("_", " "), overflow="fold") for name in rows[0])
    table = Table(*columns, title=title, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(_format_cell, row.values()))
    Console(markup=False, highlight=False).print(table)


def warn_if_stalled(directory: Path, run: "Run") -> None:
    """Print a warning on standard error if `run`, which is finished and in `directory`, stalled."""
    from cotlen import store

    if message := store.describe_stall(directory, run):
        typer.echo(f"Warning: {message}", err=True)


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else str(value)
