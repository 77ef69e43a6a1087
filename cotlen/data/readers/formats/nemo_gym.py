"""NeMo Gym rollouts: one Responses API request and response per line."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from cotlen.data.readers.fields import get_first, get_nested_value
from cotlen.data.readers.files import LocatedRecord
from cotlen.data.readers.formats.base import EXCLUSIVE, Format, Record, Source
from cotlen.data.readers.formats.completions import build_failure, read_completion, read_prompt, read_settings

_SIDECAR_NAME = re.compile(r"(.+)_(materialized_inputs|reward_profiling|failures)\.jsonl")


class NemoGym(Format):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        models = (get_nested_value(record, "response.model") for record in source.head)
        self.default_model = next(filter(None, models), None)  # a failed rollout names no model

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return record.keys() >= {"responses_create_params", "response"}

    @staticmethod
    def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
        match = _SIDECAR_NAME.fullmatch(path.name)
        return match is not None and path.with_name(f"{match[1]}.jsonl") in selected

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        request, response = record["responses_create_params"], record.get("response")
        gold = get_first(record, "expected_answer", "verifier_metadata.expected_answer")
        roles = {
            "@text": read_prompt(request["input"]),
            "@row_id": record.get("_ng_task_index"),
            "@sample_number": record.get("_ng_rollout_index"),
            "@gold": None if isinstance(gold, dict | list) else gold,
            "@score": record.get("reward"),
            "@model": get_nested_value(response, "model") or self.default_model,
            "@dataset": get_nested_value(record, "agent_ref.name"),
        }
        for suffix, choice in read_completion(response):
            if failure := record.get("_ng_failure_class"):
                choice = build_failure(failure)
            yield suffix, record | EXCLUSIVE | read_settings(response, request) | roles | choice
