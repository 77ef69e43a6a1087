"""An analysis as one page that loads nothing and runs no script."""

import shutil
import warnings
from base64 import b64encode
from collections.abc import Iterator
from html import escape
from pathlib import Path

import matplotlib as mpl

from cotlen.analysis import figures, sentences, tables
from cotlen.analysis.field_mappings import describe_mappings
from cotlen.analysis.frontier.sentences import has_alternatives
from cotlen.analysis.markup import render_code, render_definitions, render_frontier, render_table, render_tag
from cotlen.analysis.ordering import sort_models
from cotlen.analysis.schema import AnalysisResult, ModelResult
from cotlen.errors import require
from cotlen.plots import style
from cotlen.stats.schema import Comparison
from cotlen.utils.files import write_atomically

MAX_PLOTTED_MODELS = 24  # later models get only findings and tables

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="cotlen">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Length and accuracy</title><style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 62rem;
  margin: 0 auto; padding: 1rem; overflow-wrap: break-word; }
section { border-top: 1px solid #d5dae1; margin-top: 2rem; }
h2 { margin-bottom: 0; }
.quiet, dt, figcaption { color: #566070; }
.verdict { background: #eef4fb; border-left: 4px solid #1f77b4; padding: .7rem 1rem; font-weight: 600; }
dl { display: grid; grid-template-columns: 11rem minmax(0, 1fr); gap: .3rem 1rem; }
dd, figure { margin: 0; }
.figures { display: grid; grid-template-columns: 1fr 1fr; gap: 1.2rem; margin: 1.2rem 0; }
.comparison { display: flex; flex-wrap: wrap; gap: 0 1.2rem; align-items: start; }
.comparison figure { flex: 0 1 30rem; }
.comparison .table { max-height: 30rem; }
img { width: 100%; }
pre { overflow-x: auto; font-size: .875rem; }
figcaption, table { font-size: .875rem; }
.table { overflow-x: auto; margin: .8rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; text-align: left; border-bottom: 1px solid #e4e8ed; white-space: nowrap; }
summary { cursor: pointer; color: #17608f; }
@media (max-width: 40rem) {
  dl, .figures { grid-template-columns: minmax(0, 1fr); }
  dd { margin-bottom: .4rem; }
}
</style></head><body><h1>Length and accuracy</h1>
"""
_SIGNATURE = _HEAD[: _HEAD.index('<meta name="viewport"')]  # how every report starts; keep those lines stable


def validate_report_path(path: Path) -> None:
    """Refuse a path where the report would replace anything but an earlier report or an empty file."""
    require(path.suffix.lower() in (".html", ".htm"), f"the report's name must end in .html, unlike {path}")
    require(not path.is_dir(), f"{path} is a directory; the report needs a file name")
    require(path.parent.is_dir(), f"the report's directory {path.parent} does not exist")
    require(
        not path.exists() or (path.is_file() and _is_replaceable(path)),
        f"{path} exists and is not a cotlen report; move it, or give another path with --report",
    )


def _is_replaceable(path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(_SIGNATURE)) in ("", _SIGNATURE)


def save_report(analysis: AnalysisResult, path: Path) -> None:
    validate_report_path(path)
    page = render_report(analysis)
    target = path.resolve()  # a symbolic link keeps pointing at the report
    with write_atomically(target) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, temporary_path)


def render_report(analysis: AnalysisResult) -> str:
    models = sort_models(analysis["models"])
    provenance = analysis["provenance"]
    parts = [
        _HEAD,
        render_tag(
            "p",
            f"Intervals are 95%, over questions. Made by cotlen {provenance['version']} with seed {analysis['seed']}.",
            "quiet",
        ),
    ]
    if len(models) > 1:
        parts.append(render_table(tables.tabulate_models(models), link_models=True))
    parts += [render_tag("p", line, "quiet") for line in describe_mappings(analysis["field_mappings"])]
    parts += [render_tag("p", f"Note: {note}", "quiet") for note in sentences.list_notes(analysis)]
    if len(models) > MAX_PLOTTED_MODELS:
        parts.append(render_tag("p", f"Only the first {MAX_PLOTTED_MODELS} models have plots.", "quiet"))
    if comparison := analysis["comparison"]:
        parts += ["<section>", *_render_comparison(comparison), "</section>"]
    for spec in figures.iterate_checkpoint_figures(analysis):
        parts += ["<section>", render_tag("h2", "Checkpoints"), _render_figure(spec), "</section>"]
    if (frontier := analysis["frontier"]) and has_alternatives(frontier):
        images = map(_render_figure, figures.iterate_frontier_figures(analysis))
        parts += ["<section>", render_tag("h2", "Frontier"), *images, render_frontier(frontier), "</section>"]
    for index, model in enumerate(models):
        parts += [
            f'<section id="model-{index}">',
            *_render_section(model, index < MAX_PLOTTED_MODELS),
            "</section>",
        ]
    if inputs := provenance["inputs"]:
        digests = render_table([["File", "SHA-256"], *([file["path"], file["sha256"]] for file in inputs)])
        parts.append(f"<section><details><summary>Input files</summary>{digests}</details></section>")
    return "\n".join([*parts, "</body></html>\n"])


def _render_figure(spec: figures.FigureSpec) -> str:
    with mpl.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        source = b64encode(style.render_svg(spec.draw()).encode()).decode()
    image = f'<img src="data:image/svg+xml;base64,{source}" alt="{escape(spec.alt_text)}">'
    return f"<figure>{image}{render_tag('figcaption', spec.caption)}</figure>"


def _render_comparison(comparison: Comparison) -> Iterator[str]:
    yield render_tag("h2", "Comparison") + render_tag("p", sentences.describe_comparison(comparison))
    for spec in figures.iterate_comparison_figures(comparison):
        table = render_table(tables.tabulate_comparison(comparison))
        yield f'<div class="comparison">{_render_figure(spec)}{table}</div>'


def _render_section(model: ModelResult, include_figures: bool) -> Iterator[str]:
    yield render_tag("h2", model["model"])
    if decision := sentences.describe_decision(model):
        yield render_tag("p", decision, "verdict")
    yield render_tag("p", sentences.describe_sample_size(model), "quiet")
    yield render_tag("p", model["verdict"], "" if decision else "verdict")
    yield render_definitions(sentences.describe_findings(model))
    if model["grading"]["failure"]:  # every figure and table would show those grades
        return
    if model["by"]:
        yield render_table(tables.tabulate_groups(model["by"], model["unit"]))
    if include_figures:
        images = map(_render_figure, figures.iterate_model_figures(model))
        yield '<div class="figures">' + "\n".join(images) + "</div>"
    details = map(render_table, tables.iterate_detail_tables(model))
    yield "<details><summary>Tables</summary>" + "\n".join(details) + "</details>"
    yield from (render_tag("p", line) for line in sentences.list_setting_lines(model))
    yield render_code(model["vote_code"])
