"""lm-evaluation-harness: `samples_TASK_DATE.jsonl` beside `results_DATE.json`."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from cotlen.data.readers.fields import get_nested_value
from cotlen.data.readers.files import LocatedRecord, get_stem
from cotlen.data.readers.formats.base import EXCLUSIVE, Format, Record, Source
from cotlen.data.readers.formats.completions import read_settings
from cotlen.errors import require


class LmEval(Format):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.filter = str(source.head[0].get("filter"))
        timestamp = get_stem(self.path).rpartition("_")[2]
        summary = self.read_summary(self.path.with_name(f"results_{timestamp}.json"))
        directory_name = self.path.parent.name if self.path.name.startswith("samples_") else None
        task = re.fullmatch(r"samples_(.+)_\d{4}-\d\d-\d\dT.*", get_stem(self.path))
        model_args = get_nested_value(summary, "config.model_args")  # a dict, or "key=value,key=value"
        if isinstance(model_args, str):
            model_args = dict(re.findall(r"(\w+)=([^,]*)", model_args))
        self.file_roles = EXCLUSIVE | {
            "@model": get_nested_value(summary, "model_name") or directory_name,
            "@dataset": task[1] if task else None,
            "@thinking_stripped": get_nested_value(model_args, "think_end_token") not in (None, "", "None")
            or None,
        }

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return record.keys() >= {"doc_id", "resps"}

    @staticmethod
    def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
        return bool(re.fullmatch(r"results_\d{4}-.*\.json", path.name)) and any(path.parent.glob("samples_*"))

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        require(
            len(record["resps"]) == 1 and all(isinstance(response, str) for response in record["resps"][0]),
            "this lm-evaluation-harness task scores options by log-likelihood, so it has no responses",
        )
        if str(record.get("filter")) != self.filter:
            self.add_note(f"each response is logged once per filter; only {self.filter!r} is read.")
            return
        responses = record["resps"][0]
        metric = [*record.get("metrics", ()), "exact_match"][0]
        roles = {
            "@id": record["doc_id"],
            "@response": responses,
            "@gold": record.get("target"),
            "@score": record.get(metric) if len(responses) == 1 else None,  # with repeats it scores a vote
            "@source": record.get("doc_hash"),
            "@difficulty": get_nested_value(record, "doc.level"),
        }
        yield (
            "",
            record
            | self.file_roles
            | read_settings(get_nested_value(record, "arguments.gen_args_0.arg_1"))
            | roles,
        )
