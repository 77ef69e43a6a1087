"""An analysis in the terminal."""

import io
import sys

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from cotlen.analysis import sentences, tables
from cotlen.analysis.budget import tabulate_budget
from cotlen.analysis.field_mappings import describe_mappings
from cotlen.analysis.frontier import sentences as frontier_sentences
from cotlen.analysis.ordering import sort_models
from cotlen.analysis.result import Analysis
from cotlen.plots.labels import escape_control_characters


def _create_text(text: str, style: str = "") -> Text:
    return Text(escape_control_characters(text), style)  # user text is never parsed as markup


def _create_table(rows: list[list[str]]) -> Table:
    table = Table(
        *(Column(_create_text(name), overflow="fold") for name in rows[0]),
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
        pad_edge=False,
        show_edge=False,
    )
    for row in rows[1:]:
        table.add_row(*map(_create_text, row))
    return table


def print_analysis(analysis: Analysis) -> None:
    """Print the verdict and findings of each model in `analysis` to standard output."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot encode
    models = sort_models(analysis.models)
    console = Console(highlight=False)
    for model in models:
        console.print(_create_text(model["model"], "bold cyan"))
        if decision := sentences.describe_decision(model):
            console.print(_create_text(decision, "bold"))
        console.print(_create_text(sentences.describe_sample_size(model)))
        console.print(_create_text(model["verdict"], "" if decision else "bold"))
        grid = Table.grid(Column(no_wrap=True, style="dim"), Column(overflow="fold"), padding=(0, 2))
        for heading, finding in sentences.describe_findings(model):
            grid.add_row(_create_text("  " + heading), _create_text(finding))
        console.print(grid)
        if model["budget"]:
            console.print("", _create_table(tabulate_budget(model["budget"])))
        is_tabulated = model["budget"] is not None and model["basis"] != "requested_length"
        if model["causal"] and not (model["grading"]["failure"] or is_tabulated):
            console.print("", _create_table(tables.tabulate_assigned(model)))
        if model["by"]:
            console.print("", _create_table(tables.tabulate_groups(model["by"], model["unit"])))
        if lines := sentences.list_setting_lines(model) + model["vote_code"]:
            console.print()
        for line in lines:
            console.print(_create_text(line), soft_wrap=True)
        console.print()
    if len(models) > 1:
        console.print(_create_table(tables.tabulate_models(models)), "")
    if comparison := analysis.comparison:
        console.print(_create_text(sentences.describe_comparison(comparison), "bold"))
        if comparison["differences"]:
            console.print(_create_table(tables.tabulate_comparison(comparison)), "")
    for line in describe_mappings(analysis.field_mappings):
        console.print(_create_text(line, "dim"), soft_wrap=True)
    for note in sentences.list_notes(analysis.to_dict()):
        console.print(_create_text(f"Note: {note}"), soft_wrap=True)
    if (frontier := analysis.frontier) and frontier_sentences.has_alternatives(frontier):
        console.print(_create_text("Frontier", "bold cyan"))
        console.print(_create_text(frontier_sentences.describe_frontier(frontier)))
        console.print(_create_table(frontier_sentences.tabulate_frontier(frontier)))
        console.print(_create_text(frontier_sentences.describe_choice(frontier), "bold"))
        for line in frontier["choice"]["code"] if frontier["choice"] else []:
            console.print(_create_text(line), soft_wrap=True)
