"""The penalized optimum against a search of Equation 2."""

import numpy as np
import pytest

from cotlen import theory
from cotlen.errors import CotlenError


@pytest.mark.parametrize("penalty", ["linear", "correct-only"])
def test_no_length_on_a_fine_grid_earns_more_than_the_optimum(penalty):
    rng = np.random.default_rng(0)
    interior_count = 0
    for _ in range(100):
        M, T, C, cost = np.exp(rng.uniform(np.log([2, 2, 100, 1e-5]), np.log([30, 40, 1e5, 0.1])))
        shortest = max(1, T / M)
        lengths = shortest + np.geomspace(1e-9, 3 * theory.optimal_length(M=M, T=T, C=C), 20_000)
        best = theory.compute_penalized_length(M=M, T=T, C=C, cost=cost, penalty=penalty)
        lengths = np.append(lengths, max(best, lengths[0]))
        accuracies = theory.accuracy(lengths, M=M, T=T, C=C)
        rewards = accuracies - cost * lengths * (accuracies if penalty == "correct-only" else 1)
        assert rewards[-1] >= rewards.max() - 1e-9 * abs(rewards).max(), (M, T, C, cost)
        interior_count += best > shortest
    assert 30 < interior_count < 100


@pytest.mark.parametrize("penalty", ["linear", "correct-only"])
def test_without_a_cost_the_optimum_is_that_of_theorem_4_2(penalty):
    settings = {"M": 6, "T": [12, 24, 72], "C": [[800], [1e5]]}
    actual = theory.compute_penalized_length(cost=0, penalty=penalty, **settings)
    assert actual == pytest.approx(theory.optimal_length(**settings))


def test_a_linear_penalty_abandons_hard_questions_first_and_a_penalty_on_right_answers_does_not():
    settings = {"M": 6, "T": np.array([6, 24]), "C": 2000, "cost": 0.005}
    easy, hard = theory.compute_penalized_length(**settings)
    assert easy > 3 and hard == 24 / 6
    assert (theory.compute_penalized_length(penalty="correct-only", **settings) > settings["T"] / 3).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": -1}, "cost >= 0"),
        ({"T": 80}, "T < C"),
        ({"T": 79}, "accuracy"),
        ({"penalty": "x"}, "linear"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(CotlenError, match=message):
        theory.compute_penalized_length(**{"M": 6, "T": 24, "C": 80, "cost": 0.1} | arguments)
