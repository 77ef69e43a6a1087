"""SymPy helpers for the derivation chapters: format an equation, prove it, and compare it with the package."""

import mpmath
import numpy as np
import sympy as sp
from numpy.typing import ArrayLike


def format_equation(*sides: sp.Expr | str) -> str:
    """Return Markdown that displays `sides` joined by equals signs. A side is an expression or LaTeX."""
    return "$$\n" + " = ".join(s if isinstance(s, str) else sp.latex(s) for s in sides) + "\n$$"


def assert_identical(left: sp.Expr, right: sp.Expr) -> None:
    """Fail unless sympy reduces the difference to zero, given the assumptions on its symbols."""
    difference = sp.simplify(sp.expand_log(sp.factor(left - right, deep=True)))
    if difference != 0:
        raise AssertionError(f"{left} and {right} differ by {difference}")


def assert_agrees(formula: sp.Expr, computed: ArrayLike, **points: ArrayLike) -> None:
    """Fail unless `formula`, evaluated with 60 digits, matches `computed` to a relative tolerance of 1e-9.

    `points` gives the values of the formula's symbols, by name.
    """
    symbols = {symbol.name: symbol for symbol in formula.free_symbols}
    function = sp.lambdify(list(symbols.values()), formula, "mpmath")
    evaluate = np.vectorize(lambda *point: complex(function(*(mpmath.mpf(float(x)) for x in point))))
    with mpmath.workdps(60):
        expected = evaluate(*(points[name] for name in symbols))
    np.testing.assert_allclose(np.asarray(computed), expected, rtol=1e-9, equal_nan=False)
