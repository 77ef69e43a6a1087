import numpy as np
import polars as pl
import pytest

from cotlen.theory import laws, step_errors


def simulate_rows(sigma, answer_error, clustered=False, question_count=1500):
    """Return rows with known token and answer error rates. If `clustered`, half of the chains get all errors."""
    rng = np.random.default_rng(0)
    tables = []
    for T in (6, 12, 18):
        for t in (1, 2, 3, 6):
            N = T // t
            scale = (
                2 * (np.arange(question_count)[:, None] % 2) if clustered else np.ones((question_count, 1))
            )
            tokens = np.array([2 * t + 2] * (N - 1) + [2 * t + 3])
            question_errors = rng.binomial(tokens, scale * sigma(T), (question_count, N))
            answer_errors = rng.binomial(1, scale * answer_error(t), (question_count, N))
            exact = (question_errors + answer_errors).sum(axis=1) == 0
            columns = {
                "question": np.arange(question_count),
                "exact": exact,
                "correct": exact | (rng.random(question_count) < 0.1),
            }
            table = pl.DataFrame(
                {
                    **columns,
                    "subquestion_errors": question_errors.tolist(),
                    "subanswer_errors": answer_errors.tolist(),
                }
            )
            tables.append(table.with_columns(seed=1, difficulty=T, step_size=t, requested_length=N))
    return pl.concat(tables)


def test_error_rates_and_boundary_are_recovered():
    rows = simulate_rows(
        lambda T: T / 1000, lambda t: t / 40, question_count=6000
    )  # the tolerances are then 4 standard errors
    assert step_errors.estimate_sigma(rows).estimate_statistic().value == pytest.approx(
        np.repeat([[0.006], [0.012], [0.018]], 4, 1), abs=1.5e-3
    )
    assert step_errors.estimate_answer_error(rows).estimate_statistic().value[-1] == pytest.approx(
        [0.025, 0.05, 0.075, 0.15], abs=0.02
    )
    assert step_errors.estimate_boundary(rows, 0.9).value == 3


@pytest.mark.parametrize("clustered", [False, True])
def test_clustered_errors_show_as_more_exact_chains_than_the_product(clustered):
    comparison = step_errors.compare_with_independence(
        simulate_rows(lambda T: T / 1000, lambda t: t / 40, clustered)
    )
    assert ((comparison["exact"] - comparison["independent"]).mean() > 0.04) == clustered


def test_linear_law_fits_a_linear_model_and_predicts_a_new_difficulty():
    rows = simulate_rows(lambda T: T / 2000, lambda t: t / 30)
    parameters = laws.LINEAR.fit(rows.filter(pl.col("difficulty") != 12))
    assert parameters[0] == pytest.approx(30, rel=0.1)
    assert laws.score_law(laws.LINEAR, parameters, rows.filter(difficulty=12))["error"].item() < 0.04


def test_only_a_convex_law_fits_convex_errors():
    rows = simulate_rows(lambda T: T / 4000, lambda t: (t / 7) ** 4)
    assert (
        min(laws.compute_fitting_error(law, [rows]) for law in laws.CANDIDATES)
        < 0.03
        < 0.08
        < laws.compute_fitting_error(laws.LINEAR, [rows])
    )
    assert max(len(law.initial_parameters) for law in laws.CANDIDATES) == 4
