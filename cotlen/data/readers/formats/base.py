"""The interface that every log format implements."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cotlen.data.readers.fields import Fields
from cotlen.data.readers.files import LocatedRecord

Record = dict[str, Any]


@dataclass(frozen=True)
class Source:
    """One input file or table."""

    path: Path  # absolute
    fields: Fields
    notes: list[str]
    head: list[Record]  # the first records, from which the format is detected

    @property
    def is_document(self) -> bool:
        """Whether the file is a single JSON object."""
        return len(self.head) == 1 and ".json" in map(str.lower, self.path.suffixes)


class Format(ABC):
    """Converts the records of one file to flat records. Subclasses in this package register themselves.

    A flat record keeps its own fields, for the user's flags, and gains `@role` for each role of
    `cotlen.data.readers.fields.DEFAULT_FIELD_NAMES` that the format defines. With `EXCLUSIVE` merged in, the
    other roles are not looked up by name, except those that describe the request, such as its budget.
    """

    priority = 0  # formats are tried in ascending order

    def __init__(self, source: Source) -> None:
        self.source = source
        self.path = source.path

    @staticmethod
    @abstractmethod
    def matches(record: Record, source: Source) -> bool:
        """Whether `record` identifies `source` as this format."""

    @abstractmethod
    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        """Yield each flat record in `record`, with a suffix for its location, such as ", choice 2"."""

    @staticmethod
    def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
        """Whether the harness wrote `path` beside its samples. `selected` holds all resolved input paths."""
        return False

    @staticmethod
    def read_summary(path: Path) -> Any:
        """Return the JSON summary at `path`, or None: samples are often copied without it."""
        try:
            return json.loads(path.read_bytes())
        except (OSError, ValueError):
            return None

    def add_note(self, message: str) -> None:
        note = f"{self.path.name}: {message}"
        if note not in self.source.notes:
            self.source.notes.append(note)


EXCLUSIVE = {"@exclusive": True}
