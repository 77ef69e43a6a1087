"""Question sources: benchmarks, generated problems, and the user's files."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np

from cotlen.data.readers import files, values
from cotlen.data.readers.fields import format_field_list, normalize_name, resolve_default_field
from cotlen.errors import CotlenError, require
from cotlen.grading import parse_gold_answer
from cotlen.sampling.generated import GENERATORS

Record = dict[str, Any]  # keyed by `normalize_name` of each field
QuestionAndGold = tuple[str, str]
_GPQA_ACCESS_HINT = "GPQA is gated: accept its terms on its Hugging Face page, and run `hf auth login`"


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    gold: str
    difficulty: float | None = None


def normalize_text(text: object) -> str:
    """Return `text` as a stripped string with LF line endings."""
    return str(text).replace("\r\n", "\n").strip()


def _format_multiple_choice(text: str, options: Any, gold_index: int) -> QuestionAndGold:
    options = json.loads(options) if isinstance(options, str) and options.startswith('["') else options
    require(
        isinstance(options, list) and 2 <= len(options) <= 10, "the choices must be a JSON list of 2 to 10"
    )
    require(0 <= gold_index < len(options), f"the answer is not one of the {len(options)} choices")
    lines = (
        f"({letter}) {str(option).strip()}" for letter, option in zip(ascii_uppercase, options, strict=False)
    )
    return "\n".join([text.strip(), *lines, "Answer with the letter of one option."]), ascii_uppercase[
        gold_index
    ]


def _parse_winogrande_row(row: Record, _: np.random.Generator) -> QuestionAndGold:
    text = f"Which option fills the blank?\n{row['sentence']}"
    return _format_multiple_choice(text, [row["option1"], row["option2"]], int(row["answer"]) - 1)


def _parse_gpqa_row(row: Record, rng: np.random.Generator) -> QuestionAndGold:
    options = [row["correctanswer"], *(row[f"incorrectanswer{i}"] for i in "123")]
    order = rng.permutation(4)
    return _format_multiple_choice(row["question"], [options[i] for i in order], int(order.argmin()))


def _parse_problem_row(row: Record, _: np.random.Generator) -> QuestionAndGold:
    return row["problem"], row["answer"]


def _parse_aime_row(row: Record, _: np.random.Generator) -> QuestionAndGold:
    match = re.fullmatch(r"(\d{1,3})(\.0+|\^\{?\\circ\}?)?", normalize_text(row["answer"]))
    if not match:
        raise CotlenError(f"an AIME answer is an integer from 0 to 999, got {row['answer']!r}")
    return row["problem"], str(int(match[1]))  # without the leading zeros of the answer key


def _parse_gsm8k_row(row: Record, _: np.random.Generator) -> QuestionAndGold:
    """The `answer` field is a worked solution, whose last line is `#### 1,234`."""
    answer = str(row["answer"]).rpartition("####")[2].strip().replace(",", "")
    require(re.fullmatch(r"-?\d+(\.\d+)?", answer), "a GSM8K answer must end with #### and a number")
    return row["question"], answer


def _find_field(row: Record, *roles: str) -> str | None:
    names = (resolve_default_field(role, None, list(row), lambda name: [row.get(name)]) for role in roles)
    return next(filter(None, names), None)


def _parse_custom_row(row: Record, _: np.random.Generator) -> QuestionAndGold:
    text_field = _find_field(row, "text")
    gold_field = _find_field(row, "gold", "answer")
    require(
        text_field and gold_field, f"a question needs a `question` and an `answer`. {format_field_list(row)}"
    )
    question = row[str(text_field)]
    answer = values.parse_gold(row[str(gold_field)]) or ""
    require(isinstance(question, str) and question.strip(), "the question must be text")
    if options := row.get("choices") or row.get("options"):
        letter = answer.strip().upper()
        require(len(letter) == 1 and letter in ascii_uppercase, "with choices, the answer must be a letter")
        return _format_multiple_choice(question, options, ascii_uppercase.index(letter))
    return question, answer


@dataclass(frozen=True)
class Benchmark:
    hub: tuple[str, str, str]  # repository, configuration and split
    parse_row: Callable[[Record, np.random.Generator], QuestionAndGold]


BENCHMARKS = {
    "math500": Benchmark(("HuggingFaceH4/MATH-500", "default", "test"), _parse_problem_row),
    "aime24": Benchmark(("HuggingFaceH4/aime_2024", "default", "train"), _parse_aime_row),
    "aime25": Benchmark(("MathArena/aime_2025", "default", "train"), _parse_aime_row),
    "gsm8k": Benchmark(("openai/gsm8k", "main", "test"), _parse_gsm8k_row),
    "mmlu-stem": Benchmark(
        ("TIGER-Lab/MMLU-STEM", "default", "test"),
        lambda row, _: _format_multiple_choice(row["question"], row["choices"], int(row["answer"])),
    ),
    "winogrande": Benchmark(("allenai/winogrande", "winogrande_xs", "train"), _parse_winogrande_row),
    "gpqa": Benchmark(("Idavidrein/gpqa", "gpqa_main", "train"), _parse_gpqa_row),
}
DATASETS = (*BENCHMARKS, *(f"{name}-N" for name in GENERATORS))


def get_dataset_name(dataset: str) -> str:
    return files.get_stem(Path(dataset)) if files.get_suffix(Path(dataset)) else dataset.lower()


def is_gated(dataset: str) -> bool:
    """Whether `dataset` is GPQA, or a file named after it, whose terms forbid publishing its text."""
    return "gpqa" in get_dataset_name(dataset).lower()


def is_generated(dataset: str) -> bool:
    kind, _, size = dataset.lower().partition("-")
    return kind in GENERATORS and size.isdecimal()


def load_questions(
    dataset: str, file: str | None = None, seed: int = 0, count: int | None = None
) -> list[Question]:
    """Return `count` questions of `dataset`, selected by `seed`. A larger `count` gives a superset."""
    name = dataset.lower()
    kind, _, size = name.partition("-")
    require(not file or name in BENCHMARKS, f"--file is a local copy of one of {', '.join(BENCHMARKS)}")
    if is_generated(name):
        return _generate_questions(kind, int(size), seed, count)
    require(
        name in BENCHMARKS or files.get_suffix(Path(dataset)),
        f"unknown dataset {dataset!r}; give a JSONL, JSON, CSV or Parquet file, or one of {', '.join(DATASETS)}",
    )
    benchmark = BENCHMARKS.get(name)
    rows = (
        download_hub_rows(*benchmark.hub) if benchmark and not file else read_file_rows(Path(file or dataset))
    )
    questions_by_id: dict[str, Question] = {}
    for row_number, (location, row) in enumerate(rows, 1):
        try:
            question = _parse_question(row, row_number, benchmark, seed)
            require(question.id not in questions_by_id, f"the id {question.id!r} occurs twice")
        except KeyError as error:
            raise CotlenError(f"{location}: no field {error}. {format_field_list(row)}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise CotlenError(f"{location}: {error}") from None
        questions_by_id[question.id] = question
    require(questions_by_id, f"{file or dataset} holds no questions")
    require(
        (count or 0) <= len(questions_by_id),
        f"{dataset} has {len(questions_by_id)} questions; {count} were requested",
    )
    selected_ids = set(
        sorted(questions_by_id, key=lambda question_id: blake2b(f"{seed}/{question_id}".encode()).digest())[
            :count
        ]
    )
    return [question for question_id, question in questions_by_id.items() if question_id in selected_ids]


def _parse_question(row: Any, row_number: int, benchmark: Benchmark | None, seed: int) -> Question:
    require(isinstance(row, dict), "a question must be a record with named fields")
    row = {normalize_name(name): value for name, value in row.items() if value is not None}
    text, gold = (benchmark.parse_row if benchmark else _parse_custom_row)(
        row, np.random.default_rng([seed, row_number])
    )
    require(parse_gold_answer(str(gold), None), "the answer is empty")
    id_field = None if benchmark else _find_field(row, "id", "row_id")
    difficulty_field = _find_field(row, "difficulty")
    try:
        difficulty = values.parse_difficulty(row[difficulty_field]) if difficulty_field else None
    except CotlenError:  # the difficulty is optional
        difficulty = None
    question_id = str(row[id_field] if id_field else row_number).strip()
    question_id = re.sub(r"^(\d+)\.0$", r"\1", question_id)  # a spreadsheet saves 1 as 1.0
    return Question(question_id, normalize_text(text), str(gold), difficulty)


def _generate_questions(kind: str, size: int, seed: int, count: int | None) -> list[Question]:
    require(2 <= size <= 30, f"{kind}-N takes a size from 2 to 30, got {size}")
    rng = np.random.default_rng([seed, size])
    answers = {}
    for _ in range(100 + 20 * min(count or 100, 100_000)):
        text, gold = GENERATORS[kind](rng, size)
        answers[text] = gold
        if len(answers) == (count or 100):
            break
    require(
        len(answers) >= (count or 1),
        f"{kind}-{size} gave only {len(answers)} distinct questions; {count} were requested",
    )
    return [Question(str(i), text, str(gold), size) for i, (text, gold) in enumerate(answers.items(), 1)]


def read_file_rows(path: Path) -> Iterator[tuple[str, Any]]:
    require(path.is_file(), f"{path}: no such file")
    return ((f"{path}, {location}", row) for location, row in files.read_records(path, []))


def download_hub_rows(repository: str, configuration: str, split: str) -> Iterator[tuple[str, Any]]:
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    from datasets import load_dataset

    try:
        rows = load_dataset(repository, configuration, split=split)
    except (OSError, ValueError) as error:
        hint = f" {_GPQA_ACCESS_HINT}." if "gpqa" in repository else ""
        cause = str(error).partition("\n")[0]
        raise CotlenError(
            f"cannot download {repository} ({cause}).{hint} Pass a local copy with --file."
        ) from None
    return ((f"{repository}, row {row_number}", row) for row_number, row in enumerate(rows, 1))
