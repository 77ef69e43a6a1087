import json
import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2

import cotlen
from cotlen.analysis import html, terminal
from cotlen.stats import BinnedCounts, Bins, within_question
from cotlen.stats.calibration import simulate

ROW_COUNT = 2400
QUESTION = np.arange(ROW_COUNT) // 24


def analyze_model(source, **options):
    (model,) = json.loads(cotlen.analyze(source, **options).to_json())["models"]
    return model


def build_assigned_table(column, levels, accuracies):
    """Every question gets every level. Wrong responses are longer, so the observed association falls."""
    rng = np.random.default_rng(0)
    level_index = np.arange(ROW_COUNT) % len(levels)
    correct = rng.random(ROW_COUNT) < np.array(accuracies)[level_index]
    tokens = 1000 + 200 * level_index + 600 * ~correct + rng.integers(0, 1000, ROW_COUNT)
    assigned = pl.Series(levels).gather(level_index)
    return pl.DataFrame({"question": QUESTION, "tokens": tokens, "correct": correct, column: assigned})


def build_response_table(answered_fraction, flipped_fraction=None, accuracy=0.6):
    rng = np.random.default_rng(0)
    correct = rng.random(ROW_COUNT) < accuracy
    answered = rng.random(ROW_COUNT) < answered_fraction
    endings = np.where(answered, np.where(correct, "\\boxed{7}", "\\boxed{8}"), "I give up.")
    responses = [f"{'hmm ' * (row % 24)}\n" * rng.integers(1, 9) + end for row, end in enumerate(endings)]
    table = pl.DataFrame(
        {"question": QUESTION, "sample": range(ROW_COUNT), "response": responses, "gold": "7"}
    )
    if flipped_fraction is None:
        return table
    return table.with_columns(correct=(correct & answered) ^ (rng.random(ROW_COUNT) < flipped_fraction))


@pytest.mark.parametrize("scenario", ["falling", "round peak at 9"])
def test_an_observed_length_is_never_advice_or_a_cause(scenario, capsys):
    table = simulate(scenario)
    analysis = cotlen.analyze(
        pl.concat([table, table.head(1).with_columns(model=pl.lit("b"))]), randomized=True
    )
    model = analysis.models[0]
    assert (model["basis"], model["causal"]) == ("observed", False)
    assert model["best_length"] == model["observed"]["best_length"] and model["best_length"]["estimate"]
    terminal.print_analysis(analysis)
    page = html.render_report(analysis.to_dict())
    figures = [ElementTree.fromstring(b64decode(data)) for data in re.findall(r"base64,([^\"]+)", page)]
    texts = [repr(analysis), capsys.readouterr().out, re.sub(r"base64,[^\"]+", "", page)]
    for text in texts + [" ".join(figure.itertext()) for figure in figures]:
        assert not re.search(r"\b(best(?!\s+rival)|causes?|optimal|pays)\b", text, re.IGNORECASE)
    assert any("--randomized" in note for note in analysis.notes)


@pytest.mark.parametrize(
    ("column", "levels", "accuracies", "shape", "best"),
    [
        ("requested_length", [2, 4, 6, 8], [0.5] * 4, "none", None),
        ("requested_length", [2, 4, 6], [0.4, 0.7, 0.4], "inverted_u", "4"),
        ("budget", [500.0, 8000.0, None], [0.2, 0.4, 0.6], "rising", "unlimited"),
        ("budget", [500, 2000, 8000], [0.6, 0.4, 0.3], "falling", "500"),
        ("reasoning_effort", ["low", "medium", "high"], [0.4, 0.7, 0.4], "inverted_u", "medium"),
        ("reasoning_effort", ["terse", "chatty"], [0.4, 0.6], "rising", "chatty"),
    ],
)
def test_the_assigned_effect_is_the_verdict(column, levels, accuracies, shape, best):
    model = analyze_model(build_assigned_table(column, levels, accuracies))
    assert (model["basis"], model["causal"], model["shape"]) == (column, True, shape)
    assert model["observed"]["shape"] == "falling" and "associated" not in model["verdict"]
    assert (f"tested is {best} (" if best else "No evidence") in model["verdict"]
    if best:
        assert model["best_length"]["estimate"] == (float(best) if best.isdigit() else None)


def test_the_report_shows_named_levels():
    table = build_assigned_table("reasoning_effort", ["low", "medium", "high"], [0.4, 0.7, 0.4])
    page = html.render_report(cotlen.analyze(table).to_dict())
    figure = ElementTree.fromstring(b64decode(re.search(r"base64,([^\"]+)", page)[1]))
    assert "low medium high Reasoning effort" in " ".join("".join(figure.itertext()).split())


def test_responses_that_reach_their_budget_are_not_observed_lengths():
    table = build_assigned_table("budget", [1500, 8000], [0.5, 0.5])
    free_count = (table["tokens"] < table["budget"]).sum()
    model = analyze_model(table.with_columns(tokens=pl.min_horizontal("tokens", "budget")))
    assert sum(row["samples"] for row in model["observed"]["curve"]) == free_count < ROW_COUNT
    assert sum(row["samples"] for row in model["curve"]) == ROW_COUNT


def test_one_budget_is_no_assignment():
    model = analyze_model(build_assigned_table("budget", [4000], [0.5]))
    assert (model["basis"], model["causal"], model["shape"]) == ("observed", False, "falling")


def test_a_budget_confounded_with_temperature_gives_no_effect():
    table = build_assigned_table("budget", [500, 8000], [0.6, 0.3])
    model = analyze_model(table.with_columns(temperature=0.5 + (pl.col("budget") > 500)))
    assert model["shape"] == "unknown" and "sampling setting" in model["verdict"]


def test_a_token_limit_that_follows_the_budget_is_no_confound():
    table = build_assigned_table("budget", [500, 8000], [0.3, 0.6])
    assert analyze_model(table.with_columns(max_tokens=pl.col("budget") + 4000))["shape"] == "rising"


def test_truncation_by_a_small_budget_is_its_effect():
    table = build_assigned_table("budget", [500, 2000, 8000], [0.6] * 3)
    truncated = pl.col("tokens") > pl.col("budget")
    model = analyze_model(table.with_columns(truncated=truncated, correct=pl.col("correct") & ~truncated))
    assert model["shape"] == "rising" and "were truncated" in model["verdict"]


def test_an_output_limit_does_not_turn_an_assigned_rise_into_a_peak():
    table = build_assigned_table("requested_length", [2, 4, 6, 8], [0.3, 0.5, 0.7, 0.9])
    truncated = (pl.col("requested_length") == 8) & (pl.col("tokens") % 3 > 0)
    model = analyze_model(table.with_columns(truncated=truncated, correct=pl.col("correct") & ~truncated))
    assert (model["shape"], model["best_length"]["estimate"]) == ("rising", 8)


def test_the_headline_counts_truncated_responses_and_a_majority_gives_no_verdict():
    table = simulate("rising")
    for limit, shape in ((13, "rising"), (7, "unknown")):
        truncated = pl.col("length") > limit
        model = analyze_model(table.with_columns(truncated=truncated, correct=pl.col("correct") & ~truncated))
        assert model["shape"] == shape
        assert f"{(table['length'] > limit).sum():,} of 6,000 responses were truncated" in model["verdict"]
    assert "higher token limit" in model["verdict"] and model["grading"]["failure"] is None


def test_stripped_thinking_without_a_token_count_has_no_verdict():
    model = analyze_model(build_response_table(1).with_columns(thinking_stripped=True))
    assert model["shape"] == "unknown" and "hidden or stripped" in model["verdict"]


@pytest.mark.parametrize(
    ("table", "flag"),
    [
        (build_response_table(0.3), "--answer"),
        (build_response_table(1, 0.4), "--correct"),
        (build_response_table(1, 0.15, accuracy=0), "--correct"),
        (build_response_table(1, accuracy=0), "--gold"),
    ],
)
def test_failed_grading_gives_no_verdict_and_no_vote(table, flag):
    analysis = cotlen.analyze(table)
    (model,) = analysis.models
    assert model["shape"] == model["observed"]["shape"] == "unknown"
    assert model["verdict"].startswith("No verdict") and flag in model["verdict"]
    assert model["votes"]["recommended"] is None and not analysis.held_out_votes
    page = html.render_report(analysis.to_dict())
    assert "Use " not in page and "<img" not in page


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (build_response_table(0.57), {}),
        (build_response_table(1, 0.1), {}),
        # A stricter extractor in the file rejects 40% of the correct responses: 24% of all.
        (build_response_table(1, 0).with_columns(pl.col("correct") & (pl.col("sample") % 5 > 1)), {}),
        (build_response_table(1, 0.4), {"correct": "correct"}),
        (build_response_table(0.3, 0), {"correct": "correct"}),
    ],
)
def test_usable_or_chosen_grades_give_a_verdict(table, options):
    model = analyze_model(table, **options)
    assert model["grading"]["failure"] is None and model["shape"] != "unknown"


@pytest.mark.parametrize(("question_count", "shape"), [(40, "none"), (80, "falling")])
def test_an_effect_that_no_setting_shows_alone_needs_stronger_evidence(question_count, shape):
    # Each question has one of two settings, with one short and one long sample, and only one of them is correct.
    # The short one wins in 70% of them: McNemar's p is 0.074 per setting at 40 questions, 0.011 in all.
    index = np.arange(2 * question_count)
    is_long = index % 2
    correct = (index // 4 % 10 < 7) ^ (is_long == 1)
    columns = {
        "question": index // 2,
        "temperature": index // 2 % 2,
        "length": 3 + is_long,
        "correct": correct,
    }
    model = analyze_model(pl.DataFrame(columns))
    chi_squared = (0.4 * question_count) ** 2 / question_count
    assert model["length_effect"]["p_value"] == pytest.approx(chi2.sf(chi_squared, 1))
    assert model["shape"] == shape


def test_a_vote_is_not_recommended_for_identifying_the_better_setting():
    rng = np.random.default_rng(0)
    is_high_temperature = np.arange(ROW_COUNT) % 2
    correct = rng.random(ROW_COUNT) < 0.8 - 0.7 * is_high_temperature
    length = rng.integers(3, 9, ROW_COUNT) + 10 * is_high_temperature
    table = pl.DataFrame(
        {"question": QUESTION, "length": length, "answer": correct.astype(int), "correct": correct}
    )
    assert analyze_model(table)["votes"]["recommended"] != "majority"
    model = analyze_model(table.with_columns(temperature=0.6 + is_high_temperature))
    assert model["shape"] == "none"
    assert model["votes"]["recommended"] in ("majority", "adaptive_consistency")  # neither reads lengths


@pytest.mark.parametrize("scale", [1e-100, 1e-9, 1e10])
def test_the_verdict_does_not_depend_on_the_scale_of_length(scale):
    table = simulate("round peak at 9").drop("unit")
    expected = analyze_model(table)
    analysis = cotlen.analyze(table.with_columns(n=pl.col("length") * scale).drop("length"), length="n")
    (model,) = json.loads(analysis.to_json())["models"]
    assert model["shape"] == expected["shape"] == "inverted_u"
    assert model["best_length"]["estimate"] / scale == pytest.approx(expected["best_length"]["estimate"])
    assert model["by_difficulty"]["p_value"] == pytest.approx(expected["by_difficulty"]["p_value"])
    assert "Overthinking" in html.render_report(analysis.to_dict())


def test_errors_are_clustered_by_question_across_strata():
    table = simulate("round peak at 9", questions=80)
    question, length, correct = (table[name].to_numpy() for name in ("question", "length", "correct"))
    bins = Bins.fit(length)
    single = BinnedCounts.from_samples(bins, question, length, correct.astype(float))
    # A second stratum that repeats the first adds no information about any question.
    question, length, correct = (np.tile(values, 2) for values in (question, length, correct))
    stratum = 2 * question + np.arange(len(question)) // table.height
    double = BinnedCounts.from_samples(bins, stratum, length, correct.astype(float), question)
    for estimate_curve in (within_question.estimate_within_curve, within_question.estimate_pooled_curve):
        errors = [[point["se"] for point in estimate_curve(counts)] for counts in (single, double)]
        assert errors[1] == pytest.approx(errors[0])
    tests = [
        within_question.run_two_lines_test(counts, np.random.default_rng(0)) for counts in (single, double)
    ]
    assert tests[1] == pytest.approx(tests[0])
