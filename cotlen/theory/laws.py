"""Error laws that predict a model's accuracy curves, fitted at some difficulties and scored at others.

Each law gives the survival probability: that no error in a chain affects its answer. Other chains are correct
at `CHANCE_ACCURACY`. A law is fitted by least squares to accuracy and the sub-answer error rate jointly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.optimize import least_squares

from cotlen.stats.estimates import Floats, GridOutcomes
from cotlen.theory.chain import compute_chain_accuracy
from cotlen.theory.step_errors import estimate_answer_error

CHANCE_ACCURACY = 0.1
_MAX_ERROR_RATE = 1 - 1e-9


@dataclass(frozen=True)
class Law:
    name: str
    formula: str  # in LaTeX
    initial_parameters: dict[str, float]  # all positive
    answer_error: Callable[[Floats, Floats], Floats]  # of (parameters, t)
    survival: Callable[[Floats, Floats, Floats, Floats], Floats]  # of (parameters, T, t, N)

    def predict_accuracy(self, parameters: Floats, outcomes: GridOutcomes) -> Floats:
        """Return the predicted accuracy on the grid of `outcomes`, (difficulties, step sizes)."""
        T = outcomes.difficulties[:, None].astype(float)
        N = outcomes.lengths.astype(float)
        return CHANCE_ACCURACY + (1 - CHANCE_ACCURACY) * self.survival(
            parameters, T, np.minimum(outcomes.step_sizes, T), N
        )

    def fit(self, rows: pl.DataFrame) -> Floats:
        """Return the parameters that best fit one model's `rows`, averaged over its seeds."""
        outcomes = GridOutcomes.from_samples(rows)
        accuracy, errors = (grid.values.mean(axis=(0, 3)) for grid in (outcomes, estimate_answer_error(rows)))
        step_sizes = np.minimum(outcomes.step_sizes, outcomes.difficulties[:, None]).astype(float)

        def compute_residuals(log_parameters: Floats) -> Floats:
            parameters = np.exp(log_parameters)
            return np.concatenate(
                [
                    self.predict_accuracy(parameters, outcomes) - accuracy,
                    self.answer_error(parameters, step_sizes) - errors,
                ],
                axis=None,
            )

        upper_bounds = [
            3.5 if name in ("b", "d") else 12 for name in self.initial_parameters
        ]  # on a log scale; b and d are exponents
        return np.exp(
            least_squares(
                compute_residuals, np.log(list(self.initial_parameters.values())), bounds=(-3, upper_bounds)
            ).x
        )


def _compute_linear_answer_error(parameters: Floats, t: Floats) -> Floats:
    return np.minimum(t / parameters[0], _MAX_ERROR_RATE)


def _compute_linear_survival(parameters: Floats, T: Floats, t: Floats, N: Floats) -> Floats:
    return np.asarray(
        compute_chain_accuracy(
            N,
            T=T,
            sigma=np.minimum(T / parameters[1], _MAX_ERROR_RATE),
            E=_compute_linear_answer_error(parameters, T / N),
        )
    )


def _create_power_law(name: str, hazard_formula: str, compute_hazard: Callable[..., Floats]) -> Law:
    """Return a law with cumulative hazard (t/M)^b per sub-answer, plus `compute_hazard(T, N, C, d)`."""

    def compute_survival(parameters: Floats, T: Floats, t: Floats, N: Floats) -> Floats:
        M, b = parameters[:2]
        last_step_size = T - (N - 1) * t
        return np.exp(
            -(N - 1) * (t / M) ** b - (last_step_size / M) ** b - compute_hazard(T, N, *parameters[2:])
        )

    formula = rf"\exp\left(-{hazard_formula} - \sum_i (t_i/M)^b\right)"
    initial_parameters = {"M": 12.0, "b": 3.0, "C": 150.0, "d": 2.0}
    return Law(
        name, formula, initial_parameters, lambda p, t: -np.expm1(-((t / p[0]) ** p[1])), compute_survival
    )


LINEAR = Law(
    "the paper's linear law",
    r"(1 - T/C)^{2T + N} (1 - T/(NM))^N",
    {"M": 40.0, "C": 2000.0},
    _compute_linear_answer_error,
    _compute_linear_survival,
)
CANDIDATES = (
    _create_power_law(
        "a risk for each token", "(2T + N)(T/C)^d", lambda T, N, C, d: (2 * T + N) * (T / C) ** d
    ),
    _create_power_law("a risk for each step", "N (T/C)^d", lambda T, N, C, d: N * (T / C) ** d),
    _create_power_law(
        "a risk for each later step", "(N - 1)(T/C)^d", lambda T, N, C, d: (N - 1) * (T / C) ** d
    ),
    _create_power_law(
        "a risk from the sequence's length",
        "((4T + 3N)/C)^d",
        lambda T, N, C, d: ((4 * T + 3 * N) / C) ** d,
    ),
    _create_power_law("a risk from difficulty times length", "(TN/C)^d", lambda T, N, C, d: (T * N / C) ** d),
)


def score_law(law: Law, parameters: Floats, rows: pl.DataFrame) -> pl.DataFrame:
    """Return each difficulty's mean absolute error in accuracy, and its measured and predicted optimum."""
    outcomes = GridOutcomes.from_samples(rows)
    measured = outcomes.values.mean(axis=(0, 3))
    predicted = law.predict_accuracy(parameters, outcomes)
    columns = {"difficulty": outcomes.difficulties, "error": np.abs(predicted - measured).mean(axis=1)}
    for name, accuracy in (("measured", measured), ("predicted", predicted)):
        best_indices = outcomes.find_best_step_indices(accuracy)
        columns |= {
            f"{name}_step": outcomes.step_sizes[best_indices],
            f"{name}_length": outcomes.lengths[np.arange(len(best_indices)), best_indices],
        }
    return pl.DataFrame(columns)


def compute_fitting_error(law: Law, models: Sequence[pl.DataFrame]) -> float:
    """Return the in-sample mean absolute error of `law`, fitted separately to each of `models`."""
    return float(np.mean([score_law(law, law.fit(rows), rows)["error"].to_numpy() for rows in models]))
