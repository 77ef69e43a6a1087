"""HTML elements for the report and for notebooks. All text passes through `render_tag`, which escapes it."""

from collections.abc import Iterable
from html import escape

from cotlen.analysis.frontier import sentences
from cotlen.plots.labels import escape_control_characters
from cotlen.vote.frontier_schema import Frontier


def render_tag(name: str, text: str, css_class: str = "") -> str:
    attribute = f' class="{css_class}"' if css_class else ""
    return f"<{name}{attribute}>{escape(escape_control_characters(text))}</{name}>"


def render_table(rows: list[list[str]], link_models: bool = False) -> str:
    """Render `rows`, header first. `link_models` links each first cell to the model section of its index."""
    lines = ["".join(render_tag("th", cell) for cell in rows[0])]
    for index, (first, *rest) in enumerate(rows[1:]):
        name = (
            f'<td><a href="#model-{index}">{render_tag("span", first)}</a></td>'
            if link_models
            else render_tag("td", first)
        )
        lines.append(name + "".join(render_tag("td", cell) for cell in rest))
    return '<div class="table"><table>' + "".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>"


def render_definitions(pairs: Iterable[tuple[str, str]]) -> str:
    return "<dl>" + "".join(render_tag("dt", name) + render_tag("dd", text) for name, text in pairs) + "</dl>"


def render_code(lines: list[str]) -> str:
    return "<pre>" + "\n".join(render_tag("code", line) for line in lines) + "</pre>" if lines else ""


def render_frontier(frontier: Frontier) -> str:
    choice = frontier["choice"]
    return (
        render_tag("p", sentences.describe_frontier(frontier))
        + render_table(sentences.tabulate_frontier(frontier))
        + render_tag("p", sentences.describe_choice(frontier), "verdict" if choice else "quiet")
        + render_code(choice["code"] if choice else [])
    )
