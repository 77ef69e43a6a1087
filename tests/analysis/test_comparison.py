import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_rel

import cotlen
from cotlen.analysis.comparison import compare_models
from cotlen.analysis.ordering import get_natural_key
from cotlen.errors import CotlenError
from cotlen.plots.comparison import plot_comparison


def build_run(model, questions, seed=0, sample_count=3):
    rng = np.random.default_rng(seed)
    question = np.repeat(questions, sample_count)
    correct = rng.random(len(question)) < question / 40
    tokens = 100 * question + rng.integers(1, 500, len(question))
    return pl.DataFrame({"model": model, "question_id": question, "correct": correct, "tokens": tokens})


def compare_runs(*runs, **options):
    table = cotlen.read_samples(pl.concat(runs, how="diagonal"), **options).table
    return compare_models({name: rows for (name,), rows in table.group_by("model")})


@pytest.mark.parametrize(
    "expected",
    [
        ["step-0", "step-900", "Step-1k", "step-10000"],
        ["SmolLM2-135M", "SmolLM2-360M", "SmolLM2-1.7B"],
        ["Qwen2.5-72B", "Qwen3-0.6B", "Qwen3-4B", "Qwen3-4B-Base", "Qwen3-14B"],
        ["9", "10", "lr5e-5", "lr1e-4"],
    ],
)
def test_names_are_ordered_by_their_numbers(expected):
    descending = expected[::-1]
    assert sorted(descending, key=get_natural_key) == expected


def test_differences_equal_a_paired_t_test_on_the_shared_questions():
    runs = [build_run("step-1000", range(10, 40), seed=1, sample_count=5), build_run("step-200", range(30))]
    comparison = cotlen.analyze(pl.concat(runs)).comparison
    (row,) = comparison["differences"]
    assert (comparison["baseline"], comparison["unit"], row["questions"]) == ("step-200", "tokens", 20)
    for column, key in (("correct", "accuracy_difference"), ("tokens", "length_difference")):
        late = runs[0][column].to_numpy().reshape(30, 5).mean(axis=1)[:20]
        early = runs[1][column].to_numpy().reshape(30, 3).mean(axis=1)[10:]
        assert row[key]["estimate"] == pytest.approx((late - early).mean())
        assert row[key]["interval"] == pytest.approx(list(ttest_rel(late, early).confidence_interval()))


def test_the_baseline_can_be_chosen_and_must_exist():
    table = pl.concat([build_run("a", range(5)), build_run("b", range(5))])
    assert cotlen.analyze(table, baseline="b").comparison["differences"][0]["model"] == "a"
    with pytest.raises(CotlenError, match="no model 'c'; the models are a, b"):
        cotlen.analyze(table, baseline="c")


def test_a_model_on_other_questions_is_neither_the_baseline_nor_compared():
    comparison = compare_runs(build_run("a", range(5)), *(build_run(name, range(5, 9)) for name in "bc"))
    assert (comparison["baseline"], comparison["unpaired"]) == ("b", ["a"])


def build_answers(model, problems, template="Problem {}"):
    """Each problem's gold answer is its number. Ids count the rows, and odd problems are answered correctly."""
    records = [
        {
            "question_id": index,
            "question": template.format(problem),
            "response": f"\\boxed{{{problem if problem % 2 else -1}}}",
            "gold": problem,
        }
        for index, problem in enumerate(problems)
    ]
    return pl.DataFrame(records).with_columns(model=pl.lit(model))


@pytest.mark.parametrize(
    "other", [build_answers("b", range(19, -1, -1)), build_answers("b", range(20), "<user>Solve {}")]
)
def test_questions_are_paired_despite_another_order_or_template(other):
    (row,) = compare_runs(build_answers("a", range(20)), other)["differences"]
    assert (row["questions"], row["accuracy_difference"]["interval"]) == (20, [0, 0])


def test_equal_ids_of_different_benchmarks_are_not_paired():
    assert compare_runs(build_answers("a", range(20)), build_answers("b", range(100, 120)))["unpaired"] == [
        "b"
    ]


def test_only_shared_budgets_are_compared():
    def build_budgets(model, budgets):
        run = build_run(model, range(10), sample_count=len(budgets)).with_columns(
            budget=pl.Series(budgets * 10)
        )
        return run.with_columns(correct=pl.col("budget") > 2000)

    (row,) = compare_runs(build_budgets("a", [2000, 4000]), build_budgets("b", [2000, 4000, 8000]))[
        "differences"
    ]
    assert (row["matched_on"], row["accuracy"], row["baseline_accuracy"]) == (["budget"], 0.5, 0.5)


def test_lengths_in_different_units_are_not_subtracted():
    runs = [
        build_run(model, range(10)).rename({"tokens": "length"}).with_columns(unit=pl.lit(unit))
        for model, unit in (("a", "steps"), ("b", "words"))
    ]
    comparison = compare_runs(*runs)
    assert comparison["differences"][0]["length_difference"] is None
    plot_comparison(comparison).draw_without_rendering()


@pytest.mark.parametrize("model_count", [2, 30])
def test_the_plot_has_a_marker_at_each_difference(model_count):
    comparison = compare_runs(
        *(build_run(f"_$x^{{-{index}$", range(9), index) for index in range(model_count))
    )
    fig = plot_comparison(comparison)
    fig.draw_without_rendering()  # raises if a name is parsed as mathematics
    points = [line.get_xydata()[0].tolist() for line in fig.axes[0].lines if len(line.get_xdata()) == 1]
    assert points[1:] == [
        [row["length_difference"]["estimate"], 100 * row["accuracy_difference"]["estimate"]]
        for row in comparison["differences"]
    ]
    assert len(fig.legends[0].texts) == (2 if model_count == 2 else 1)


def test_the_legend_omits_the_shared_parts_of_paths():
    comparison = compare_runs(
        *(build_run(f"runs/grpo/step-{step}/samples.jsonl", range(9)) for step in (10, 5))
    )
    assert [text.get_text() for text in plot_comparison(comparison).legends[0].texts] == [
        "step-5 (baseline)",
        "step-10",
    ]


def test_no_budget_is_compared_with_the_unlimited_level_of_a_sweep():
    unlimited = build_run("a", range(30))
    limited = unlimited.with_columns(budget=512, correct=False)
    sweep = pl.concat([limited, unlimited], how="diagonal").with_columns(model=pl.lit("b"))
    (row,) = compare_runs(unlimited, sweep)["differences"]
    assert (row["matched_on"], row["accuracy_difference"]["estimate"]) == (["budget"], 0)
    assert compare_runs(unlimited, sweep.with_columns(pl.col("budget").fill_null(1024)))["unpaired"] == ["b"]
    (row,) = compare_runs(unlimited, limited.with_columns(model=pl.lit("b")))["differences"]
    assert row["differs_in"] == ["budget"]
