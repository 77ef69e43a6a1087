"""Inspect logs. `cotlen.data.readers.files` presents a `.eval` archive as one JSON log per sample."""

from collections.abc import Collection, Iterator
from pathlib import Path

from cotlen.data.readers.fields import get_nested_value
from cotlen.data.readers.files import LocatedRecord
from cotlen.data.readers.formats.base import EXCLUSIVE, Format, Record, Source
from cotlen.data.readers.formats.completions import read_completion, read_error, read_settings
from cotlen.errors import require


class Inspect(Format):
    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return "status" in record and isinstance(record.get("eval"), dict)

    @staticmethod
    def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
        is_manifest = path.name in ("logs.json", "listing.json", "eval-set.json")
        return is_manifest and any(path.parent.glob("????-??-??T*"))

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        require(record.get("samples"), "this Inspect log holds no samples")
        log_roles = EXCLUSIVE | {"@model": record["eval"]["model"], "@dataset": record["eval"]["task"]}
        log_roles |= read_settings(
            get_nested_value(record, "plan.config"), get_nested_value(record, "eval.model_generate_config")
        )
        for number, sample in enumerate(record["samples"], 1):
            location = f", sample {number}" if len(record["samples"]) > 1 else ""
            for suffix, roles in self._read_sample(sample):
                yield location + suffix, sample | log_roles | roles

    def _read_sample(self, sample: Record) -> Iterator[LocatedRecord]:
        target = sample.get("target")
        if isinstance(target, list) and len(target) > 1:
            self.add_note("samples with several targets keep Inspect's grades.")
            target = None
        scores = [score.get("value") for score in (sample.get("scores") or {}).values()]
        for index, (suffix, choice) in enumerate(read_completion(sample.get("output"))):
            if index and not target and not self.source.fields.gold_file:
                self.add_note("samples without a single target have a grade only for their first choice.")
                return
            error = read_error(sample.get("error")) or choice.get("@error")
            score = scores[0] if scores and index == 0 else None  # scorers see only the first choice
            roles = {
                "@id": sample["id"],
                "@gold": target or None,
                "@score": None if error else score,
                "@error": error,
                "@sample_number": f"{sample.get('epoch', 1)}{suffix}",
            }
            yield suffix, choice | roles | ({"@finish_reason": "error"} if error else {})
