"""Grading against calling math-verify on each response, on generated responses that are all distinct.

`python -m cotlen.bench.grading FILE [RESPONSES]` writes the large file that the manual's timing uses.
"""

import json
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

from cotlen.bench.cases import BenchmarkConfig
from cotlen.bench.timing import BenchmarkResult, compare_rates, measure_seconds
from cotlen.errors import require
from cotlen.grading import grade_all

_WORDS = "so the sum of both terms gives a value that we then divide by it and check again with".split()  # noqa: SIM905
_FORMULAS = [
    r"\frac{%d\sqrt{%d}}{7}",
    r"%dx^2+%dx-1",
    r"\left(%d, \frac{%d}{3}\right)",
    r"%d+%d\pi",
    r"[%d, %d\sqrt{2})",
    r"\frac{x+%d}{x-%d}",
    r"%d\log_2 %d",
    r"%d-%di",
]


def _format_formula(index: int) -> str:
    """Return a distinct non-numeric answer for each `index`."""
    index, template_index = divmod(index, len(_FORMULAS))
    return _FORMULAS[template_index] % (index // 40 + 2, index % 40 + 2)


def _generate_responses(
    format_answer: Callable[[int], str], questions: range, samples: int
) -> Iterator[dict[str, object]]:
    """Yield responses of about 800 characters: 60% correct, and the rest with one of three wrong answers."""
    rng = random.Random(questions.start)
    lines = [" ".join(rng.choices(_WORDS, k=18)) + f" ${n} + {n % 7} = {n + n % 7}$." for n in range(2000)]
    for question in questions:
        for sample in range(samples):
            final_answer = format_answer(4 * question + (0 if rng.random() < 0.6 else rng.randint(1, 3)))
            reasoning = "\n".join(rng.choices(lines, k=rng.randint(3, 14)))
            response = (
                f"Attempt {question}.{sample}\n{reasoning}\nThe final answer is $\\boxed{{{final_answer}}}$."
            )
            yield {"question_id": question, "response": response, "gold": format_answer(4 * question)}


def _format_mixed_answer(index: int) -> str:
    """Like MATH500: about a quarter of the questions have a formula for an answer."""
    return _format_formula(index) if index // 4 % 4 == 0 else str(index)


def grade_with_math_verify(responses: list[str], golds: list[str]) -> list[bool]:
    from math_verify import parse, verify

    return [
        verify(parse(f"${gold}$"), parse(response)) for response, gold in zip(responses, golds, strict=True)
    ]


def _format_sparse_answer(index: int) -> str:
    """Every eighth question draws its answers from 5,000 formulas."""
    return (
        _format_formula((index // 32 * 4 + index % 4) % 5000) if index // 4 % 8 == 0 else str(index % 20_000)
    )


def _compare_graders(
    name: str, format_answer: Callable[[int], str], size: int, samples: int, first_question: int, repeats: int
) -> BenchmarkResult:
    # Every repeat has new questions, so that neither side is served from its caches.
    starts = [count(first_question, size // samples) for _ in range(2)]
    grades: list[list[bool]] = []

    def measure_rate(side: int, grade: Callable[[list[str], list[str]], list[bool]]) -> float:
        start = next(starts[side])
        rows = list(_generate_responses(format_answer, range(start, start + size // samples), samples))
        responses, golds = ([str(record[key]) for record in rows] for key in ("response", "gold"))
        return len(rows) / measure_seconds(lambda: grades.append(grade(responses, golds)))

    # Warm up both graders.
    grade_with_math_verify([rf"\boxed{{{_format_formula(i)}}}" for i in range(8)], ["1"] * 8)
    grade_all([rf"\boxed{{{_format_formula(i)}}}" for i in range(64)], ["1"] * 64)
    result = compare_rates(
        f"{name}, {size:,} responses",
        "math-verify on each response",
        lambda: measure_rate(0, grade_all),
        lambda: measure_rate(1, grade_with_math_verify),
        target=3,
        unit="responses",
        repeats=repeats,
    )
    require(
        grades[::2] == grades[1::2], f"{name}: the two graders disagree, so their speeds cannot be compared"
    )
    return result


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    size = 32 if config.quick else 160
    repeats = config.repeats
    results = [
        replace(
            _compare_graders(
                "grading, 8 a question", _format_mixed_answer, size * scale, 8, 100 * scale, repeats
            ),
            scale=scale,
        )
        for scale in config.scales
    ]
    return [
        *results,
        _compare_graders("grading, each a different formula", _format_formula, size // 2, 1, 3000, repeats),
    ]


def write_responses(path: str, response_count: int = 1_000_000) -> None:
    """Write `response_count` responses to the new file `path`, 25 per question."""
    with open(path, "x", encoding="utf-8") as file:
        file.writelines(
            json.dumps(record) + "\n"
            for record in _generate_responses(_format_sparse_answer, range(response_count // 25), 25)
        )


if __name__ == "__main__":
    write_responses(sys.argv[1], *map(int, sys.argv[2:]))
