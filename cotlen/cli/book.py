"""`cotlen book`: the book's build."""

from collections import deque
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cotlen.cli.options import RecomputeProfileOption
from cotlen.errors import require


def book(
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="[-p NAME VALUE]... [CHAPTER]...",
            help="-p sets a parameter in the notebooks that declare it; VALUE is YAML. "
            "If chapters are named, only they are executed, and the rest are included without outputs.",
        ),
    ] = None,
    profile: RecomputeProfileOption = None,
    out: Annotated[Path, Option(help="The output directory. The site is written to OUT/html.")] = Path(
        "_build"
    ),
) -> None:
    """Execute the notebooks and build the book."""
    from cotlen.book.build import build_book, parse_parameter_value

    remaining = deque(arguments or [])
    chapters = []
    parameters = {}
    while remaining:  # typer has no repeatable option of two values
        argument = remaining.popleft()
        if argument == "-p":
            require(len(remaining) >= 2, "-p takes a name and a value")
            name = remaining.popleft()
            parameters[name] = parse_parameter_value(remaining.popleft())
        else:
            require(not argument.startswith("-"), f"no option {argument}; see `cotlen book --help`")
            chapters.append(argument)
    typer.echo(build_book(out, profile=profile, parameters=parameters, chapters=chapters) / "index.html")
