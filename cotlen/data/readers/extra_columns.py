"""Carry the scalar fields that have no role into the sample table, under their own names."""

from collections.abc import Iterable
from itertools import chain
from pathlib import PurePath
from typing import Any

import polars as pl

from cotlen.data.readers.batch import Batch
from cotlen.data.readers.fields import KNOWN_FIELD_NAMES, get_leaf_name, get_role_names, normalize_name

MAX_TEXT_CHARACTERS = 200
MAX_ROW_BYTES = 400  # over all extra columns

_CONTAINERS = ("metadata", "doc")  # where harnesses store the user's own fields
_RETAINED_ROLES = ("temperature", "top_p", "top_k", "max_tokens", "status", "options")
# An unused field with any other default name would take over its role when the sample table is read again.
_RETAINED_NAMES = get_role_names(*_RETAINED_ROLES, "score")
_RETAINED_NAMES |= set(map(normalize_name, ["task", "task_name", "benchmark", "data_source", "level"]))
_STRING_VIEW_BYTES = 16
_INTEGER_PATTERN = r"^-?(0|[1-9]\d{0,17})$"  # a leading zero marks an identifier
_FLOAT_PATTERN = r"(?i)^(-?(0|[1-9]\d{0,17})(\.\d+)?(e[-+]?\d+)?|-?inf|nan)$"


class ExtraColumns:
    """Accumulates the extra fields of each batch, apart from the columns that the reader works on."""

    def __init__(self, reserved_names: Iterable[str], notes: list[str]) -> None:
        self._reserved_names = (KNOWN_FIELD_NAMES - _RETAINED_NAMES) | set(
            map(normalize_name, reserved_names)
        )
        self._notes = notes
        self._frames: list[pl.DataFrame] = []
        self._row_bytes: dict[str, float] = {}
        self._rejected_names: set[str] = set()
        self._untyped_names: set[str] = set()  # from CSV or TSV, where every cell is a string

    def add_batch(self, batch: Batch) -> None:
        """Store the fields of `batch` that its mapping gives no role."""
        used_paths = {path for role, path in batch.mapping.fields.items() if role not in _RETAINED_ROLES}
        columns = {"": pl.repeat(None, len(batch.locations), eager=True)}  # keeps the frame's height
        for path in batch.records.paths:
            is_field = path.strip() and (path in batch.records.keys or path.rpartition(".")[0] in _CONTAINERS)
            is_taken = path in used_paths or get_leaf_name(path) in self._reserved_names
            if not is_field or is_taken or path in self._rejected_names:
                continue
            if (series := _build_series(_read_cells(batch, path))) is None:
                self._reject_column(path)
                continue
            columns[path] = series
            size = series.estimated_size() / len(series) + _STRING_VIEW_BYTES * (series.dtype == pl.String)
            self._row_bytes[path] = max(size, self._row_bytes.get(path, 0))
        self._frames.append(pl.DataFrame(columns))
        if not {".csv", ".tsv"}.isdisjoint(PurePath(batch.mapping.file.lower()).suffixes):
            self._untyped_names.update(columns)
        while sum(self._row_bytes.values()) > MAX_ROW_BYTES:
            self._reject_column(max(reversed(self._row_bytes), key=self._row_bytes.__getitem__))
            self._notes.append(f"Extra fields exceed {MAX_ROW_BYTES} bytes a row, so the widest are omitted.")

    def _reject_column(self, name: str) -> None:
        self._rejected_names.add(name)
        self._row_bytes.pop(name, None)
        self._frames = [pl.DataFrame([x for x in frame if x.name != name]) for frame in self._frames]

    def take_rows(self, row_indices: pl.Series) -> list[pl.Series]:
        """Return each column at `row_indices`, which count the samples of all batches."""
        columns = [column.gather(row_indices) for column in pl.concat(self._frames, how="diagonal_relaxed")]
        self._frames.clear()
        return [_infer_cell_type(x) if x.name in self._untyped_names else x for x in columns if x.count()]


def _read_cells(batch: Batch, name: str) -> list[Any]:
    """Return one value per sample. A list with one item for each of a record's samples is distributed."""
    column = batch.records.get_column(name)
    if batch.sample_counts is None:
        return column
    return list(
        chain.from_iterable(
            value if isinstance(value, list) and len(value) == count else [value] * count
            for value, count in zip(column, batch.sample_counts, strict=True)
        )
    )


def _build_series(cells: list[Any]) -> pl.Series | None:
    """Return `cells` as a typed series, or None if one is a container or a long text."""
    types = set(map(type, cells)) - {type(None)}
    if any(issubclass(cell_type, list | tuple | dict | set | bytes) for cell_type in types):
        return None
    if float in types:  # pandas writes a missing value of any type as NaN
        cells = [cell if cell == cell else None for cell in cells]
        types = set(map(type, cells)) - {type(None)}
    if types <= {bool}:
        return pl.Series(cells, dtype=pl.Boolean)
    if types <= {int, float}:
        series = pl.Series(cells, dtype=pl.Int64 if types == {int} else pl.Float64, strict=False)
        if series.null_count() == cells.count(None):  # otherwise an integer overflowed
            return series
    if types != {str}:
        cells = [
            cell if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)
            for cell in cells
        ]
    distinct = set(filter(None, cells))
    if max(map(len, distinct), default=0) > MAX_TEXT_CHARACTERS:
        return None
    if not all(map(str.isascii, distinct)):  # an unpaired surrogate is valid in JSON, but not in UTF-8
        cells = [cell and cell.encode(errors="replace").decode() for cell in cells]
    return pl.Series([cell or None for cell in cells], dtype=pl.String)


def _infer_cell_type(column: pl.Series) -> pl.Series:
    """Convert the strings of a CSV column to Booleans or numbers, if all of them are such."""
    if column.dtype != pl.String:
        return column
    if column.str.contains("(?i)^(true|false)$").all():
        return column.str.to_lowercase() == "true"
    if column.str.contains(_INTEGER_PATTERN).all():
        return column.cast(pl.Int64)
    if column.str.contains(_FLOAT_PATTERN).all():
        return column.cast(pl.Float64).fill_nan(None)
    return column
