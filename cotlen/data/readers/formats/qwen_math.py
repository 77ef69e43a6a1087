"""The Qwen2.5-Math evaluator: `MODEL/math_eval/DATASET/*_seed0_t0.7_s0_e-1.jsonl`."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from cotlen.data.readers.files import LocatedRecord, get_stem
from cotlen.data.readers.formats.base import EXCLUSIVE, Format, Record, Source


class QwenMath(Format):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.path_roles: Record = {}
        if match := re.search(r"_seed\d+_t(\d+(?:\.\d+)?)_s\d+_e-?\d+", self.path.name):
            run_directory = self.path.parent.parent
            self.path_roles = {
                "@dataset": self.path.parent.name,
                "@model": (run_directory.parent if run_directory.name == "math_eval" else run_directory).name,
                "@temperature": float(match[1]),
            }

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return "gt" in record and isinstance(record.get("code"), list)

    @staticmethod
    def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
        return path.name.endswith("_metrics.json") and any(
            path.name.startswith(get_stem(sibling)) for sibling in path.parent.glob("*.jsonl")
        )

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        roles = {
            "@id": record.get("idx"),
            "@text": record.get("question"),
            "@response": record["code"],
            "@gold": record["gt"],
            "@score": record.get("score"),
            "@difficulty": record.get("level"),
            "@model": record.get("model"),
            "@dataset": record.get("dataset"),
        }
        yield "", record | EXCLUSIVE | roles | self.path_roles
