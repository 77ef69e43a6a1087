"""The rejection rate of each test on simulated data with a known effect.

Run `python -m cotlen.stats.calibration [RUNS [SEED]]` for the table in the manual.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from cotlen.stats import paper, within_question
from cotlen.stats.bins import ALPHA, Array, BinnedCounts, Bins, is_significant
from cotlen.stats.estimates import format_interval

MIN_LENGTH = 3
MAX_LENGTH = 15


@dataclass(frozen=True)
class Scenario:
    effect: Callable[[Array], Array]  # a length's additive effect on accuracy
    confounded: bool = False  # hard questions get long responses; otherwise lengths are uniform on 3..15
    peak: int | None = None


def _build_peak_scenario(peak: int, power: int) -> Scenario:
    """Return a scenario whose accuracy at both ends of the length range is 10 points below that at `peak`."""

    def compute_effect(length: Array) -> Array:
        return (
            -0.1
            * (abs(length - peak) / np.where(length < peak, peak - MIN_LENGTH, MAX_LENGTH - peak)) ** power
        )

    return Scenario(compute_effect, peak=peak)


SCENARIOS = {
    "no effect": Scenario(lambda n: 0 * n, confounded=True),
    "rising": Scenario(lambda n: 0.1 * (n - MAX_LENGTH) / 12),
    "falling": Scenario(lambda n: 0.1 * (MIN_LENGTH - n) / 12),
    "rise then flat": Scenario(lambda n: 0.2 * (np.minimum(n, 7) - 7) / 4),
    "rise then flat, confounded": Scenario(lambda n: 0.2 * (np.minimum(n, 7) - 7) / 6, confounded=True),
    "round peak at 9": _build_peak_scenario(9, 2),
    "sharp peak at 9": _build_peak_scenario(9, 1),
    "round peak at 6": _build_peak_scenario(6, 2),
}


def _draw_samples(
    scenario: Scenario, rng: np.random.Generator, questions: int, samples: int
) -> tuple[Array, ...]:
    question = np.repeat(np.arange(questions), samples)
    difficulty = rng.standard_normal(questions)[question]
    if scenario.confounded:
        length = np.exp(2.1 + 0.35 * difficulty + 0.3 * rng.standard_normal(len(question))).round().clip(1)
    else:
        length = rng.integers(MIN_LENGTH, MAX_LENGTH + 1, len(question)).astype(float)
    probability = 0.2 + 0.75 * expit(-1.5 * difficulty) + scenario.effect(length)
    return question, length, (rng.random(len(question)) < probability).astype(float)


def simulate(scenario: str, seed: int = 0, questions: int = 200, samples: int = 30) -> pl.DataFrame:
    """Return a sample table drawn with `seed` from `scenario`, a key of `SCENARIOS`.

    It has `samples` rows for each of `questions`. Incorrect samples split evenly between two answers.
    """
    rng = np.random.default_rng(seed)
    question, length, correct = _draw_samples(SCENARIOS[scenario], rng, questions, samples)
    answer = np.where(correct, 0, rng.integers(1, 3, len(correct)))
    table = pl.DataFrame({"question": question, "length": length, "answer": answer, "correct": correct > 0})
    return table.with_columns(model=pl.lit(scenario), unit=pl.lit("steps"))


def _evaluate_run(
    scenario: Scenario, rng: np.random.Generator, questions: int, samples: int
) -> dict[str, Any]:
    question, length, correct = _draw_samples(scenario, rng, questions, samples)
    counts = BinnedCounts.from_samples(Bins.fit(length), question, length, correct)

    outcome: dict[str, Any] = {"inverted_u": is_significant(within_question.run_two_lines_test(counts, rng))}
    if scenario.peak is not None:
        low, high = np.array(within_question.estimate_best_length(counts, rng)["interval"]).tolist()
        return outcome | {"covers": low <= scenario.peak <= high, "width": high - low}
    if not scenario.effect(length).any():
        slope = within_question.fit_slope(question, length, correct)
        low, high = slope["interval"] if slope else (0, 0)
        outcome |= {
            "length_effect": within_question.compute_length_p_value(counts) < ALPHA,
            "slope": not low <= 0 <= high,
            "held_out_gap": is_significant(within_question.estimate_held_out_gap(counts, rng)),
            "by_difficulty": is_significant(
                within_question.estimate_difficulty_effect(counts, 1 - counts.accuracy, None)
            ),
            "paper_difficulty": is_significant(paper.regress_on_difficulty(question, length, correct)),
            "paper_gap": paper.estimate_pooled_accuracy(length, correct)["gap"],
        }
    return outcome


def calibrate(
    scenario: str, runs: int = 1000, seed: int = 0, questions: int = 200, samples: int = 30
) -> dict[str, float]:
    """Return each test's rejection rate at 5%, the coverage of N*, and the median `width` and `paper_gap`.

    They are over `runs` tables. The other arguments are those of `simulate`.
    """
    stream = list(SCENARIOS).index(scenario)
    generators = (np.random.default_rng([seed, stream, run]) for run in range(runs))
    outcomes = pl.DataFrame(
        [_evaluate_run(SCENARIOS[scenario], rng, questions, samples) for rng in generators]
    )
    return outcomes.select(pl.col(pl.Boolean).mean(), pl.col(pl.Float64).median()).row(0, named=True)


def print_rates(scenario: str, rates: Mapping[str, float], runs: int) -> None:
    """Print each of `rates` with its Wilson interval over `runs`."""
    from scipy.stats import binomtest

    for name, value in rates.items():
        if name in ("width", "paper_gap"):
            text = f"median {value:.3g}"
        else:
            low, high = binomtest(round(value * runs), runs).proportion_ci(method="wilson")
            text = format_interval(value, low, high, ".1%", "{value} ({low} to {high})")
        print(f"{scenario:32}{name:18}{text}")


def main(runs: int = 1000, seed: int = 0) -> None:
    for scenario in SCENARIOS:
        print_rates(scenario, calibrate(scenario, runs, seed), runs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
