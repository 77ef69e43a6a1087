"""LeetCodeDataset's tests, split into calls that run in the sandbox and expected values that never enter it."""

import ast
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cotlen.errors import CotlenError, require
from cotlen.rl import sandbox

_CODE_BLOCK = re.compile(r"```(?:python3?|py)?[ \t]*\r?\n(.*?)```", re.DOTALL | re.IGNORECASE)
_CONSTRUCTOR_BY_COMPARATOR = {"is_same_list": "list_node", "is_same_tree": "tree_node"}


@dataclass(frozen=True)
class Problem:
    prelude: str  # the dataset's imports and helpers
    calls: list[str]
    expected: list[Any]

    @staticmethod
    def from_row(row: Mapping[str, Any]) -> "Problem":
        """Build a problem from a dataset row. Its tests are parsed, never executed."""
        try:
            (check,) = ast.parse(row["test"]).body
            assert isinstance(check, ast.FunctionDef)
            calls, expected = zip(
                *(_parse_assertion(line, row["entry_point"]) for line in check.body), strict=True
            )
        except (SyntaxError, ValueError, TypeError, AssertionError) as error:
            raise CotlenError(
                f"the tests are not plain comparisons of a call with a value ({error})"
            ) from None
        return Problem(row["prompt"], list(calls), list(expected))


class _InfinityTransformer(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(math.inf) if node.id == "inf" else node


def _parse_assertion(line: ast.stmt, entry_point: str) -> tuple[str, Any]:
    match line:
        case ast.Assert(ast.Compare(call, [ast.Eq()], [value])):
            expected = ast.literal_eval(_InfinityTransformer().visit(value))
        case ast.Assert(ast.Call(ast.Name(comparator), [call, ast.Call(ast.Name(constructor), [value])])) if (
            _CONSTRUCTOR_BY_COMPARATOR.get(comparator) == constructor
        ):
            expected = ast.literal_eval(value)
            while expected and expected[-1] is None:
                expected.pop()
            expected = expected or None
        case _:
            raise ValueError(f"line {line.lineno}")
    source = ast.unparse(call)
    require(source.startswith("candidate("), f"line {line.lineno}")
    return entry_point + source.removeprefix("candidate"), json.loads(json.dumps(expected))


def extract_program(response: str) -> str | None:
    """Return the last code block after the thinking section, or None."""
    return (_CODE_BLOCK.findall(response.rpartition("</think>")[2]) or [None])[-1]


def passes_tests(program: str, problem: Problem, limits: sandbox.Limits | None = None) -> bool:
    return sandbox.run_program(problem.prelude, program, problem.calls, limits) == problem.expected
