"""NeMo-Skills generations: `MODEL/eval-results/DATASET/output-rsSEED.jsonl`."""

import re
from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path

from cotlen.data.readers.fields import get_first, get_role_names, normalize_name
from cotlen.data.readers.files import LocatedRecord, get_stem
from cotlen.data.readers.formats.base import Format, Record, Source

_FILE_STEM = re.compile(r"output(?:-rs(\d+))?(?:_chunk_\d+)?")
_MARKERS = frozenset({"num_generated_tokens", "symbolic_correct", "_full_generation"})
_QUESTION_NAMES = get_role_names("id", "text", "row_id")
_JUDGEMENT = re.compile(r"judgement\W*(yes|no)\b", re.IGNORECASE)


def _read_grade(record: Record) -> object:
    if verdicts := _JUDGEMENT.findall(str(record.get("judgement"))):
        return verdicts[-1]
    return record.get("symbolic_correct")


class NemoSkills(Format):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.has_text = any("generation" in record for record in source.head)
        self.has_question = any(
            normalize_name(name) in _QUESTION_NAMES for record in source.head for name in record
        )
        self.row_indices = count()
        self.defaults: Record = {}  # a record's own fields override these
        if match := _FILE_STEM.fullmatch(get_stem(self.path)):
            directory = self.path.parent
            self.defaults["model"] = directory.name
            if directory.parent.name == "eval-results":
                self.defaults = {"model": directory.parent.parent.name, "dataset": directory.name}
            if match[1] is None and any(directory.glob("output-rs*.jsonl")):
                self.defaults["model"] += " (no seed)"  # this run has other sampling settings

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        marker_count = len(_MARKERS.intersection(record)) + get_stem(source.path).startswith("output-rs")
        return marker_count + ("generation" in record) >= 2

    @staticmethod
    def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
        return path.name == "metrics.json" and (
            path.parent.name == "eval-results" or any(path.parent.glob("output*.jsonl"))
        )

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        roles = {
            "@text": get_first(record, "problem", "question"),
            "@gold": record.get("expected_answer"),
            "@score": _read_grade(record),
        }
        roles = {role: value for role, value in roles.items() if value is not None}
        if self.has_text:  # with `parse_reasoning`, `generation` holds only the text after the thinking
            roles["@response"] = get_first(record, "_full_generation", "generation")
        if not self.has_question:  # every seed file has the questions in the same order
            roles["@id"] = next(self.row_indices)
        yield "", self.defaults | record | roles
