"""`cotlen analyze`: the budget, the effect of length and the best vote for a file of model outputs."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from cotlen.cli.options import get_lazy_default
from cotlen.errors import CotlenError, require

_NEGATED_FLAGS = {
    "regrade": "--no-regrade",
    "drop_empty": "--keep-empty",
    "assume_truncated": "--assume-complete",
}


def _create_field_option(help_text: str) -> Any:
    return typer.Option(
        help=help_text, metavar="FIELD", rich_help_panel="Fields (detected by name unless set)"
    )


def _create_check_option(flags: str, help_text: str) -> Any:
    return typer.Option(flags, help=help_text, show_default=False, rich_help_panel="Suspect rows")


def _format_command(files: list[Path], options: dict[str, Any]) -> str:
    """Return the shell command that analyzes `files` with `options`, keyed by flag name."""
    arguments = [f"./{path}" if str(path).startswith("-") else str(path) for path in files]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            arguments.append(flag)
        elif value is False and name in _NEGATED_FLAGS:
            arguments.append(_NEGATED_FLAGS[name])
        elif value is not None and value is not False:
            arguments += [flag, str(value)]
    return shlex.join(["cotlen", "analyze", *arguments])


def analyze(
    files: Annotated[
        list[Path], typer.Argument(help="JSONL, JSON, CSV, Parquet or .eval files, or directories.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(
            "--report",
            "--html",
            help="The path of the HTML report. Default: cotlen-report.html, or none with --json.",
        ),
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no HTML report.")] = False,
    figures: Annotated[
        Path | None,
        typer.Option(help="Write each figure here as a PDF, beside its data as CSV.", metavar="DIRECTORY"),
    ] = None,
    max_cost: Annotated[
        float | None,
        typer.Option(help="Choose the best policy within this many tokens a question.", metavar="TOKENS"),
    ] = None,
    max_latency: Annotated[
        float | None,
        typer.Option(help="Choose the best policy within this many sequential tokens.", metavar="TOKENS"),
    ] = None,
    tolerance: Annotated[
        float,
        typer.Option(help="The accuracy that a budget or a vote may lose, in points.", metavar="POINTS"),
    ] = get_lazy_default("cotlen:analyze", "tolerance"),
    by: Annotated[
        str | None,
        typer.Option(
            help="Give accuracy, tokens, shape and budget for each value of this field.", metavar="FIELD"
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            help="The model that the others are compared with. Default: the first by name.", metavar="MODEL"
        ),
    ] = None,
    question: Annotated[str | None, _create_field_option("The question's id or text.")] = None,
    response: Annotated[str | None, _create_field_option("The response, or a list of responses.")] = None,
    gold: Annotated[str | None, _create_field_option("The gold answer.")] = None,
    correct: Annotated[
        str | None, _create_field_option("The file's grade, which wins unless --gold or --regrade is given.")
    ] = None,
    answer: Annotated[str | None, _create_field_option("The model's answer, already extracted.")] = None,
    model: Annotated[str | None, _create_field_option("The model's name.")] = None,
    dataset: Annotated[str | None, _create_field_option("The dataset's name.")] = None,
    length: Annotated[
        str | None, _create_field_option("steps, words, characters, tokens, or a numeric field.")
    ] = None,
    reasoning: Annotated[
        str | None, _create_field_option("Reasoning text that is stored separately from the response.")
    ] = None,
    difficulty: Annotated[
        str | None, _create_field_option("A number that increases with the question's difficulty.")
    ] = None,
    budget: Annotated[str | None, _create_field_option("The assigned budget, in tokens.")] = None,
    tokens: Annotated[str | None, _create_field_option("The number of output tokens.")] = None,
    truncated: Annotated[
        str | None, _create_field_option("Whether a token limit ended the response.")
    ] = None,
    sample: Annotated[str | None, _create_field_option("The sample's number within its question.")] = None,
    setting: Annotated[
        str | None,
        _create_field_option("Compare samples only where these fields agree: a,b or file or none."),
    ] = None,
    records: Annotated[str | None, _create_field_option("The JSON key that holds the rows.")] = None,
    gold_file: Annotated[
        Path | None,
        typer.Option(help="A file of gold answers, joined by id or question. --gold names its field."),
    ] = None,
    regrade: Annotated[
        bool | None,
        _create_check_option("--regrade/--no-regrade", "Whether cotlen's grades replace the file's."),
    ] = None,
    drop_empty: Annotated[
        bool | None,
        _create_check_option(
            "--drop-empty/--keep-empty", "Whether empty responses and error messages are failed requests."
        ),
    ] = None,
    drop_duplicates: Annotated[
        bool, _create_check_option("--drop-duplicates", "Count equal responses to one question once.")
    ] = False,
    assume_truncated: Annotated[
        bool | None,
        _create_check_option(
            "--assume-truncated/--assume-complete", "Whether responses that seem to stop at a limit did so."
        ),
    ] = None,
    model_name: Annotated[str | None, typer.Option(help="Treat all files as this one model.")] = None,
    kind: Annotated[
        str | None, typer.Option(help="math or choice. Default: choice for a gold letter.")
    ] = None,
    tokenizer: Annotated[
        Path | None, typer.Option(help="A tokenizer.json that counts tokens where the file has no count.")
    ] = None,
    bin_width: Annotated[
        float | None, typer.Option(help="Width of the length bins. Default: adaptive.")
    ] = None,
    randomized: Annotated[
        bool,
        typer.Option(
            "--randomized",
            help="The requested lengths or budgets in the file were assigned at random. "
            "It never makes an observed length causal.",
        ),
    ] = False,
    seed: Annotated[
        int, typer.Option(help="The seed of the splits and resampling.", min=0)
    ] = get_lazy_default("cotlen:analyze", "seed"),
) -> None:
    """Recommend a token budget and a vote, test whether a model overthinks, and compare models."""
    from cotlen.analysis import export, html, pipeline, terminal
    from cotlen.data.readers.fields import FieldError

    require(not (report and no_report), "--report and --no-report contradict each other; give one")
    output_options = {"json": as_json, "report": report, "no_report": no_report, "figures": figures}
    if report is None and not (no_report or as_json):
        report = Path("cotlen-report.html")
    if report:
        html.validate_report_path(report)
    if figures:
        export.validate_directory(figures)
    options: dict[str, Any] = {
        "question": question,
        "response": response,
        "gold": gold,
        "correct": correct,
        "answer": answer,
        "model": model,
        "dataset": dataset,
        "length": length,
        "reasoning": reasoning,
        "difficulty": difficulty,
        "budget": budget,
        "tokens": tokens,
        "truncated": truncated,
        "sample": sample,
        "setting": setting,
        "regrade": regrade,
        "drop_empty": drop_empty,
        "drop_duplicates": drop_duplicates,
        "assume_truncated": assume_truncated,
        "records": records,
        "gold_file": gold_file,
        "model_name": model_name,
        "kind": kind,
        "tokenizer": tokenizer,
        "tolerance": tolerance,
        "max_cost": max_cost,
        "max_latency": max_latency,
        "by": by,
        "baseline": baseline,
        "bin_width": bin_width,
        "randomized": randomized,
        "seed": seed,
    }
    try:
        result = pipeline.analyze(files, **options)
    except FieldError as error:
        if not error.suggested:
            raise
        defaults = pipeline.analyze.__kwdefaults__ or {}
        explicit_options = {name: value for name, value in options.items() if value != defaults.get(name)}
        command = _format_command(files, explicit_options | error.suggested | output_options)
        raise CotlenError(f"{error.args[0]}. Try: {command}") from None
    if report:  # first, so that a pipe that closes early does not lose it
        result.save_html(report)
    if figures:
        result.save_figures(figures)
    if as_json:
        print(result.to_json())
    else:
        terminal.print_analysis(result)
    if report:
        typer.echo(f"Report: {report}", err=as_json)
