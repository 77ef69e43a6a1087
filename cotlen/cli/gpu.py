"""`cotlen gpu`: time-limited GPU runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cotlen.cli.options import get_lazy_default
from cotlen.studies.profiles import parse_profile


def gpu(
    minutes: Annotated[float, Option(help="The time limit.")],
    results: Annotated[Path, Option(help="The results directory. Items already in it are skipped.")],
    items: Annotated[list[str] | None, Argument(help="Run only these items.", show_default=False)] = None,
    profile: Annotated[str, Option(help="gpu, or smoke for a test on a CPU.")] = get_lazy_default(
        "cotlen.gpu.runner:run_missing_items", "profile"
    ),
) -> None:
    """Run the missing GPU items in priority order, within a time limit."""
    from cotlen.gpu.runner import run_missing_items

    statuses = set()
    for outcome in run_missing_items(results, 60 * minutes, parse_profile(profile), items or ()):
        typer.echo(f"{outcome.item:<21}{outcome.status:<13}{outcome.seconds:6.0f} s  {outcome.path or ''}")
        statuses.add(outcome.status)
    if "failed" in statuses:
        raise typer.Exit(1)
