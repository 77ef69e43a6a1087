import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotlen.theory import best_integer_length, best_step_size, optimal_length
from cotlen.theory.reference import compute_precise_length, compute_precise_log_accuracy

REFERENCE_VALUES = json.loads(Path(__file__).with_name("theory-values.json").read_text())


def find_best_length(lengths, **setting):
    return max(lengths, key=lambda N: compute_precise_log_accuracy(N, **setting))


@pytest.mark.parametrize("row", REFERENCE_VALUES, ids=lambda row: "{M:g}-{T:g}-{C:g}".format(**row))
def test_optimum_matches_values_from_60_digit_arithmetic(row):
    setting = {name: row[name] for name in "MTC"}
    assert optimal_length(**setting) == pytest.approx(row["N_star"], rel=1e-13, abs=0)
    assert best_step_size(**setting) == pytest.approx(row["t_star"], rel=1e-13, abs=0)
    assert best_integer_length(**setting) == row["best_integer_N"]


def test_optimum_keeps_its_precision_from_the_smallest_ratio_to_the_largest():
    ratios = [
        *np.geomspace(1e-300, 1e-20, 8),
        *np.geomspace(1e-18, 0.5, 90),
        *(1 - np.geomspace(3e-16, 0.5, 40)),
    ]
    T = [*(80 * np.array(ratios)), math.nextafter(80, 0)]
    expected = [compute_precise_length(M=6, T=float(t), C=80) for t in T]
    np.testing.assert_allclose(optimal_length(M=6, T=T, C=80), expected, rtol=1e-14)


def test_best_integer_length_matches_brute_force():
    M, T, C = np.meshgrid([1, 2, 3, 7, 12, 100], np.arange(1, 80), [80, 217], indexing="ij")
    N = np.arange(1, 400)[:, None, None, None]
    with np.errstate(divide="ignore"):
        log_accuracies = N * np.log((1 - T / C) * np.maximum(1 - T / (N * M), 0))
    np.testing.assert_array_equal(best_integer_length(M=M, T=T, C=C), log_accuracies.argmax(axis=0) + 1)


def test_best_integer_length_beats_its_neighbours_at_extreme_settings():
    rng = np.random.default_rng(0)
    M, T = 10 ** rng.uniform(-2, 3, (2, 300))
    C = T * (1 + 10 ** rng.uniform(-15, 15, 300))
    for best, m, t, c in zip(
        *(x.tolist() for x in (best_integer_length(M=M, T=T, C=C), M, T, C)), strict=True
    ):
        assert best == find_best_length(range(max(best - 1, 1), best + 2), M=m, T=t, C=c)


def test_best_integer_length_is_not_always_the_nearest():
    assert round(optimal_length(M=2, T=30, C=80)) == 26
    assert best_integer_length(M=2, T=30, C=80) == 27


@pytest.mark.parametrize(
    ("n", "min_length"), [(1, "1/2"), (1, "3/4"), (2, "1"), (2, "3/2"), (3, "2"), (5, "1")]
)
def test_a_tie_goes_to_the_shorter_chain_and_a_small_perturbation_breaks_it(n, min_length):
    r = Fraction(min_length)
    sigma = 1 - (1 - r / n) ** n / (1 - r / (n + 1)) ** (n + 1)  # the sigma at which A(n) = A(n + 1)
    T, C = sigma.numerator * r.numerator, sigma.denominator * r.numerator
    M = sigma.numerator * r.denominator
    assert best_integer_length(M=M, T=T, C=[C * (1 - 1e-12), C, C * (1 + 1e-12)]).tolist() == [n, n, n + 1]


@pytest.mark.parametrize(
    ("M", "T"), [(0.1, 0.3), (1, 3), (1, math.nextafter(3, 0)), (1, math.nextafter(1, 0))]
)
def test_a_length_that_is_barely_feasible_is_not_chosen(M, T):
    setting = {"M": M, "T": T, "C": T * 1.001}
    assert best_integer_length(**setting) == find_best_length(range(1, 8), **setting) == round(T / M) + 1


def test_a_length_past_64_bits_is_still_an_integer():
    scalar_result = best_integer_length(M=1, T=2, C=1e60)
    array_result = best_integer_length(M=1, T=2, C=[80, 1e60])
    assert type(scalar_result) is int
    assert array_result.tolist() == [10, scalar_result]
    assert scalar_result == pytest.approx(1e30, rel=1e-12)  # N* tends to sqrt(T C / 2) / M


def test_numbers_give_python_numbers_and_arrays_broadcast():
    assert type(optimal_length(M=np.float32(6), T=24, C=Fraction(80))) is float
    assert type(best_step_size(M=6, T=24, C=10**30)) is float
    assert type(best_integer_length(M=6, T=24, C=80)) is int
    grid = best_integer_length(M=[[2], [6]], T=[8, 24, 56], C=80)
    assert grid.dtype == np.int64
    assert grid.tolist() == [[12, 23, 39], [4, 8, 13]]
    assert best_integer_length(M=6, T=[], C=80).shape == (0,)


@given(
    M=st.floats(0.01, 1e3), T=st.floats(0.01, 1e3), ratio=st.floats(1e-9, 0.999), scale=st.floats(1e-3, 1e3)
)
def test_optimum_depends_on_ratios_only_and_steps_stay_inside_the_boundary(M, T, ratio, scale):
    length = optimal_length(M=M, T=T, C=T / ratio)
    assert optimal_length(M=scale * M, T=scale * T, C=scale * T / ratio) == pytest.approx(length, rel=1e-11)
    assert 0 < best_step_size(M=M, T=T, C=T / ratio) < M
    assert abs(best_integer_length(M=M, T=T, C=T / ratio) - length) < 1
