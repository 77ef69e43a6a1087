"""The reward function that verl loads. It is 1 for a correct final answer, and otherwise 0."""

import json
import os
import re
from threading import BoundedSemaphore
from typing import Any

from cotlen.rl.sandbox.reward import Problem, extract_program, passes_tests

_SANDBOX_SEMAPHORE = BoundedSemaphore(max(1, (os.cpu_count() or 1) // 8))  # verl starts eight reward workers


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: Any = None, **_: Any
) -> float:
    if data_source == "leetcode":
        program = extract_program(solution_str)
        with _SANDBOX_SEMAPHORE:
            return float(program is not None and passes_tests(program, Problem(**json.loads(ground_truth))))
    # verl drops the end token, so truncation is detected by length. "room" stores max_new_tokens.
    tokens = re.findall(
        r"<\w+>|\d+|.", solution_str if extra_info["spaces"] else solution_str.replace(" ", "\n")
    )
    return float(tokens[-1:] == [ground_truth] and len(tokens) < extra_info["room"])
