import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotlen.theory import accuracy, compute_chain_accuracy, compute_log_accuracy, optimal_length
from cotlen.theory.reference import compute_precise_log_accuracy


def test_accuracy_counts_every_token_and_every_answer():
    # Two steps of one operator: six tokens at 9/10 and two answers at 3/4.
    assert accuracy(2, M=4, T=2, C=20) == pytest.approx(0.9**6 * 0.75**2, rel=1e-14)
    assert compute_chain_accuracy(2, T=2, sigma=0.1, E=0.25) == pytest.approx(0.9**6 * 0.75**2, rel=1e-14)
    assert type(accuracy(2, M=4, T=2, C=20)) is float


def test_certain_errors_give_zero_and_no_errors_give_one():
    assert compute_chain_accuracy(3, T=6, sigma=[0, 1, 0], E=[0, 0, 1]).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("N", "M", "T", "C"),
    [
        (3, 0.1, 0.3, 80),  # NM exceeds T by less than the rounding of the product
        (math.nextafter(4, 5), 6, 24, 80),
        (24 / 7 * (1 + 1e-12), 7, 24, 80),
        (1e15, 6, 24, 1e17),
        (1e300, 1e20, 24, 1e301),  # NM is past the largest double
        (2, 1, 1, math.nextafter(1, 2)),
        (1e-3, 1e6, 1e-9, 80),
    ],
)
def test_accuracy_keeps_its_precision_at_the_edges(N, M, T, C):
    expected = math.exp(compute_precise_log_accuracy(N, M=M, T=T, C=C))
    assert expected > 0
    assert accuracy(N, M=M, T=T, C=C) == pytest.approx(expected, rel=1e-12, abs=0)


def test_logarithm_is_finite_where_accuracy_underflows():
    assert accuracy(1e6, M=6, T=24, C=80) == 0
    assert compute_log_accuracy(1e6, M=6, T=24, C=80) == pytest.approx(
        float(compute_precise_log_accuracy(1e6, M=6, T=24, C=80))
    )


@given(M=st.floats(0.1, 100), T=st.floats(0.1, 100), ratio=st.floats(1e-4, 0.99))
def test_accuracy_rises_to_the_optimum_and_falls_after_it(M, T, ratio):
    setting = {"M": M, "T": T, "C": T / ratio}
    optimum = optimal_length(**setting)
    rise = compute_log_accuracy(np.linspace(T / M, optimum, 12)[1:], **setting)
    fall = compute_log_accuracy(np.linspace(optimum, 5 * optimum, 12), **setting)
    assert (np.diff(rise) > 0).all()
    assert (np.diff(fall) < 0).all()
