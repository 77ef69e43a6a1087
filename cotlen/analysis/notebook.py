"""An analysis as an HTML fragment for a notebook cell. It has no images, so it needs no matplotlib."""

from collections.abc import Iterator

from cotlen.analysis import sentences, tables
from cotlen.analysis.field_mappings import describe_mappings
from cotlen.analysis.frontier.sentences import has_alternatives
from cotlen.analysis.markup import render_code, render_definitions, render_frontier, render_table, render_tag
from cotlen.analysis.ordering import sort_models
from cotlen.analysis.schema import AnalysisResult, ModelResult

# Every selector is under the fragment's class, and colors are inherited, so light and dark themes both work.
_STYLE = """<style>
.cotlen-analysis { max-width: 62rem; line-height: 1.45; overflow-wrap: break-word; }
.cotlen-analysis .verdict { border-left: 4px solid #1f77b4; padding-left: .7rem; font-weight: 600; }
.cotlen-analysis .quiet { opacity: .75; }
.cotlen-analysis p { margin: .5rem 0; }
.cotlen-analysis summary { cursor: pointer; display: list-item; }
.cotlen-analysis dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .2rem 1rem; }
.cotlen-analysis dt, .cotlen-analysis dd { float: none; width: auto; margin: 0; padding: 0; }
.cotlen-analysis .table { overflow: auto; max-height: 30rem; margin: .5rem 0; }
.cotlen-analysis table { margin: 0; table-layout: auto; }
.cotlen-analysis th, .cotlen-analysis td { text-align: left; white-space: nowrap; padding: .2rem .6rem; }
</style>"""
# The other two classes stop MathJax 2 and 3 from typesetting dollar signs in names.
_CLASSES = "cotlen-analysis tex2jax_ignore mathjax_ignore"


def _render_model(model: ModelResult) -> Iterator[str]:
    if decision := sentences.describe_decision(model):
        yield render_tag("p", decision, "verdict")
    yield render_tag("p", model["verdict"], "" if decision else "verdict")
    yield render_tag("p", sentences.describe_sample_size(model), "quiet")
    yield render_definitions(sentences.describe_findings(model))
    if model["by"]:
        yield render_table(tables.tabulate_groups(model["by"], model["unit"]))
    yield from (render_tag("p", line) for line in sentences.list_setting_lines(model))
    yield render_code(model["vote_code"])


def render_fragment(analysis: AnalysisResult) -> str:
    """Return the overview, the comparison and each model's findings, which are folded if there are several."""
    models, comparison = sort_models(analysis["models"]), analysis["comparison"]
    parts = []
    if len(models) > 1:
        parts.append(render_table(tables.tabulate_models(models)))
    if comparison:
        parts.append(render_tag("p", sentences.describe_comparison(comparison)))
        if comparison["differences"]:
            parts.append(render_table(tables.tabulate_comparison(comparison)))
    for model in models:
        opening_tag = "<details open>" if len(models) == 1 else "<details>"
        parts += [opening_tag, render_tag("summary", model["model"]), *_render_model(model), "</details>"]
    if (frontier := analysis["frontier"]) and has_alternatives(frontier):
        parts.append(render_frontier(frontier))
    parts += [render_tag("p", line, "quiet") for line in describe_mappings(analysis["field_mappings"])]
    parts += [render_tag("p", f"Note: {note}", "quiet") for note in sentences.list_notes(analysis)]
    return f'<div class="{_CLASSES}">{_STYLE}{"".join(parts)}</div>'
