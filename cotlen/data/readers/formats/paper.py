"""The files that the paper's code writes: `DATASET/MODEL/QUESTION.json`."""

from collections.abc import Iterator

from cotlen.data.readers.fields import get_nested_value
from cotlen.data.readers.files import LocatedRecord, get_stem
from cotlen.data.readers.formats.base import EXCLUSIVE, Format, Record, Source

_KEY_SETS = ({"problem", "answer", "samples"}, {"item", "ground_truth", "samples"})


class Paper(Format):
    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return source.is_document and record.keys() in _KEY_SETS

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        roles = {
            "@id": get_stem(self.path),
            "@text": record.get("problem") or get_nested_value(record, "item.sentence"),
            "@response": record["samples"],
            "@gold": record.get("answer", record.get("ground_truth")),
            "@model": self.path.parent.name,
            "@dataset": self.path.parent.parent.name,
            "@kind": "choice" if "item" in record else None,
        }
        yield "", record | EXCLUSIVE | roles
