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
from functools import lru_cache
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify

_Form = tuple[str, list[str] | None, bool]

_PRECISION_DIGITS = 60  # computed; two thirds of them are compared
_MEMORY_LIMIT_BYTES = 2 << 30
_FACTOR = r"(?:[a-df-z](?:\^\d|\^\{\d+\})?|\\pi|\\sqrt\{\d+\})"
_TERM = re.compile(rf"([-+]|^)(?=[\w\\])(\d*)({_FACTOR}*)")


@lru_cache(maxsize=4096)
def _parse_latex(text: str) -> list[Any]:
    # The LaTeX grammar alone: math-verify's reader of plain expressions ends in `eval`.
    return parse(rf"\boxed{{{text}}}", [LatexExtractionConfig()], parsing_timeout=None)


def _parse_expression(text: str) -> Any:
    """Parse `text`. Parsing is slow, so a polynomial is assembled from cached monomials."""
    terms = list(_TERM.finditer(text))
    if "".join(term[0] for term in terms) != text:
        return next(iter(_parse_latex(text)), None)
    return sympy.Add(
        *(int(term[1] + (term[2] or "1")) * (_parse_latex(term[3])[0] if term[3] else 1) for term in terms)
    )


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
    """The value with each unknown at two fixed points, the second of them negative."""
    expression = _make_exact(expression)
    if expression.is_Rational or expression in (sympy.oo, -sympy.oo):
        return [expression]
    points = (
        {x: sign * _get_evaluation_point(f"{sign}{x.name}") for x in expression.free_symbols}
        for sign in ((1, -1) if expression.free_symbols else (1,))
    )
    return [expression.evalf(_PRECISION_DIGITS, subs=point) for point in points]


@lru_cache(maxsize=256)
def _get_evaluation_point(name: str) -> Any:
    return sympy.Float(1 + zlib.crc32(name.encode()) / 2**31, 2 * _PRECISION_DIGITS) ** 0.5


def _format_value(value: Any) -> str:
    if value.is_Rational or value.is_infinite:
        return str(value)
    real, imaginary = map(_format_real, value.as_real_imag())
    return real if imaginary == "0" else f"{real}+{imaginary}i"


def _compute_scalar_key(expression: Any) -> str:
    return ";".join(dict.fromkeys(map(_format_value, _evaluate(expression))))


def _is_scalar(parsed: Any) -> bool:
    return isinstance(parsed, sympy.Expr) and not parsed.is_Matrix


def compute_form(text: str) -> _Form:
    """The key, values and `is_equation` of `cotlen.grading.forms.Form`."""
    return _compute_parsed_form(_parse_expression(text))


def _compute_parsed_form(parsed: Any) -> _Form:
    if parsed is None or isinstance(parsed, str):  # math-verify could not read it, and would compare text
        return "", [], False
    if _is_scalar(parsed):
        key = _compute_scalar_key(parsed)
        return key, [key], False
    if isinstance(parsed, sympy.Rel) and all(map(_is_scalar, parsed.args)):
        return _compute_relation_form(parsed.reversed if parsed.rel_op in (">", ">=") else parsed)
    if isinstance(parsed, sympy.Interval):
        endpoints = [_compute_scalar_key(parsed.start), _compute_scalar_key(parsed.end)]
        return (
            "[("[bool(parsed.left_open)] + ",".join(endpoints) + "])"[bool(parsed.right_open)],
            endpoints,
            False,
        )
    if not isinstance(parsed, sympy.FiniteSet | sympy.Union | sympy.And | sympy.Or | sympy.Tuple | sympy.Eq):
        return sympy.sstr(parsed), None, False
    parts = sympy.Union(*parsed.args) if isinstance(parsed, sympy.Union) else parsed  # overlaps merge
    if isinstance(parts, sympy.Interval):
        return _compute_parsed_form(parts)
    keys, values, is_equation = zip(*map(_compute_parsed_form, parts.args), strict=True)
    if isinstance(parts, sympy.FiniteSet):
        key = keys[0] if len(keys) == 1 else "{" + ",".join(sorted(keys)) + "}"
    elif isinstance(parts, sympy.Tuple):
        key = "(" + ",".join(keys) + ")"
    else:
        key = f"{type(parts).__name__}({','.join(sorted(keys))})"
    merged = None if None in values else [value for part_values in values for value in part_values]
    return key, merged, any(is_equation) or isinstance(parts, sympy.Eq)


def _compute_relation_form(relation: Any) -> _Form:
    """Return a form whose key is invariant to moving terms and to scaling both sides."""
    first, *second = _evaluate(relation.lhs - relation.rhs)
    sides = [_compute_scalar_key(side) for side in relation.args]
    if not second or not second[0]:
        return f"({sides[0]}{relation.rel_op}{sides[1]})", sides, True
    is_ordering = relation.rel_op in ("<", "<=")
    sign = sympy.sign(sympy.re(first)) if is_ordering else ""
    key = f"{sign}:{_format_value((first / second[0]).evalf(_PRECISION_DIGITS))}{relation.rel_op}0"
    if relation.rel_op == "==":  # it may stand for one of its sides
        return key, [*sides, key], True
    bounds = [side for side, expression in zip(sides, relation.args, strict=True) if not expression.is_Symbol]
    plain_bound = len(bounds) == len(relation.free_symbols) == 1 and ";" not in bounds[0]
    return key, bounds if plain_bound else None, False


def normalize(text: str) -> str | None:
    """Return the LaTeX of SymPy's normal form of `text`, or None if `text` does not parse."""
    parsed = _parse_expression(text)
    if parsed is None or isinstance(parsed, str):
        return None
    return str(sympy.latex(_simplify(parsed), ln_notation=True))


def _simplify(parsed: Any) -> Any:
    if _is_scalar(parsed):
        return sympy.cancel(sympy.expand(sympy.radsimp(sympy.simplify(_make_exact(parsed)))))
    if isinstance(parsed, sympy.Eq) and all(map(_is_scalar, parsed.args)):
        difference = _simplify(parsed.lhs - parsed.rhs)
        coefficient = difference.as_ordered_terms()[0].as_coeff_Mul()[0]
        return sympy.Eq(sympy.expand(difference / coefficient), 0, evaluate=False)
    if isinstance(parsed, sympy.Interval):
        return sympy.Interval(
            _simplify(parsed.start), _simplify(parsed.end), parsed.left_open, parsed.right_open
        )
    for container in (sympy.Union, sympy.FiniteSet):
        if isinstance(parsed, container):
            return container(*map(_simplify, parsed.args))
    return parsed.canonical if isinstance(parsed, sympy.Rel) else parsed


def verify_equal(gold: str, answer: str) -> bool:
    return verify(
        _parse_latex(gold), _parse_latex(answer), allow_set_relation_comp=True, timeout_seconds=None
    )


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
        operation, *arguments = json.loads(line)
        # This watchdog is a C thread, so it also ends a computation that never releases the GIL.
        faulthandler.dump_traceback_later(timeout_seconds, exit=True)
        try:
            result = {"form": compute_form, "normalize": normalize, "same": verify_equal}[operation](
                *arguments
            )  # type: ignore[operator]
        except Exception:  # invalid LaTeX raises many exception types
            result = None
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
