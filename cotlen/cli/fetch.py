"""`cotlen fetch`: public datasets."""

from typing import Annotated

import typer
from typer import Argument, Option


def fetch(
    name: Annotated[
        str,
        Argument(
            help="renze-guven (92 MB), grpo-logs, autotts, autotts-unlimited, autotts-probes or boinf.",
            show_default=False,
        ),
    ],
    origin: Annotated[
        str | None, Option("--from", help="A local clone or a mirror's URL, instead of GitHub.")
    ] = None,
) -> None:
    """Download the public data that the book uses, and print its path."""
    from cotlen.data import downloads

    typer.echo(downloads.fetch_dataset(name, origin))
