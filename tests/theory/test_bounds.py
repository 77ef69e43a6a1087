import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotlen import theory
from cotlen.theory import (
    EXPONENTIAL,
    LINEAR,
    POWER,
    compute_general_error_bound,
    compute_holder_bound,
    compute_random_error_bound,
)
from cotlen.theory.reference import search_optimal_length, simulate_random_errors

laws = st.sampled_from([POWER, EXPONENTIAL])


@pytest.mark.parametrize("sigma", [1e-300, 0.3, 0.8, 0.86466471676, 0.8646647167633873])
def test_general_bound_keeps_its_precision_up_to_the_largest_sigma(sigma):
    with mpmath.workdps(60):
        expected = 64 / (65 * (1 - mpmath.exp(-2) / (1 - mpmath.mpf(sigma))))
    assert compute_general_error_bound(M=65, T=64, sigma=sigma) == pytest.approx(float(expected), rel=1e-13)


@pytest.mark.parametrize("law", [LINEAR, POWER, EXPONENTIAL])
def test_general_bound_is_where_a_step_succeeds_once_in_e_squared(law):
    M = np.array([[1], [3]])
    T = np.array([10, 40, 70])
    sigma = 0.4
    bound = compute_general_error_bound(M=M, T=T, sigma=sigma, law=law)
    np.testing.assert_allclose((1 - sigma) * (1 - law.error(bound, M, T)), np.full((2, 3), math.exp(-2)))


@given(law=laws, M=st.floats(0.5, 8), T=st.floats(1, 100), exponent=st.floats(-4, -0.07))
def test_an_optimum_of_two_steps_or_more_is_above_the_general_bound(law, M, T, exponent):
    setting = {"M": M, "T": T, "sigma": 10**exponent}
    best = search_optimal_length(law, **setting)
    assert best < 2 or best > compute_general_error_bound(law=law, **setting)


def test_search_agrees_with_the_closed_form_and_stops_at_one_step():
    assert search_optimal_length(LINEAR, M=65, T=64, sigma=0.8) == pytest.approx(1.3134443729863297, rel=1e-6)
    assert search_optimal_length(LINEAR, M=100, T=2, sigma=2 / 80) == 1


@pytest.mark.parametrize(
    ("N", "M", "T", "C"), [(5, 6, 24, 80), (41, 1, 40, 80), (1, 2, 1, 2), (3, 0.1, 0.3, 9)]
)
def test_random_error_bound_is_the_formula_in_exact_fractions(N, M, T, C):
    m, t = Fraction(M), Fraction(T)
    exact = ((1 - t / (C + 2 * N - 1)) * (1 - t / (N * m + 2 * N - 1))) ** N
    assert compute_random_error_bound(N, M=M, T=T, C=C) == pytest.approx(float(exact), rel=1e-12, abs=0)


def test_random_error_bound_converges_while_the_tighter_one_vanishes():
    limit = math.exp(-24 / 2 - 24 / 8)
    np.testing.assert_allclose(compute_random_error_bound([1e15, 1e300], M=6, T=24, C=80), limit, rtol=1e-11)
    assert 0 < compute_holder_bound(1e6, M=6, T=24, C=80) < 1e-30 * limit


def test_moments_of_a_uniform_rate_are_reciprocals():
    np.testing.assert_allclose(
        theory.compute_beta_moment([0.5, 1, 2, 9], a=1, b=1), [2 / 3, 1 / 2, 1 / 3, 1 / 10]
    )
    assert theory.compute_beta_moment_bound(2, a=1, b=1) == pytest.approx(4 / 9)


@given(n=st.floats(1, 100), a=st.floats(0.01, 100), b=st.floats(0.01, 100))
def test_a_moment_lies_between_the_power_of_the_mean_and_its_bound(n, a, b):
    moment = theory.compute_beta_moment(n, a=a, b=b)
    assert (
        (b / (a + b)) ** n * (1 - 1e-10)
        <= moment
        <= theory.compute_beta_moment_bound(n, a=a, b=b) * (1 + 1e-10)
    )


def test_dependence_raises_the_expected_accuracy_but_not_past_the_bounds():
    setting = {"M": 4, "T": 3, "C": 20}
    rng = np.random.default_rng(0)
    independent, shared, together = (
        simulate_random_errors(6, coupling=coupling, chain_count=20_000, rng=rng, **setting).mean()
        for coupling in ("independent", "shared", "together")
    )
    assert independent == pytest.approx((17 / 20 * 21 / 24) ** 6, rel=0.01)
    assert independent < shared < together < compute_random_error_bound(6, **setting)
    assert together == pytest.approx(
        compute_holder_bound(6, **setting), rel=0.02
    )  # Hölder is nearly tight here
