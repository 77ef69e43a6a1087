"""The figures of an analysis with their captions, shared by the report and by `Analysis.plot`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure

from cotlen.analysis import sentences
from cotlen.analysis.checkpoints import tabulate_checkpoints
from cotlen.analysis.ordering import sort_models
from cotlen.analysis.schema import AnalysisResult, ModelResult
from cotlen.errors import require
from cotlen.plots import report, style
from cotlen.plots.budget import plot_budget_curve
from cotlen.plots.checkpoints import plot_checkpoints
from cotlen.plots.comparison import plot_comparison
from cotlen.plots.frontier import plot_frontier
from cotlen.plots.labels import BASIS_NAMES, shorten_label
from cotlen.stats.schema import Comparison


@dataclass(frozen=True)
class FigureSpec:
    kind: str  # the argument of `Analysis.plot`
    draw: Callable[[], Figure]
    alt_text: str
    caption: str


def iterate_comparison_figures(comparison: Comparison | None) -> Iterator[FigureSpec]:
    if comparison and comparison["differences"]:
        yield FigureSpec(
            "comparison",
            partial(plot_comparison, comparison),
            "Difference in accuracy against difference in length, for each model",
            "Above the baseline is more accurate, and left of it is shorter. Bars are paired intervals.",
        )


def iterate_checkpoint_figures(analysis: AnalysisResult) -> Iterator[FigureSpec]:
    if (table := tabulate_checkpoints(analysis["models"])).height:
        yield FigureSpec(
            "checkpoints",
            partial(plot_checkpoints, table),
            "Accuracy and mean length against training step",
            "Each checkpoint on its own questions, with the step from its name. Bands are 95% intervals.",
        )


def iterate_frontier_figures(analysis: AnalysisResult) -> Iterator[FigureSpec]:
    if frontier := analysis["frontier"]:
        yield FigureSpec(
            "frontier",
            partial(plot_frontier, frontier, [model["model"] for model in sort_models(analysis["models"])]),
            "Accuracy of each policy against its tokens and against its latency",
            f"Each model, budget and vote on the same {frontier['questions']:,} questions. Tokens include those of "
            "cancelled samples. Latency assumes that samples which start together decode at one speed.",
        )


def _iterate_length_figures(model: ModelResult) -> Iterator[FigureSpec]:
    if assigned := model["assigned"]:
        name = BASIS_NAMES[model["basis"]]
        yield FigureSpec(
            "assigned",
            partial(report.plot_length_curve, assigned, name.capitalize(), is_assigned=True),
            f"Accuracy against {name}",
            f"The effect of the assigned {name}, on which the verdict rests.",
        )
    if model["observed"]["shape"] == "unknown":
        caption = "Accuracy by observed length. Hard questions that get long answers can bend this curve."
    else:
        caption = "The within-question curve compares samples of the same question; the pooled one does not."
    caption += " It is an association, and does not predict the effect of a length limit."
    if model["failures"]["truncated"]:
        caption += " Truncated responses are excluded."
    draw = partial(
        report.plot_length_curve,
        model["observed"],
        f"Observed length ({model['unit']})",
        is_assigned=False,
        show_complete=model["failures"]["unanswered"] > 0,
    )
    yield FigureSpec("length", draw, "Accuracy against observed length", caption)


def _iterate_vote_figures(model: ModelResult) -> Iterator[FigureSpec]:
    votes = model["votes"]
    if not votes["curves"]:
        return
    ballot_unit = sentences.get_ballot_unit(votes)
    caption = f"Each vote minus majority on the same samples, over {votes['questions']:,} {ballot_unit}."
    if excluded_count := votes["questions_with_fewer_samples"]:
        caption += f" {excluded_count:,} with too few samples are left out."
    yield FigureSpec(
        "vote_gains",
        partial(report.plot_vote_gains, votes["curves"]),
        "Gain of each vote against samples",
        caption,
    )
    budget = model["budget"] if model["unit"] == "tokens" else None
    yield FigureSpec(
        "votes",
        partial(
            report.plot_vote_accuracies, votes["curves"], model["unit"], budget["curve"] if budget else ()
        ),
        "Accuracy of each vote against length spent",
        "Accuracy for the length spent. Bands are the paired intervals of the gain over majority.",
    )


def iterate_model_figures(model: ModelResult) -> Iterator[FigureSpec]:
    """Yield the figures of `model`, the most important first. There are none if its grading failed."""
    if model["grading"]["failure"]:
        return
    if budget := model["budget"]:
        yield FigureSpec(
            "budget",
            partial(plot_budget_curve, budget),
            "Accuracy against budget",
            "Accuracy at each budget, on which the recommendation rests.",
        )
    yield from _iterate_length_figures(model)
    yield from _iterate_vote_figures(model)
    yield FigureSpec(
        "paper_bins",
        partial(report.plot_paper_bins, model["paper"]["pooled"], model["unit"]),
        "Accuracy in the paper's bins",
        "The paper's pooled bins (Appendix D.2).",
    )
    if difficulty := model["paper"]["difficulty"]:
        yield FigureSpec(
            "paper_difficulty",
            partial(report.plot_paper_difficulty, difficulty, model["unit"]),
            "Peak bin against difficulty",
            "Each question's most accurate bin (Appendix D.3). The line slopes upward in pure noise too.",
        )


def iterate_overview_figures(analysis: AnalysisResult) -> Iterator[FigureSpec]:
    """Yield the figures that belong to no single model."""
    yield from iterate_comparison_figures(analysis["comparison"])
    yield from iterate_checkpoint_figures(analysis)
    yield from iterate_frontier_figures(analysis)


def draw_figure(analysis: AnalysisResult, kind: str | None, model_name: str | None) -> Figure:
    """Draw the first figure of `analysis` that has `kind` and belongs to `model_name`. None matches any."""
    names = [model["model"] for model in analysis["models"]]
    require(
        model_name in (None, *names), f"there is no model {model_name!r}; the models are {', '.join(names)}"
    )
    specs: list[tuple[str | None, FigureSpec]] = []
    if model_name is None:
        specs = [
            (None, spec) for spec in iterate_overview_figures(analysis) if kind or spec.kind == "comparison"
        ]
    for model in sort_models(analysis["models"]):
        if model_name in (None, model["model"]):
            specs += [(model["model"], spec) for spec in iterate_model_figures(model)]
    require(specs, "there is no figure, because grading failed")
    matches = [(name, spec) for name, spec in specs if kind in (None, spec.kind)]
    kinds = dict.fromkeys(spec.kind for _, spec in specs)
    require(matches, f"there is no {kind!r} figure; this analysis has {', '.join(kinds)}")
    name, spec = matches[0]
    fig = spec.draw()
    if name is not None and len(names) > 1:
        fig.axes[0].set_title(shorten_label(name), loc="left", fontsize=9, pad=2, parse_math=False)
    # IPython has no formatter for figures until pyplot loads a backend.
    vars(fig)["_repr_svg_"] = partial(style.render_svg, fig)
    return fig
