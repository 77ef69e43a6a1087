"""The roles that a field can have, such as the response or the gold answer, and their default names."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from typing import Any

from cotlen.errors import CotlenError


@dataclass(frozen=True)
class Fields:
    """Field names given by the user. A dot reaches into a nested record, as in `doc.level`.

    "none" says that no field has the role.
    """

    question: str | None = None
    response: str | None = None
    gold: str | None = None
    correct: str | None = None
    answer: str | None = None
    model: str | None = None
    dataset: str | None = None
    length: str | None = None
    reasoning: str | None = None
    difficulty: str | None = None
    budget: str | None = None
    tokens: str | None = None
    truncated: str | None = None
    sample: str | None = None
    setting: str | None = None  # comma-separated; "file" is the file's name
    records: str | None = None
    gold_file: str | PathLike[str] | None = None  # a path; `gold` then names a field of that file

    def get_names(self) -> dict[str, str]:
        """Return the field name given for each flag."""
        return {flag: name for flag, name in vars(self).items() if name and flag != "gold_file"}


class FieldError(CotlenError):
    """A role has no field, or several. `suggested` holds the only flags that could resolve it."""

    def __init__(self, message: str, suggested: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.suggested = suggested or {}

    def __str__(self) -> str:
        """The message, with `suggested` as the keyword arguments of the Python interface."""
        arguments = ", ".join(f"{flag}={value!r}" for flag, value in self.suggested.items())
        return f"{self.args[0]}. Try adding: {arguments}" if arguments else str(self.args[0])


# Default field names of each role, in groups of decreasing priority. Names within a group have equal priority.
DEFAULT_FIELD_NAMES: dict[str, tuple[str, ...]] = {
    "id": ("question_id problem_id qid doc_id item_id prompt_id query_id question_idx problem_idx",),
    "row_id": ("id", "idx", "index", "task_id", "unique_id", "custom_id"),
    "text": ("question problem question_text", "prompt input query"),
    "response": (
        "response responses completion completions output outputs generation generations reply replies "
        "model_output model_response generated_text samples",
        "text content message messages cot chain_of_thought",
    ),
    "reasoning": ("reasoning_content reasoning thinking",),
    "gold": (
        "gold gold_answer gold_label ground_truth gt gts target reference reference_answer correct_answer "
        "expected expected_answer true_answer answer_key",
        "reward_model.ground_truth golden_answer ground_truth_answer gt_answer target_answer",
    ),
    "answer": ("answer",),  # the gold answer or the model's: `MappingResolver` decides
    "predicted": ("pred prediction predicted predicted_answer model_answer extracted_answer",),
    "correct": ("correct is_correct correctness", "acc exact_match passed"),
    "score": (
        "score scores",
        "reward rewards",
        "symbolic_correct source_correct",
    ),  # a grade only where every value is true or false
    "model": ("model model_name model_id generator",),
    "dataset": ("dataset dataset_name", "benchmark data_source", "task task_name"),
    "length": (
        "length",
        "steps n_steps num_steps tokens n_tokens num_tokens completion_tokens output_tokens words",
    ),
    "tokens": (
        "tokens n_tokens num_tokens token_count completion_tokens output_tokens num_generated_tokens "
        "candidates_token_count eval_count predicted_n",
    ),
    "steps": ("steps n_steps num_steps",),
    "characters": ("characters",),
    "unit": ("unit",),
    "length_unknown": ("length_unknown",),
    "usage": ("usage usage_metadata token_usage",),
    "sample_number": ("sample sample_id sample_idx sample_index epoch rollout rollout_id trial repeat",),
    "reasoning_tokens": ("reasoning_tokens thinking_tokens num_reasoning_tokens thoughts_token_count",),
    "error": ("error exception error_message error_msg",),
    "status": ("status",),
    "temperature": ("temperature temp sampling_temperature",),
    "top_p": ("top_p",),
    "top_k": ("top_k",),
    "max_tokens": (
        "max_tokens max_new_tokens max_completion_tokens max_output_tokens max_gen_toks n_predict num_predict",
    ),
    "budget": (
        "budget thinking_budget token_budget reasoning_budget budget_tokens max_thinking_tokens "
        "thinking_token_budget thinking_budget_tokens reasoning_budget_tokens "  # vLLM's, then llama.cpp's two
        "reasoning.max_tokens",  # OpenRouter's
    ),
    "reasoning_effort": ("reasoning_effort effort thinking_level",),
    "thinking_stripped": ("thinking_stripped",),  # true where the harness removed the thinking from the text
    "reasoning_summary": ("reasoning_summary thinking_summary thought_summary",),
    "seed": ("seed", "run_seed random_seed"),
    "difficulty": ("difficulty", "level"),
    "requested_length": ("requested_length requested_steps",),
    "finish_reason": ("finish_reason finish_reasons", "stop_reason done_reason stop_type"),
    "truncated": ("truncated", "is_truncated was_truncated"),
    "forced": ("forced budget_forced",),  # true where the answer was forced at the budget
    "logprob": ("logprob mean_logprob avg_logprob mean_log_prob",),
    "options": ("choices options",),
    "source": ("source_question",),
    "source_dataset": ("source_dataset",),
    "source_id": ("source_id",),
}


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Remove case and separators from `name`, so that "Question ID" matches `question_id`."""
    return re.sub(r"[\s_-]", "", name).casefold()


def get_role_names(*roles: str) -> set[str]:
    return {
        normalize_name(name)
        for role in roles
        for group in DEFAULT_FIELD_NAMES[role]
        for name in group.split()
    }


KNOWN_FIELD_NAMES = get_role_names(*DEFAULT_FIELD_NAMES)


def get_nested_value(record: Any, path: str) -> Any:
    """Return the value at the dotted `path` of `record`, or None."""
    if not isinstance(record, dict):
        return None
    if path in record:
        return record[path]
    head, dot, rest = path.partition(".")
    return get_nested_value(record.get(head), rest) if dot else None


def get_first(record: Any, *paths: str) -> Any:
    """Return the first value at any of the dotted `paths` that is not None."""
    for path in paths:
        if (value := get_nested_value(record, path)) is not None:
            return value
    return None


def format_field_list(field_names: Iterable[str]) -> str:
    names = [name[:40] for name in field_names]
    return "Fields found: " + (", ".join(names[:60]) + (", ..." if len(names) > 60 else "") or "none")


def get_leaf_name(path: str) -> str:
    """Return the normalized last key of the dotted `path`."""
    return normalize_name(path.rpartition(".")[2])


def find_default_fields(
    role: str, paths: list[str], get_name: Callable[[str], str] = normalize_name
) -> list[str]:
    """Return the `paths` that are named in the first group of `DEFAULT_FIELD_NAMES[role]` that names any."""
    for group in DEFAULT_FIELD_NAMES[role]:
        names = map(normalize_name, group.split())
        if matches := [path for name in names for path in paths if get_name(path) == name]:
            return matches
    return []


def resolve_default_field(
    role: str, flag: str | None, field_names: list[str], get_column: Callable[[str], list[Any]]
) -> str | None:
    """Return the field with a default name for `role`. Raise `FieldError` if two such fields differ."""
    candidates = find_default_fields(role, field_names)
    if any(get_column(other) != get_column(candidates[0]) for other in candidates[1:]):
        remedy = f"choose one with --{flag}" if flag else "rename or remove one"
        raise FieldError(f"{' and '.join(candidates)} could each be the {flag or role}: {remedy}")
    return next(iter(candidates), None)
