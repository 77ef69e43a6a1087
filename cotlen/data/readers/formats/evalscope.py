"""evalscope: `reviews/MODEL/DATASET.jsonl` has gold answers and grades, and `predictions/` has model outputs."""

from collections.abc import Collection, Iterator
from pathlib import Path

from cotlen.data.readers import files
from cotlen.data.readers.fields import get_first, get_nested_value
from cotlen.data.readers.files import LocatedRecord
from cotlen.data.readers.formats.base import EXCLUSIVE, Format, Record, Source
from cotlen.data.readers.formats.completions import read_completion, read_prompt

_COUNTERPARTS = {"reviews": "predictions", "predictions": "reviews"}


def _find_counterpart(path: Path) -> Path | None:
    """Return the predictions file of a reviews file, or the reverse."""
    stage = path.parent.parent
    if stage.name not in _COUNTERPARTS:
        return None
    counterpart = stage.with_name(_COUNTERPARTS[stage.name]) / path.relative_to(stage)
    return counterpart if counterpart.is_file() else None


class Evalscope(Format):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        counterpart = _find_counterpart(self.path)
        records = files.read_records(counterpart, source.notes) if counterpart else ()
        self.counterparts = {get_nested_value(record, "index"): record for _, record in records}
        self.file_roles: Record = dict(EXCLUSIVE)
        if self.path.parent.parent.name in _COUNTERPARTS:
            self.file_roles |= {"@model": self.path.parent.name, "@dataset": files.get_stem(self.path)}

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return "index" in record and (
            isinstance(record.get("sample_score"), dict)
            or get_nested_value(record, "model_output.choices") is not None
        )

    @staticmethod
    def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
        if path.parent.parent.name == "predictions":
            return _find_counterpart(path) in selected
        if path.name == "progress.json":
            return (path.parent / "reviews").is_dir()
        return any(
            parent.name == "reports" and (parent.parent / "reviews").is_dir() for parent in path.parents[:2]
        )

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        record = self.counterparts.get(record["index"], {}) | record
        score = get_nested_value(record, "sample_score.score") or {}
        metrics = score.get("value") or {}
        grade = metrics.get(score.get("main_score_name"), next(iter(metrics.values()), None))
        target = record.get("target")
        if isinstance(target, list) and len(target) > 1:
            self.add_note("samples with several targets keep evalscope's grades.")
            target = None
        roles = {
            "@id": get_nested_value(record, "sample_score.group_id"),  # `index` differs between repeats
            "@text": read_prompt(get_first(record, "input", "messages")),
            "@row_id": record["index"],
            "@gold": target or None,
            "@model": record.get("model") or None,
        }
        for index, (suffix, choice) in enumerate(self._read_choices(record, score)):
            choice["@score"] = None if index else grade  # scorers see only the first choice
            choice["@sample_number"] = f"{record['index']}{suffix}"
            yield suffix, record | roles | self.file_roles | choice

    @staticmethod
    def _read_choices(record: Record, score: Record) -> Iterator[LocatedRecord]:
        if "model_output" in record:
            yield from read_completion(record["model_output"])
            return
        messages = record.get("messages") or []
        has_response = bool(messages) and messages[-1].get("role") == "assistant"
        yield "", {"@response": messages[-1] if has_response else score.get("prediction")}
