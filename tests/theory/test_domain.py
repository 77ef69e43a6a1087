import re
from functools import partial

import numpy as np
import pytest

from cotlen import theory
from cotlen.errors import CotlenError

CURVES = [
    theory.accuracy,
    theory.compute_log_accuracy,
    theory.compute_random_error_bound,
    theory.compute_holder_bound,
]
OPTIMA = [theory.optimal_length, theory.best_step_size, theory.best_integer_length]


@pytest.mark.parametrize("function", OPTIMA + [partial(curve, 100) for curve in CURVES])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"M": 0}, "M > 0, got M=0"),
        ({"T": [8, -1]}, "T > 0, got T=-1"),
        ({"T": [8, 80, 90]}, "T < C, got T=80, C=80"),
        ({"C": np.inf}, "a finite C, got C=inf"),
        ({"M": [6, np.nan]}, "a finite M, got M=nan"),
        ({"M": None}, "a finite M"),
        ({"M": "6"}, "M must be a real number"),
        ({"T": 24 + 1j}, "T must be a real number"),
        ({"T": [[1, 2], [3]]}, "T must be a real number"),
        ({"M": [1, 2], "T": [1, 2, 3]}, "must broadcast"),
    ],
)
def test_a_setting_outside_the_domain_names_its_condition(function, change, message):
    with pytest.raises(CotlenError, match=re.escape(message)):
        function(**{"M": 6, "T": 24, "C": 80, **change})


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("N", [4, [8, 3], 1e-320])
def test_a_step_must_hold_fewer_than_m_operators(curve, N):
    with pytest.raises(CotlenError, match="N > T/M"):
        curve(N, M=6, T=24, C=80)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.optimal_length(M=1, T=1e-300, C=1e300), "T/C >="),
        (lambda: theory.optimal_length(M=1e-300, T=1e10, C=1e11), "fit in a double"),
        (lambda: theory.compute_chain_accuracy(2, T=4, sigma=0.1, E=1.5), "0 <= E <= 1"),
        (lambda: theory.compute_general_error_bound(M=6, T=4, sigma=0.87), "sigma < 1 - 1/e^2"),
        (
            lambda: theory.compute_general_error_bound(M=1e-4, T=4, sigma=0.5, law=theory.POWER),
            "fit in a double",
        ),
        (lambda: theory.compute_general_error_bound(M=6, T=4, sigma=0), "sigma > 0"),
        (lambda: theory.compute_random_error_bound(0.5, M=6, T=1, C=80), "N >= 1"),
        (lambda: theory.compute_random_error_bound(1e308, M=6, T=1, C=80), "fit in a double"),
        (lambda: theory.compute_beta_moment_bound(0.5, a=1, b=1), "n >= 1"),
        (lambda: theory.compute_policy_gradient([0.5, 2], [0.5, 0.5]), "0 <= rewards <= 1"),
        (lambda: theory.compute_policy_gradient([0.5, 1], [0.5, 0.6]), "policy to sum to 1"),
        (lambda: theory.solve_replicator(0.5, 1), "arms >= 1"),
        (lambda: theory.solve_replicator([0.5, 1], 1, start=[0, 1]), "start > 0"),
        (lambda: theory.integrate_gradient_flow([0.5, 1], [2, 1]), "increasing"),
        (lambda: theory.run_gradient_ascent([0.5, 1], step=0, updates=1), "step > 0"),
        (lambda: theory.run_gradient_ascent([0.5, 1], step=[1, 2], updates=1), "a scalar"),
        (lambda: theory.run_gradient_ascent([0.5, 1], step=1, updates=2.5), "an integer"),
    ],
)
def test_each_formula_names_its_own_condition(call, message):
    with pytest.raises(CotlenError, match=re.escape(message)):
        call()
