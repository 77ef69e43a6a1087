import pytest

sp = pytest.importorskip("sympy")

from cotlen.theory.symbolic import assert_agrees, assert_identical, format_equation  # noqa: E402

x = sp.Symbol("x", positive=True)


def test_only_a_true_identity_passes():
    assert_identical(sp.log(1 - 1 / (1 + x)), sp.log(x) - sp.log(1 + x))
    with pytest.raises(AssertionError, match="differ by"):
        assert_identical(sp.log(1 + x), x)


def test_a_formula_is_evaluated_with_more_digits_than_a_double_has():
    assert_agrees(sp.log(1 + x), [1e-30, 0.6931471805599453], x=[1e-30, 1])


@pytest.mark.parametrize("computed", [2.00000001, float("nan")])
def test_a_wrong_value_does_not_agree(computed):
    with pytest.raises(AssertionError):
        assert_agrees(sp.sqrt(x), computed, x=4)


def test_an_equation_mixes_latex_and_expressions():
    assert format_equation("f(x)", x**2) == "$$\nf(x) = x^{2}\n$$"
