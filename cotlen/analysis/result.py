"""The result of `cotlen.analyze`, and its conversions."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from cotlen.analysis.field_mappings import MappingSummary
from cotlen.analysis.frames import build_frame
from cotlen.analysis.notebook import render_fragment
from cotlen.analysis.ordering import sort_models
from cotlen.analysis.provenance import Provenance
from cotlen.analysis.schema import AnalysisResult, ModelResult
from cotlen.analysis.sentences import describe_decision, explain_missing_budgets
from cotlen.plots.labels import escape_control_characters
from cotlen.stats.schema import Comparison, EstimateSummary
from cotlen.vote.frontier_schema import Frontier

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Analysis:
    """The result of ``analyze``. In a notebook it displays its decisions and findings.

    Attributes:
        models: One dictionary per model, as under ``models`` in the JSON. ``cotlen.analysis.schema`` declares
            the keys.
        held_out_votes: Each vote's gain over majority, over all models.
        notes: Messages about skipped input and suspect rows.
        seed: The seed of the splits and draws.
        samples: The graded sample table, with the source's extra columns.
        provenance: The version of cotlen, and the SHA-256 of each input file.
        comparison: Each model's paired differences from the baseline, or None for under two graded models.
        frontier: Every policy's accuracy, tokens and latency, or None without token counts.
        field_mappings: The field that each role was read from, for each group of like files.
    """

    models: list[ModelResult]
    held_out_votes: dict[str, EstimateSummary]
    notes: list[str]
    seed: int
    samples: pl.DataFrame = field(compare=False)
    provenance: Provenance = field(compare=False)
    comparison: Comparison | None = None
    frontier: Frontier | None = None
    field_mappings: list[MappingSummary] = field(default_factory=list)

    def to_dict(self) -> AnalysisResult:
        """Return the content of ``cotlen analyze --json``."""
        return {
            "models": self.models,
            "comparison": self.comparison,
            "held_out_votes": self.held_out_votes,
            "frontier": self.frontier,
            "provenance": self.provenance,
            "field_mappings": self.field_mappings,
            "notes": self.notes,
            "seed": self.seed,
        }

    def to_json(self) -> str:
        """Return the output of ``cotlen analyze --json``."""
        return json.dumps(self.to_dict(), indent=1, allow_nan=False)

    def to_frame(self, kind: str = "models") -> pl.DataFrame:
        """Return a flat Polars table. An estimate ``x`` has its 95% interval in ``x_low`` and ``x_high``.

        Args:
            kind: ``models`` or ``comparison`` for one row per model. ``budget``, ``length``, ``assigned``,
                ``votes`` or ``pass_at_k`` for one row per point of that curve. ``by`` for one row per group.
                ``frontier``, ``checkpoints``, ``paper_bins`` or ``paper_difficulty`` for that figure's points.

        Raises:
            CotlenError: If the analysis has no such table.
        """
        return build_frame(self.to_dict(), kind)

    def plot(self, kind: str | None = None, model: str | None = None) -> "Figure":
        """Return one of the report's figures as a matplotlib figure.

        Args:
            kind: ``comparison``, ``frontier``, ``checkpoints``, ``budget``, ``length``, ``assigned``, ``votes``,
                ``vote_gains``, ``paper_bins`` or ``paper_difficulty``. The default is the comparison of several
                models, or one model's first figure, which is the budget curve if there is one.
            model: The name of the model to draw. The default is the first that has the figure.

        Raises:
            CotlenError: If the analysis has no such model or figure.
        """
        from cotlen.analysis import figures  # deferred, because matplotlib is slow to import

        return figures.draw_figure(self.to_dict(), kind, model)

    def save_html(self, path: str | Path) -> None:
        """Write the report as one self-contained page.

        Args:
            path: A name that ends in ``.html``. Only an earlier report or an empty file is replaced.
        """
        from cotlen.analysis import html  # deferred, because matplotlib is slow to import

        html.save_report(self.to_dict(), Path(path))

    def save_figures(self, directory: str | Path) -> None:
        """Write each figure as a PDF with embedded TrueType fonts, beside its data as CSV.

        Args:
            directory: It must hold no PDF or CSV files but those of an earlier export.
        """
        from cotlen.analysis import export  # deferred, because matplotlib is slow to import

        export.save_figures(self.to_dict(), Path(directory))

    def _repr_html_(self) -> str:
        return render_fragment(self.to_dict())

    def __repr__(self) -> str:
        lines = [
            " ".join(filter(None, [f"{model['model']}:", describe_decision(model), model["verdict"]]))
            for model in sort_models(self.models)
        ]
        return "\n".join(map(escape_control_characters, [*lines, *explain_missing_budgets(self.models)]))
