"""Flat records of one file, accessed by column."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from cotlen.data.readers import name_patterns, values
from cotlen.data.readers.fields import get_nested_value
from cotlen.data.readers.files import LocatedRecord

_SAMPLE_SIZE = 200
_MAX_DEPTH = 4
_MAX_SHORT_LENGTH = 100
_MAX_NESTED_KEYS = 64  # an object with more has data for keys


def _list_keys(objects: list[Any]) -> list[str]:
    key_tuples = dict.fromkeys(tuple(value) for value in objects if isinstance(value, dict))
    return list(dict.fromkeys(map(str, chain.from_iterable(key_tuples))))


class Records:
    """A key that starts with "@" is a role that the file's format assigned. The others are fields."""

    def __init__(self, located_records: list[LocatedRecord]) -> None:
        self.locations = [location for location, _ in located_records]
        self.rows = [row for _, row in located_records]
        self.keys = _list_keys(self.rows)
        self.field_names = [key for key in self.keys if not key.startswith("@")]
        self._columns: dict[str, list[Any]] = {}
        self._sampled_cells: dict[str, list[Any]] = {}

    def get_column(self, path: str) -> list[Any]:
        """Return the unparsed value at the dotted `path` of each record."""
        if path not in self._columns:
            if "." not in path or path in self.keys:
                self._columns[path] = [row.get(path) for row in self.rows]
            else:
                self._columns[path] = [get_nested_value(row, path) for row in self.rows]
        return self._columns[path]

    def has_values(self, path: str) -> bool:
        return any(value is not None for value in self.get_column(path))

    def sample_cells(self, path: str) -> list[Any]:
        """Return a few hundred of the values at `path` that are not missing, spread over all records."""
        if path not in self._sampled_cells:
            cells = [cell for cell in self.get_column(path) if not values.is_missing(cell)]
            self._sampled_cells[path] = cells[:: max(1, len(cells) // _SAMPLE_SIZE)]
        return self._sampled_cells[path]

    def varies(self, path: str) -> bool:
        return len(set(map(str, self.get_column(path)))) > 1

    def holds_prose(self, path: str) -> bool:
        cells = self.sample_cells(path)
        return 2 * sum(map(name_patterns.is_prose, cells)) > len(cells)

    def holds_scalars(self, path: str) -> bool:
        return not any(isinstance(cell, dict | list) for cell in self.sample_cells(path))

    def holds_short_values(self, path: str) -> bool:
        cells = self.sample_cells(path)
        return all(not isinstance(x, dict | bool) and len(str(x)) <= _MAX_SHORT_LENGTH for x in cells)

    def is_part_of(self, path: str, outer_path: str) -> bool:
        """Whether each text at `path` occurs in the text at `outer_path`."""
        pairs = zip(self.get_column(path), self.get_column(outer_path), strict=True)
        texts = [(part, outer) for part, outer in pairs if isinstance(part, str) and isinstance(outer, str)]
        return bool(texts) and all(part.strip() in outer for part, outer in texts)

    @cached_property
    def paths(self) -> list[str]:
        """The dotted path of each field that has a value, including those inside objects."""
        return list(self._iterate_paths(self.field_names, 1))

    def _iterate_paths(self, paths: list[str], depth: int) -> Iterator[str]:
        populated = list(filter(self.has_values, paths))
        yield from populated
        for path in populated if depth < _MAX_DEPTH else ():
            column = self.get_column(path)
            if isinstance(next(value for value in column if value is not None), dict):
                keys = _list_keys(column)
                if len(keys) <= _MAX_NESTED_KEYS:
                    yield from self._iterate_paths([f"{path}.{key}" for key in keys], depth + 1)
