"""The `cotlen` command. Each command imports its dependencies when it runs, which keeps `--help` fast."""

import sys
from typing import Annotated

import typer

from cotlen.cli import analyze, bench, book, claims, doctor, evaluate, fetch, gpu, rl, run, sample, train
from cotlen.errors import CotlenError
from cotlen.utils.extras import describe_missing_module

app = typer.Typer(
    help="Chain-of-thought length: sample, analyse, train and build the book.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"cotlen {version('cotlen')}")
        raise typer.Exit


@app.callback()
def _declare_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


_COMMANDS = (
    analyze.analyze,
    sample.sample,
    fetch.fetch,
    train.train,
    evaluate.evaluate,
    rl.rl,
    run.run,
    claims.claims,
    bench.bench,
    doctor.doctor,
    gpu.gpu,
)
for _command in _COMMANDS:
    app.command()(_command)
app.command(context_settings={"ignore_unknown_options": True})(book.book)


def main() -> None:
    """Run the command. A user error exits with a one-line message instead of a traceback."""
    try:
        app()
    except (CotlenError, OSError) as error:
        sys.exit(f"cotlen: {error}")
    except ModuleNotFoundError as error:
        if message := describe_missing_module(error, command="".join(sys.argv[1:2])):
            sys.exit(f"cotlen: {message}")
        raise
