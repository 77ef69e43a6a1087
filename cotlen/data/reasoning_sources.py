"""File lists and converters for two public sources of reasoning models' answers and token counts."""

import json
import math
from pathlib import PurePosixPath
from typing import Any

import polars as pl

AUTOTTS_PATHS = tuple(
    f"efficient_reasoning_controller/test_environment/Qwen3-{size}/{dataset}.json"
    for size in ("0.6B", "1.7B", "4B", "8B")
    for dataset in ("aime24", "aime25", "hmmt25")
)
BUDGETS = (1000, 2000, 4000, 8000, 12000, 16000, 24000, 32000, math.inf)
PROBE_INTERVAL = 500  # the tokens between AutoTTS's forced answers

_MATH500_MODELS = (
    *("EXAONE-Deep-32B", "MetaStone-S1-32B", "NVIDIA-Nemotron-Nano-9B-v2", "Phi-4-reasoning"),
    *("Qwen3-14B", "Qwen3-30B-A3B-Thinking-2507", "gpt-oss-20b"),
)
_AIME_MODELS = (*_MATH500_MODELS, "AM-Thinking-v1", "Datarus-R1-14B-preview", "LIMO-v2", "Qwen3-4B")
BOINF_PATHS = tuple(
    f"boinf/jsonl/analysis_{dataset}_{model}.jsonl"
    for dataset, models in (
        ("aime2024", _AIME_MODELS),
        ("aime2025", _AIME_MODELS),
        ("math500", _MATH500_MODELS),
    )
    for model in models
)

_SCHEMA: dict[str, Any] = {
    "model": pl.String,
    "dataset": pl.String,
    "question_id": pl.Int64,
    "sample": pl.Int64,
    "gold": pl.String,
    "answer": pl.String,
    "tokens": pl.Int64,
}


def convert_forced_answers(files: dict[str, bytes]) -> pl.DataFrame:
    """Return one row per model, question, sample and budget in `BUDGETS`, from the AutoTTS `files`.

    A trace is forced if it exceeds the budget and has a probe there. Otherwise it keeps its final answer
    and its full token count. The source's "ERR" (no answer) becomes null.
    """
    rows = []
    for path, content in files.items():
        location = PurePosixPath(path)
        for question_id, question in enumerate(json.loads(content)):
            for sample, (probes, token_count, final_answer) in enumerate(question["each_branch"]):
                key = (location.parent.name, location.stem, question_id, sample, str(question["gold_answer"]))
                for budget in BUDGETS:
                    probe_count = budget / question["probe_freq"]
                    forced = token_count > budget and probe_count <= len(probes)
                    answer = probes[int(probe_count) - 1] if forced else final_answer
                    rows.append((*key, answer, int(budget) if forced else token_count, float(budget), forced))
    schema = _SCHEMA | {"budget": pl.Float64, "forced": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row").with_columns(pl.col("answer").replace("ERR", None))


def convert_unlimited_answers(files: dict[str, bytes]) -> pl.DataFrame:
    """Return the rows of `convert_forced_answers` that have no budget."""
    return convert_forced_answers(files).filter(pl.col("budget").is_infinite()).drop("budget", "forced")


def convert_probes(files: dict[str, bytes]) -> pl.DataFrame:
    """Return the rows of `convert_unlimited_answers`, with the list `probes` of each trace's forced answers."""
    probes = [
        [None if answer == "ERR" else answer for answer in branch[0]]
        for content in files.values()
        for question in json.loads(content)
        for branch in question["each_branch"]
    ]
    return convert_unlimited_answers(files).with_columns(probes=pl.Series(probes, dtype=pl.List(pl.String)))


def convert_final_answers(files: dict[str, bytes]) -> pl.DataFrame:
    """Return one row per model, question and sample, from the BoInf `files`.

    Entries with a token count of 0 hold no generation, and are dropped.
    """
    rows = []
    for path, content in files.items():
        _, dataset, model = PurePosixPath(path).stem.split("_", 2)
        for question in map(json.loads, content.splitlines()):
            rows += [
                (
                    model,
                    dataset,
                    question["problem_num"],
                    sample,
                    str(question["gold_answer"]),
                    answer,
                    token_count,
                )
                for sample, (answer, token_count) in enumerate(question["all_answers"])
                if token_count > 0
            ]
    return pl.DataFrame(rows, _SCHEMA, orient="row")
