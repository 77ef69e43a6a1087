"""math-verify in a process of its own: it reads JSON requests and writes JSON results, one per line.

`cotlen.grading.checker` runs this file as a script. It imports nothing of cotlen.
"""

import faulthandler
import json
import logging
import re
import sys
import zlib
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import sympy
from latex2sympy2_extended import NormalizationConfig
from math_verify import LatexExtractionConfig, parse

_PRECISION_DIGITS = 60  # computed; two thirds of them are compared
_MEMORY_LIMIT_BYTES = 2 << 30
# The LaTeX grammar alone: math-verify's reader of plain expressions ends in `eval`.
# Its removal of units is off, because it would also remove the variables h, m and s.
_CONFIG = LatexExtractionConfig(normalization_config=NormalizationConfig(malformed_operators=True, nits=True))
_format_latex = partial(sympy.latex, ln_notation=True)
_FACTOR = r"(?:[a-df-z](?:\^\d|\^\{\d+\})?|\\pi|\\sqrt\{\d+\})"
_INEQUALITY = re.compile(r"[<>]|\\[lgn]e(?![a-zA-Z])")
_TERM = re.compile(rf"([-+]|^)(?=[\w\\])(\d*)({_FACTOR}*)")


@lru_cache(maxsize=4096)
def _parse_latex(text: str) -> Any:
    """Return the SymPy object for `text`. Raises an exception if it does not parse."""
    return parse(rf"\boxed{{{text}}}", [_CONFIG], "no_fallback", "first_match", parsing_timeout=None)[0]


def _parse_expression(text: str) -> Any:
    """Parse `text`. Parsing is slow, so a polynomial is assembled from cached monomials."""
    terms = list(_TERM.finditer(text))
    if "".join(term[0] for term in terms) != text:
        return _solve_conditions(text) if _INEQUALITY.search(text) else _evaluate_sets(_parse_latex(text))
    return sympy.Add(
        *(int(term[1] + (term[2] or "1")) * (_parse_latex(term[3]) if term[3] else 1) for term in terms)
    )


def _solve_conditions(text: str) -> Any:
    """Return the set of reals for "x < 1 or x > 2", or the relations if they are not solved for one unknown."""
    cases = [_parse_latex(case.replace(" and ", ",")) for case in text.split(" or ")]
    lists = sympy.FiniteSet | sympy.And  # the parser reads a comma list as a set
    condition = sympy.Or(*(sympy.And(*case.args) if isinstance(case, lists) else case for case in cases))
    calls = condition.atoms(sympy.core.function.AppliedUndef)  # "0 < f(x) < 1" states a range
    condition = condition.xreplace({call: sympy.Symbol(str(call)) for call in calls})
    sides = [side for relation in condition.atoms(sympy.Rel) for side in relation.args]
    is_solved = len(condition.free_symbols) == 1 and all(side.is_Symbol or side.is_number for side in sides)
    return condition.as_set() if is_solved else condition


def _evaluate_sets(parsed: Any) -> Any:
    """Apply the set operations that the parser leaves unevaluated."""
    if isinstance(parsed, sympy.Union | sympy.Intersection | sympy.Complement):
        return parsed.func(*map(_evaluate_sets, parsed.args))
    return sympy.FiniteSet(*parsed.args) if isinstance(parsed, sympy.FiniteSet) else parsed


def _format_real(value: Any) -> str:
    if value == 0 or value._prec == 1:  # no digit is significant after a complete cancellation
        return "0"
    exact = Fraction(str(value))
    simple = exact.limit_denominator(10**9)
    is_close = abs(exact - simple) <= abs(exact) / 10 ** (_PRECISION_DIGITS - 10)
    return str(simple) if is_close else str(sympy.Float(value, _PRECISION_DIGITS * 2 // 3))


def _make_exact(expression: Any) -> Any:
    """Replace decimals with rationals, and the symbol i with the imaginary unit."""
    decimals = {x: sympy.Rational(str(x)) for x in expression.atoms(sympy.Float)}
    unit = {x: sympy.I for x in expression.free_symbols if x.name == "i"}
    return expression.xreplace(decimals | unit).doit()


def _evaluate(expression: Any) -> list[Any]:
    """The value with each unknown at two fixed points, the second negative, or at 48 integers."""
    expression = _make_exact(expression)
    if expression.is_Rational or expression in (sympy.oo, -sympy.oo):
        return [expression]
    unknowns = expression.free_symbols
    if unknowns and expression.has(sympy.floor, sympy.ceiling, sympy.Mod):
        # Two small points cannot tell step functions apart, and their unknowns are integers.
        points = [{x: 60 + zlib.crc32(f"{i}{x.name}".encode()) % 240 for x in unknowns} for i in range(48)]
        return [expression.subs(point).evalf(_PRECISION_DIGITS) for point in points]
    signs = (1, -1) if unknowns else (1,)
    points = [{x: sign * _get_evaluation_point(f"{sign}{x.name}") for x in unknowns} for sign in signs]
    return [expression.evalf(_PRECISION_DIGITS, subs=point) for point in points]


@lru_cache(maxsize=256)
def _get_evaluation_point(name: str) -> Any:
    return sympy.Float(1 + zlib.crc32(name.encode()) / 2**31, 2 * _PRECISION_DIGITS) ** 0.5


def _format_value(value: Any) -> str:
    if value.is_Rational or value.is_infinite:
        return str(value)
    real, imaginary = map(_format_real, value.as_real_imag())
    return real if imaginary == "0" else f"{real}+{imaginary}i"


def _is_scalar(parsed: Any) -> bool:
    return isinstance(parsed, sympy.Expr) and not parsed.is_Matrix


def _compute_key(parsed: Any) -> str:
    if _is_scalar(parsed):
        values = list(map(_format_value, _evaluate(parsed)))
        return ";".join(values) if len(set(values)) > 1 else values[0]
    if isinstance(parsed, sympy.Rel) and all(map(_is_scalar, parsed.args)):
        return _compute_relation_key(parsed.reversed if parsed.rel_op in (">", ">=") else parsed)
    if isinstance(parsed, sympy.Interval):
        endpoints = ", ".join(map(_compute_key, (parsed.start, parsed.end)))
        return "[("[bool(parsed.left_open)] + endpoints + "])"[bool(parsed.right_open)]
    if isinstance(parsed, sympy.FiniteSet | sympy.Union | sympy.And | sympy.Or):
        return f"{type(parsed).__name__}{sorted(map(_compute_key, parsed.args))}"
    return str(sympy.sstr(parsed))


def _compute_relation_key(relation: Any) -> str:
    """Return a key that is invariant to moving terms and to scaling both sides."""
    first, *second = _evaluate(relation.lhs - relation.rhs)
    if not second or not second[0]:
        return str(relation.rel_op.join(map(_compute_key, relation.args)))
    sign = sympy.sign(sympy.re(first)) if relation.rel_op in ("<", "<=") else ""
    return f"{sign}:{_format_value((first / second[0]).evalf(_PRECISION_DIGITS))}{relation.rel_op}0"


def _simplify(parsed: Any) -> Any:
    """Return SymPy's normal form of `parsed`."""
    if _is_scalar(parsed):
        return sympy.cancel(sympy.expand(sympy.radsimp(sympy.simplify(_make_exact(parsed)))))
    if isinstance(parsed, sympy.Eq) and all(map(_is_scalar, parsed.args)):
        difference = _simplify(parsed.lhs - parsed.rhs)
        coefficient = difference.as_ordered_terms()[0].as_coeff_Mul()[0]
        return sympy.Eq(sympy.expand(difference / coefficient), 0, evaluate=False)
    if isinstance(parsed, sympy.Interval | sympy.Union | sympy.FiniteSet):
        return parsed.func(*map(_simplify, parsed.args))
    return parsed.canonical if isinstance(parsed, sympy.Rel) else parsed


def _enable_two_stage_parsing() -> None:
    """Try ANTLR's SLL mode before LL. It gives the same tree or fails, at a tenth of the cost."""
    from antlr4 import PredictionMode
    from latex2sympy2_extended.antlr_parser import PSParser

    parse_formula = PSParser.math

    def parse_in_two_stages(parser: Any) -> Any:
        with suppress(Exception):
            parser._interp.predictionMode = PredictionMode.SLL
            return parse_formula(parser)
        parser.reset()
        parser._interp.predictionMode = PredictionMode.LL
        return parse_formula(parser)

    PSParser.math = parse_in_two_stages


def main(timeout_seconds: float) -> None:
    logging.disable()
    with suppress(ImportError, ValueError, OSError):  # not every system can cap memory
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_LIMIT_BYTES, _MEMORY_LIMIT_BYTES))
    _enable_two_stage_parsing()
    _parse_latex("x")
    print("ready", flush=True)
    for line in sys.stdin:
        operation, text = json.loads(line)
        # This watchdog is a C thread, so it also ends a computation that never releases the GIL.
        faulthandler.dump_traceback_later(timeout_seconds, exit=True)
        try:
            parsed = _parse_expression(text)
            result = _compute_key(parsed) if operation == "key" else _format_latex(_simplify(parsed))
        except Exception:  # invalid LaTeX raises many exception types
            result = None
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
