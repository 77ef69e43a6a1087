"""Progress bars with the remaining time, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

ProgressCallback = Callable[[float], object]  # takes the completed fraction


def ignore_progress(fraction: float) -> None:
    """The default progress callback, which does nothing."""


@contextmanager
def show_progress(description: object) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the completed fraction. The bar is transient, and shown only in a terminal.

    `str(description)` is evaluated at each refresh, so it can show a live figure.
    """
    console = Console(stderr=True, force_jupyter=False)
    columns = TextColumn("{task.fields[label]}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        disable=not console.file.isatty(),
        speed_estimate_period=300,
    ) as progress:
        task = progress.add_task("", total=1.0, label=description)
        yield lambda fraction: progress.update(task, completed=fraction)
