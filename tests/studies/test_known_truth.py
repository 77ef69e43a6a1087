"""Each study's verdicts on synthetic tables, where the true effect and its validity are known."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from cotlen import read_samples
from cotlen.studies import best_length, budget, correction, long_chains, triangle
from cotlen.studies.base import StudyResult

SEEDS = (1, 2, 3)
PEAKED = [0.5, 0.7, 0.9, 0.7, 0.6, 0.5, 0.4]  # accuracy at step sizes 1 to 7


def simulate_grid(model, accuracies, difficulties=(12, 15, 18), question_count=600):
    """Return a sample table with the true accuracy `accuracies[t - 1]` at step size t."""
    axes = SEEDS, difficulties, np.arange(1, len(accuracies) + 1), np.arange(question_count)
    seed, difficulty, step_size, question = (axis.ravel() for axis in np.meshgrid(*axes))
    rng = np.random.default_rng(list(str(model).encode()))
    return pl.DataFrame(
        {
            "model": str(model),
            "seed": seed,
            "difficulty": difficulty,
            "step_size": step_size,
            "question": question,
            "requested_length": -(-difficulty // step_size),
            "correct": rng.random(len(seed)) < np.array(accuracies)[step_size - 1],
        }
    )


def evaluate_study(study, *tables):
    samples = pl.concat(tables)
    settings = {"size": {"layers": 2, "width": 64, "heads": 4}}
    runs = [
        {"model": model, "seed": seed, "settings": settings}
        for model, seed in samples.select("model", "seed").unique().rows()
    ]
    return {row.id: row for row in StudyResult(study, "laptop", samples, runs).findings()}


def evaluate_scaling(models):
    """`models` maps each name to its accuracies by step size, and its rate of wrong sums."""
    tables = (
        simulate_grid(model, accuracies, (15, 18), question_count=300).with_columns(
            subanswer_errors=pl.concat_list((pl.col("question") < 300 * error_rate).cast(pl.Int8)),
            subquestion_loss=1.0,
            subanswer_loss=1.0,
        )
        for model, (accuracies, error_rate) in models.items()
    )
    return evaluate_study("scaling", *tables)


def assert_verdict(row, verdict, reason=None):
    assert row.verdict == verdict, row
    assert row.is_valid == (reason is None), row
    assert reason in row.reason if reason else row.reason is None, row


@pytest.mark.parametrize(
    ("accuracies", "verdict", "reason"),
    [
        (PEAKED, "reproduced", None),
        ([0.6, 1, 1, 1, 1, 0.6, 0.6], "reproduced", None),
        ([0.6, 0.606, 0.606, 0.606, 0.606, 0.5, 0.5], "not reproduced", None),
        ([0.98, 1, 1, 1, 1, 0.9, 0.9], "inconclusive", "ceiling"),
        ([0.1, 0.15, 0.2, 0.15, 0.1, 0.1, 0.1], "inconclusive", "chance"),
        ([0.3, 0.4, 0.5, 0.6, 0.7, 0.9, 0.9], "inconclusive", "edge"),
        ([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3], "not reproduced", None),  # no step is smaller than 1
    ],
)
def test_the_inverted_u_needs_a_resolved_interior_peak(accuracies, verdict, reason):
    question_count = 30_000 if accuracies[1] == 0.606 else 600
    table = simulate_grid(budget.list_budgets("laptop")[-1], accuracies, question_count=question_count)
    assert_verdict(evaluate_study("budget", table)["u-arithmetic"], verdict, reason)


@pytest.mark.parametrize(
    ("accuracies", "verdict", "reason"),
    [
        ([0.4, 0.5, 0.6, 0.9, 0.9, 0.6, 0.5], "reproduced", None),
        ([0.1, 0.1, 0.1, 0.2, 0.2, 0.1, 0.1], "inconclusive", "chance"),
        ([0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9], "inconclusive", "edge"),
    ],
)
def test_a_shorter_best_length_counts_only_for_a_model_above_chance(accuracies, verdict, reason):
    clean = simulate_grid(correction.CLEAN, [0.5, 0.9, 0.7, 0.6, 0.5, 0.4, 0.4], (20, 40))
    corrected = simulate_grid(correction.CORRECTED, accuracies, (20, 40))
    repeated = clean.with_columns(model=pl.lit(correction.REPEATED.label))
    rows = evaluate_study("correction", clean, corrected, repeated)
    assert_verdict(rows["correction-shortens"], verdict, reason)
    assert rows["correction-keeps-accuracy"].estimate == pytest.approx(max(accuracies) - 0.9, abs=0.02)
    if verdict == "reproduced":  # t* goes from 2 to 4 or 5
        assert 2 <= rows["correction-shortens"].estimate <= 2.5
        repeated = corrected.with_columns(model=pl.lit(correction.REPEATED.label))
        row = evaluate_study("correction", clean, corrected, repeated)["correction-shortens"]
        assert_verdict(row, "inconclusive", "control")
        assert_verdict(rows["correction-keeps-accuracy"], "reproduced")


@pytest.mark.parametrize(
    ("control", "verdict", "reason"), [(0.4, "reproduced", None), (0.88, "inconclusive", "control")]
)
def test_small_beats_large_only_if_the_wrong_length_does_not(control, verdict, reason):
    accuracies = {
        "small, best length": 0.9,
        "small, mixed": 0.5,
        "large, mixed": 0.7,
        best_length.CONTROL: control,
        best_length.RANDOM_STEP: 0.4,
    }
    rows = evaluate_study(
        "best_length", *(simulate_grid(name, [value]) for name, value in accuracies.items())
    )
    assert_verdict(rows["small-beats-large"], verdict, reason)
    assert_verdict(rows["best-length-data-helps"], verdict, reason)
    assert rows["small-beats-large"].estimate == pytest.approx(0.2, abs=0.03)
    share = rows["best-length-explains-gain"]
    assert share.estimate == pytest.approx((0.9 - control) / (0.9 - 0.4), abs=0.05)
    assert_verdict(share, "reproduced" if control == 0.4 else "not reproduced")


@pytest.mark.parametrize(("ratio", "verdict"), [(1.2, "reproduced"), (9, "not reproduced")])
def test_the_subquestion_loss_row_gives_the_ratio_itself(ratio, verdict):
    tables = []
    for model in ("2x64", "3x80", "3x64"):
        table = simulate_grid(model, PEAKED, question_count=50)
        is_first = pl.col("step_size") == 1
        first_loss = ratio * (1 + (pl.col("seed") - 2) / 100)
        tables.append(
            table.with_columns(
                subquestion_loss=pl.when(is_first).then(first_loss).otherwise(1.0),
                subanswer_loss=pl.when(is_first).then(1e-4).otherwise(1.0),
                subanswer_errors=pl.lit([0]),
            )
        )
    rows = evaluate_study("scaling", *tables)
    assert_verdict(rows["subquestion-loss-flat-in-step"], verdict)
    assert rows["subquestion-loss-flat-in-step"].estimate == pytest.approx(ratio, rel=0.01)
    assert rows["subanswer-loss-varies-more"].estimate == pytest.approx(1e4 / ratio, rel=0.01)
    assert rows["subquestion-loss-flat-in-size"].estimate == pytest.approx(1)


@pytest.mark.parametrize(
    ("larger_accuracies", "larger_error_rate", "verdict", "reason"),
    [
        ([0.4, 0.5, 0.7, 0.9, 0.9, 0.6, 0.6], 0.1, "reproduced", None),
        ([0.7, 0.9, 0.7, 0.6, 0.5, 0.4, 0.4], 0.1, "not reproduced", None),
        ([0.4, 0.5, 0.7, 0.9, 0.9, 0.6, 0.6], 0.3, "inconclusive", "adds better"),
        ([0.7, 0.9, 0.7, 0.6, 0.5, 0.4, 0.4], 0.5, "inconclusive", "adds better"),
    ],
)
def test_the_size_law_has_a_verdict_only_if_the_larger_model_adds_better(
    larger_accuracies, larger_error_rate, verdict, reason
):
    rows = evaluate_scaling({"2x64": (PEAKED, 0.3), "3x64": (larger_accuracies, larger_error_rate)})
    assert_verdict(rows["length-falls-with-size"], verdict, reason)


@pytest.mark.parametrize(
    ("basic_accuracies", "verdict", "reason"),
    [(PEAKED, "reproduced", None), ([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3], "inconclusive", "opposite sign")],
)
def test_the_inverted_u_needs_the_same_sign_under_the_basic_recipe(basic_accuracies, verdict, reason):
    rows = evaluate_scaling({"2x64": (PEAKED, 0.3), "2x64, basic recipe": (basic_accuracies, 0.3)})
    assert_verdict(rows["u-arithmetic"], verdict, reason)


def test_the_size_law_has_no_verdict_if_the_recipe_sets_its_sign():
    models = {
        "2x64": (PEAKED, 0.3),
        "3x64": ([0.7, 0.9, 0.7, 0.6, 0.5, 0.4, 0.4], 0.1),
        "2x64, basic recipe": (PEAKED, 0.3),
        "3x64, basic recipe": ([0.4, 0.5, 0.7, 0.9, 0.9, 0.6, 0.6], 0.1),
    }
    basic_row = evaluate_scaling(models)["length-falls-with-size"]
    assert "basic recipe" in basic_row.scale and basic_row.interval[0] > 1
    assert_verdict(basic_row, "inconclusive", "opposite sign")


@pytest.mark.parametrize(
    ("specialists", "verdict", "reason"),
    [
        ([0.6, 0.9, 0.7], "reproduced", None),
        ([0.9, 0.8, 0.7], "not reproduced", None),
        ([0.98, 1.0, 0.9], "inconclusive", "ceiling"),
    ],
)
@pytest.mark.parametrize(
    ("accuracy_after_errors", "independence"), [(None, "reproduced"), (0.4, "not reproduced")]
)
def test_the_causes_of_failing_long_chains(specialists, verdict, reason, accuracy_after_errors, independence):
    tables = [simulate_grid(arm, specialists, (18,)) for arm in long_chains.SPECIALIST_ARMS]
    corrupted = simulate_grid(long_chains.Arm.CORRUPTED, [0.6] * 3, (18,))
    tables = [table.with_columns(correct_without_errors="correct") for table in [*tables, corrupted]]
    if accuracy_after_errors:
        after_errors = simulate_grid("other", [accuracy_after_errors] * 3, (18,))["correct"]
    else:  # one question in a hundred changes, in either direction
        after_errors = pl.col("correct") ^ (pl.col("question") % 100 == 0)
    tables[-1] = tables[-1].with_columns(correct=after_errors)
    rows = evaluate_study("long_chains", *tables)
    assert_verdict(rows["long-chains-fail-alone"], verdict, reason)
    assert rows["long-chains-fail-alone"].estimate == pytest.approx(specialists[1] - specialists[0], abs=0.04)
    assert_verdict(rows["steps-fail-independently"], independence)


@pytest.mark.parametrize(
    ("chosen_step_size", "loss", "verdict"),
    [(5, 0.02, "reproduced"), (8, 0, "reproduced"), (3, 0.2, "not reproduced")],
)
def test_the_ppo_row_gives_the_accuracy_lost_by_the_chosen_length(rl_result, chosen_step_size, loss, verdict):
    """At T = 18, step sizes 6 to 8 share the best length. One chain in 300 of every other seed has step size 1."""
    is_forced, is_free = (pl.col("model") == name for name in ("mixed start, forced", "PPO, free"))
    step_size, question = pl.col("step_size"), pl.col("question")
    percentage = step_size.replace_strict({3: 60, 5: 78, 6: 80}, default=30)
    is_longest = (question == 0) & (pl.col("seed") % 2 == 0)
    samples = rl_result.samples.with_columns(
        correct=pl.when(is_forced).then(question % 100 < percentage).otherwise("correct"),
        step_size=pl.when(is_free)
        .then(pl.when(is_longest).then(1).otherwise(chosen_step_size))
        .otherwise(step_size),
    )
    row = replace(rl_result, samples=samples).findings()[0]
    assert_verdict(row, verdict)
    assert row.estimate == pytest.approx(loss, abs=0.002)


@pytest.mark.parametrize(
    ("finished_slope", "reward_slope", "verdict", "reason"),
    [
        (0.1, 0.005, "reproduced", None),
        (0, 0.005, "not reproduced", None),
        (0.1, 0, "inconclusive", "reward"),
    ],
)
def test_grpo_is_evaluated_on_finished_responses(finished_slope, reward_slope, verdict, reason):
    update, seed = pl.col("update"), pl.col("seed")
    history = pl.DataFrame({"seed": np.repeat(SEEDS, 100), "update": np.tile(np.arange(100), 3)})
    history = history.with_columns(
        model=pl.lit("SmolLM2-135M"),
        reward=0.3 + reward_slope * update,
        tokens=80 - update / 2,
        truncated=pl.when(update == 0).then(1.0).otherwise(0.2),  # update 0 has no finished response
        finished_tokens=pl.when(update == 0)
        .then(80)
        .otherwise(30 - (finished_slope + (seed - 2) / 1000) * update),
    )
    row = evaluate_study("llm_rl", history)["grpo-shortens"]
    assert_verdict(row, verdict, reason)
    assert row.estimate == pytest.approx(finished_slope * (89.5 - 10))  # the mean updates of the two fifths
    assert "adding three digits" in row.scale


def simulate_responses(accuracies, model="small", weights=None):
    """Return 200 questions of 20 responses, with true accuracy `accuracies[i]` at the requested length i + 2."""
    rng = np.random.default_rng(list(model.encode()))
    question = np.repeat(np.arange(200), 20)
    index = rng.choice(len(accuracies), len(question), p=weights)
    correct = rng.random(len(question)) < np.array(accuracies)[index]
    return pl.DataFrame(
        {
            "model": model,
            "question": question,
            "requested_length": index + 2,
            "length": index + 2,
            "correct": correct,
            "answer": np.where(correct, question % 10, rng.integers(10, 13, len(question))),
            "unit": "steps",
        }
    )


def evaluate_responses(*tables, study="llms", examples=(), **columns):
    samples = read_samples(pl.concat(tables)).table.with_columns(source=pl.lit("simulated"), **columns)
    runs = [
        {"model": name, "seed": 0, "settings": {"examples": examples}} for name in samples["model"].unique()
    ]
    return {row.id: row for row in StudyResult(study, "laptop", samples, runs).findings()}


def test_an_assigned_peak_is_reproduced_at_its_true_size():
    row = evaluate_responses(simulate_responses([0.4, 0.6, 0.8, 0.7, 0.6]))["u-llms"]
    assert_verdict(row, "reproduced")
    assert row.interval[0] < 0.2 < row.interval[1] < 0.35


def test_a_rise_to_the_finest_worked_example_counts_against_the_inverted_u():
    rows = evaluate_responses(simulate_responses([0.3, 0.4, 0.6, 0.9]), examples=["one for each step size"])
    for claim in ("u-llms", "best-beats-longest"):
        assert_verdict(rows[claim], "not reproduced")
        assert rows[claim].interval[0] < 0.6 - 0.9 < rows[claim].interval[1]


def test_longer_incorrect_responses_create_no_effect():
    table = simulate_responses([0.4, 0.7, 0.7, 0.7, 0.7])
    table = table.with_columns(length=pl.col("length") + 4 * (~pl.col("correct") & (pl.col("length") > 2)))
    rows = evaluate_responses(table)
    assert "reproduced" not in {row.verdict for row in rows.values()}
    assert abs(rows["best-beats-longest"].estimate) < 0.05


def test_observed_lengths_give_only_associations():
    rows = evaluate_responses(simulate_responses([0.4, 0.6, 0.8, 0.7, 0.5]).drop("requested_length"))
    assert rows["u-llms"].interval[0] > 0
    for row in rows.values():
        assert_verdict(row, "inconclusive", "association")


@pytest.mark.parametrize(
    ("claim", "accuracies", "weights", "reason"),
    [
        ("u-llms", [0.9, 0.6, 0.4, 0.3], None, "compared with itself"),
        ("best-beats-longest", [0.3, 0.4, 0.6, 0.9], None, "compared with itself"),
        ("u-llms", [0.4, 0.8, 0.8, 0.0], [0.33, 0.33, 0.335, 0.005], "fewer than 30 responses"),
        ("u-llms", [0.05, 0.2, 0.1, 0.05], None, "chance"),
        ("best-beats-longest", [0.7, 1.0, 1.0, 0.98], None, "ceiling"),
    ],
)
def test_responses_that_could_not_show_the_effect_are_inconclusive(claim, accuracies, weights, reason):
    row = evaluate_responses(simulate_responses(accuracies, weights=weights))[claim]
    assert_verdict(row, "inconclusive", reason)
    assert row.interval is None or -1 <= row.interval[0] < row.interval[1] <= 1


def test_requests_that_do_not_change_the_length_are_inconclusive():
    table = simulate_responses([0.4, 0.8, 0.5]).with_columns(length=5)
    assert_verdict(evaluate_responses(table)["u-llms"], "inconclusive", "does not change the length")


def test_a_fall_from_truncation_is_inconclusive():
    truncated = (pl.col("requested_length") == 5) & (pl.col("sample") % 3 == 0)
    table = simulate_responses([0.4, 0.8, 0.8, 0.8])
    rows = evaluate_responses(table, truncated=truncated, correct=pl.col("correct") & ~truncated)
    assert_verdict(rows["u-llms"], "inconclusive", "truncated")


@pytest.mark.parametrize(
    ("small_peak", "large_peak", "verdict", "reason"),
    [(5, 2, "reproduced", None), (2, 5, "not reproduced", None), (1, 1, "inconclusive", "edge")],
)
def test_the_size_row_has_the_resolution_of_the_grid(small_peak, large_peak, verdict, reason):
    tables = (
        simulate_responses(np.where(np.arange(7) == peak, 0.9, 0.4), model)
        for model, peak in (("small", small_peak), ("large", large_peak))
    )
    row = evaluate_responses(*tables)["larger-llms-peak-earlier"]
    shift = small_peak - large_peak
    assert_verdict(row, verdict, reason)
    assert (row.estimate, row.interval) == (shift, (shift - 1, shift + 1))


@pytest.mark.parametrize(("length_count", "is_filtered"), [(4, False), (12, True)])
def test_a_vote_that_filters_nothing_is_inconclusive(length_count, is_filtered):
    row = evaluate_responses(simulate_responses([0.4] * length_count), study="llm_voting")[
        "filtered-vote-wins"
    ]
    assert row.verdict != "reproduced"
    assert ("discards nothing" not in (row.reason or "")) == is_filtered


@pytest.mark.parametrize(
    ("exact_interval", "verdict", "reason"),
    [(2, "reproduced", None), (20, "inconclusive", "no number of seeds")],
)
def test_a_peak_on_triangles_counts_only_if_some_chains_are_exact(exact_interval, verdict, reason):
    setup = triangle.SETUPS["laptop"]
    table = simulate_grid(setup.base.size, [0.6, 0.9, 0.8, 0.6], setup.hard_difficulties)
    table = table.with_columns(exact=pl.col("correct") & (pl.col("question") % exact_interval == 0))
    assert_verdict(evaluate_study("triangle", table)["u-triangle"], verdict, reason)


def test_an_outlier_on_a_flat_peak_does_not_select_the_training_step_size():
    accuracies = [0.2, 0.5, 0.7, 0.78, 0.8, 0.78, 0.7, 0.7, 0.81, 0.6]
    rows = simulate_grid("small, validation", accuracies, (18,), question_count=20_000).filter(seed=1)
    assert best_length.find_best_step_sizes(rows)[18] in (5, 6, 7)
