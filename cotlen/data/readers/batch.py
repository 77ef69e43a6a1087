"""Records with their mapping, as parsed columns with one row per sample."""

import ast
import json
import re
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import Any

from cotlen.data.readers import values
from cotlen.data.readers.mapping import QUESTION_ROLES, REQUEST_ROLES, FieldMapping
from cotlen.data.readers.records import Records
from cotlen.errors import CotlenError

_PLURAL_NAMES = ("responses", "completions", "outputs", "generations", "replies", "samples")
# Beside a list of responses, one value of these roles is a total or a summary.
_PER_SAMPLE_ROLES = {"correct", "score", "predicted", "length"}
_PER_SAMPLE_ROLES |= {"tokens", "reasoning_tokens", "usage", "sample_number"}


def _parse_list(cell: str) -> Any:
    """Parse a table cell that holds a list as JSON, or as the `repr` that pandas writes."""
    try:
        return json.loads(cell)
    except ValueError:
        items = ast.literal_eval(cell)
    # NumPy's `repr` has no commas, so Python would join its items into one string.
    if re.search(r"""(?<![\\,])['"]\s+['"]""", cell) and len(items) == 1:
        raise ValueError("the items are not separated by commas")
    return items


class Batch:
    def __init__(self, records: Records, mapping: FieldMapping, notes: list[str]) -> None:
        self.records, self.mapping, self.notes = records, mapping, notes
        self._added_columns: dict[str, list[Any]] = {}
        self.sample_counts = self._count_samples()  # of each record; None if every record is one sample
        self.locations = self.repeat_per_sample(records.locations)

    def _count_samples(self) -> list[int] | None:
        path = self.mapping.get_sample_field()
        column = self.records.get_column(path)
        for index, cell in enumerate(column) if path.lower().endswith(_PLURAL_NAMES) else ():
            try:
                column[index] = _parse_list(cell) if values.is_list_text(cell) else cell
            except (ValueError, SyntaxError, RecursionError, MemoryError):
                location = self.records.locations[index]
                raise self.build_error(location, f"{path} is not a JSON list or a Python list") from None
        if list not in set(map(type, column)):
            return None
        return [len(cell) if values.is_sample_list(cell) else 1 for cell in column]

    def build_error(self, location: str, message: str) -> CotlenError:
        return CotlenError(f"{self.mapping.file}, {location}: {message}")

    def has_role(self, role: str) -> bool:
        return role in self._added_columns or role in self.mapping.fields

    def set_role(self, role: str, column: list[Any]) -> None:
        """Give `role` the values in `column`, one per record, in place of any field."""
        self._added_columns[role] = column

    def repeat_per_sample(self, column: list[Any]) -> list[Any]:
        """Repeat each record's value in `column` once per sample."""
        if self.sample_counts is None:
            return column
        pairs = zip(column, self.sample_counts, strict=True)
        return list(chain.from_iterable([value] * count for value, count in pairs))

    def _list_cells(self, role: str, path: str, is_optional: bool) -> list[Any]:
        """Return the unparsed value of `role` for each sample."""
        column = self._added_columns.get(role) or self.records.get_column(path)
        if self.sample_counts is None or role in (*QUESTION_ROLES, "options"):
            return self.repeat_per_sample(column)
        cells = []
        for location, value, count in zip(self.records.locations, column, self.sample_counts, strict=True):
            is_list = values.is_sample_list(value)
            if is_list and len(value) == count:
                cells += value
            elif (
                role == "gold" or value is None or not (is_list or (count > 1 and role in _PER_SAMPLE_ROLES))
            ):
                cells += [value] * count
            elif is_optional:
                cells += [None] * count
            else:
                raise self.build_error(location, f"{path.lstrip('@')} must list {count} values, one a sample")
        return cells

    def read_column(
        self, role: str, parse: Callable[[Any], Any] | None = None, is_optional: bool = False
    ) -> list[Any]:
        """Return each sample's parsed value of `role`, or None if no field has that role.

        An invalid value is an error. With `is_optional`, or in one of `REQUEST_ROLES`, it is None and is noted.
        """
        if not self.has_role(role):
            return [None] * len(self.locations)
        path = self.mapping.fields.get(role, role)
        is_optional |= role in REQUEST_ROLES and role != "budget"  # a missing budget would mean no limit
        is_optional &= self.mapping.origins.get(role) != "flag"
        cells = values.normalize_cells(role, self._list_cells(role, path, is_optional))
        parse = parse or values.PARSERS.get(role, values.parse_text)
        if role not in ("response", "reasoning") and set(map(type, cells)) in ({str}, {int}, {bool}):
            parse = cache(parse)  # ids, names and gold answers repeat
        parsed: list[Any] = []
        remaining_cells = iter(cells)
        while True:
            try:
                parsed.extend(map(parse, remaining_cells))
                return parsed
            except CotlenError as error:
                cause = f"{path.lstrip('@')} {error}".replace("the gold answer ", "")
                if not is_optional:
                    cause += ". If it holds answers, name it with --gold" if role == "correct" else ""
                    raise self.build_error(self.locations[len(parsed)], cause) from None
                prefix = f"{self.mapping.file}: invalid values of {path.lstrip('@')} are read as missing."
                if not any(note.startswith(prefix) for note in self.notes):
                    self.notes.append(f"{prefix} On {self.locations[len(parsed)]}, {cause}.")
                parsed.append(None)
