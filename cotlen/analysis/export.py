"""Each figure of an analysis as a PDF, beside its data as CSV."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from cotlen.analysis import figures
from cotlen.analysis.frames import build_frame
from cotlen.analysis.ordering import sort_models
from cotlen.analysis.schema import AnalysisResult
from cotlen.errors import require
from cotlen.utils.files import write_atomically

MANIFEST_NAME = "cotlen-figures.json"
_FORMULA_PREFIX = r"^([=+\-@\t\r])"  # a spreadsheet evaluates a cell that starts with one of these


def validate_directory(directory: Path) -> None:
    """Refuse a directory where an export could replace anything but an earlier export's files."""
    require(
        not directory.exists() or directory.is_dir(), f"{directory} is a file; the figures need a directory"
    )
    has_figures = any(path.suffix.lower() in (".pdf", ".csv") for path in directory.glob("*"))
    require(
        not has_figures or (directory / MANIFEST_NAME).is_file(),
        f"{directory} holds PDF or CSV files that cotlen did not export; name another directory",
    )


def _iterate_exports(analysis: AnalysisResult) -> Iterator[tuple[str, figures.FigureSpec, pl.DataFrame]]:
    """Yield the file stem, the figure and the data of each figure."""
    for spec in figures.iterate_overview_figures(analysis):
        yield spec.kind, spec, build_frame(analysis, spec.kind)
    models = sort_models(analysis["models"])
    for index, model in enumerate(models, 1):
        # The index keeps names distinct after their unsafe characters are replaced.
        prefix = (
            f"{index}-{re.sub(r'[^A-Za-z0-9.]+', '-', model['model'])[-60:].strip('-')}-"
            if len(models) > 1
            else ""
        )
        for spec in figures.iterate_model_figures(model):
            kind = "votes" if spec.kind == "vote_gains" else spec.kind
            yield prefix + spec.kind, spec, build_frame({**analysis, "models": [model]}, kind)


def save_figures(analysis: AnalysisResult, directory: Path) -> None:
    validate_directory(directory)
    exports = list(_iterate_exports(analysis))
    require(exports, "there is no figure, because grading failed")
    captions = {stem: spec.caption for stem, spec, _ in exports}
    manifest = {**analysis["provenance"], "seed": analysis["seed"], "figures": captions}
    with write_atomically(
        directory / MANIFEST_NAME
    ) as path:  # first, so that an interrupted export can be rerun
        path.write_text(json.dumps(manifest, indent=1))
    for stem, spec, table in exports:
        with write_atomically(directory / f"{stem}.pdf") as path:
            spec.draw().savefig(path, format="pdf", metadata={"CreationDate": None})
        with write_atomically(directory / f"{stem}.csv") as path:
            table.with_columns(pl.col(pl.String).str.replace(_FORMULA_PREFIX, "'${1}")).write_csv(path)
