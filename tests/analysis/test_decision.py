import json

import numpy as np
import polars as pl
import pytest

import cotlen
from cotlen.analysis import html, tables, terminal
from cotlen.analysis.budget import describe_budget
from cotlen.analysis.confounds import simulate_log
from cotlen.errors import CotlenError
from cotlen.stats.calibration import simulate


def build_table(late_fraction):
    """Correct responses end by 1,000 tokens, except `late_fraction` of all. A tenth run to 30,000 and are wrong."""
    rng = np.random.default_rng(0)
    draw = rng.random(6400)
    tokens = np.select([draw < late_fraction, draw > 0.9], [8000, 30000], rng.integers(200, 1000, 6400))
    return pl.DataFrame({"question_id": np.arange(6400) // 8, "tokens": tokens, "correct": draw < 0.6})


def test_the_tolerance_is_in_points():
    strict, lenient = (cotlen.analyze(build_table(0.04), tolerance=points).models[0] for points in (1, 8))
    assert lenient["budget"]["recommended"] < 8000 <= strict["budget"]["recommended"] < 30000


@pytest.mark.parametrize("tolerance", [-1, 100, float("nan")])
def test_an_invalid_tolerance_is_refused(tolerance):
    with pytest.raises(CotlenError, match="in points"):
        cotlen.analyze(build_table(0), tolerance=tolerance)


def test_every_rendering_leads_with_the_decision(capsys):
    analysis = cotlen.analyze(build_table(0))
    model = analysis.models[0]
    terminal.print_analysis(analysis)
    pages = [html.render_report(analysis.to_dict()), analysis._repr_html_()]
    for text in (repr(analysis), capsys.readouterr().out, *pages):
        assert text.index(describe_budget(model["budget"])[0][:20]) < text.index(model["verdict"][:20])
        assert ("max_tokens" in text) == (text != repr(analysis))
    assert analysis.to_frame()["budget"].to_list() == [model["budget"]["recommended"]]
    assert analysis.to_frame("budget")["accuracy_low"].count() == len(model["budget"]["curve"])


def test_each_group_has_its_own_budget():
    table = pl.concat(
        build_table(fraction).with_columns(dataset=pl.lit(str(fraction))) for fraction in (0, 0.2)
    )
    short, long = cotlen.analyze(table, by="dataset").models[0]["by"]["groups"]
    assert short["budget"]["recommended"] < 8000 <= long["budget"]["recommended"]


def test_without_token_counts_there_is_no_budget_but_a_remedy():
    analysis = cotlen.analyze(simulate("rising", questions=5))
    assert json.loads(analysis.to_json())["models"][0]["budget"] is None
    assert "--tokenizer" in repr(analysis) and "--tokenizer" in analysis._repr_html_()


def test_failed_grading_gives_no_budget():
    table = simulate_log("mixed settings").with_columns(gold=pl.lit("9"), tokens=pl.int_range(pl.len()) + 1)
    (model,) = cotlen.analyze(table).models
    assert model["grading"]["failure"] and model["budget"] is None and model["pass_at_k"] == []


def test_the_accuracy_beside_a_budget_is_the_accuracy_at_that_budget():
    budget = np.tile([100, 200, 400], 500)
    table = pl.DataFrame({"question_id": np.arange(1500) // 3, "budget": budget, "tokens": budget - 1})
    analysis = cotlen.analyze(table.with_columns(correct=pl.col("budget") > 100), by="model")
    (model,) = analysis.models
    for header, row in (tables.tabulate_models([model]), tables.tabulate_groups(model["by"], "tokens")):
        assert (row[header.index("Budget")], row[header.index("Accuracy")][:6]) == ("200", "100.0%")
    assert analysis.to_frame()["budget_accuracy"].to_list() == [1]


def test_failed_requests_count_only_against_their_own_group():
    failed = pl.DataFrame({"question_id": range(800, 900), "error": "timeout", "dataset": "b"})
    runs = [build_table(0).with_columns(dataset=pl.lit(name)) for name in "ab"]
    (model,) = cotlen.analyze(pl.concat([*runs, failed], how="diagonal"), by="dataset").models
    assert [group["budget"]["missing"] for group in model["by"]["groups"]] == [0, pytest.approx(1 / 9)]
    assert "on dataset 'b'" in describe_budget(model["budget"])[0]
