import re

import polars as pl
import pytest
from IPython.core.formatters import DisplayFormatter

import cotlen
from cotlen.errors import CotlenError
from cotlen.stats.calibration import simulate

MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def analysis():
    table = simulate("rising", questions=30, samples=8).with_columns(
        unit=pl.lit("tokens"),
        length=100 * pl.col("length"),
        area=pl.format(MARKUP + "{}", pl.col("question") % 2),
    )
    longer = table.with_columns(model=pl.lit("z" + MARKUP), length=pl.col("length") + 50)
    return cotlen.analyze(pl.concat([table, longer]), by="area")


def test_the_notebook_display_escapes_names_and_scopes_its_styles(analysis):
    fragment = DisplayFormatter().format(analysis)[0]["text/html"]
    assert MARKUP not in fragment and "z&lt;img src=x&gt;" in fragment and "&lt;img src=x&gt;1" in fragment
    rules = re.findall(r"^(.*?) \{", fragment[: fragment.index("</style>")], re.MULTILINE)
    selectors = [selector.strip() for rule in rules for selector in rule.split(",")]
    assert selectors and all(selector.startswith(".cotlen-analysis") for selector in selectors)


def test_a_plot_displays_in_a_notebook_without_pyplot(analysis):
    assert "<svg" in DisplayFormatter().format(analysis.plot())[0]["image/svg+xml"]


def test_plot_selects_the_kind_and_the_model(analysis):
    assert "baseline" in analysis.plot().axes[0].get_xlabel()
    ax = analysis.plot("length", model="z" + MARKUP).axes[0]
    assert (ax.get_xlabel(), ax.get_title("left")) == ("Observed length (tokens)", "z" + MARKUP)
    assert ax.lines[0].get_xdata()[0] % 100 == 50


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("plot", ["assigned"], "no 'assigned' figure; this analysis has comparison"),
        ("plot", [None, "x"], "no model 'x'"),
        ("to_frame", ["assigned"], "no 'assigned' table"),
        ("to_frame", ["x"], "must be one of models"),
    ],
)
def test_an_absent_figure_or_table_is_refused(analysis, method, arguments, message):
    with pytest.raises(CotlenError, match=message):
        getattr(analysis, method)(*arguments)


@pytest.mark.parametrize("kind", ["models", "comparison", "length", "pass_at_k", "by"])
def test_frames_are_flat(analysis, kind):
    assert analysis.to_frame(kind).write_csv().startswith("model,")  # CSV refuses nested columns


def test_frames_hold_the_estimates_and_their_limits(analysis):
    row = analysis.to_frame().row(0, named=True)
    assert row["accuracy_low"] < row["accuracy"] == analysis.samples["correct"].mean() < row["accuracy_high"]
    differences = analysis.to_frame("comparison").select(pl.col("^length_difference.*$"))
    assert differences.rows() == [(50, 50, 50)]


def test_pass_at_k_does_not_draw_from_several_budgets():
    records = [
        {
            "question_id": question,
            "sample": sample,
            "budget": budget,
            "tokens": budget,
            "correct": budget > 500,
        }
        for question in range(3)
        for sample in range(2)
        for budget in (500, 1000)
    ]
    assert cotlen.analyze(records).to_frame("pass_at_k").select("k", "estimate").rows() == [
        (1, 0.5),
        (2, 0.5),
    ]
