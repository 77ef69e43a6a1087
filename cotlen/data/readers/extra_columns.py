"""Carry the scalar fields that have no role into the sample table, under their own names."""

from collections.abc import Iterable
from itertools import chain
from pathlib import PurePath
from typing import Any

import polars as pl

from cotlen.data.readers.columns import Batch
from cotlen.data.readers.fields import KNOWN_FIELD_NAMES, get_role_names, normalize_name

MAX_TEXT_CHARACTERS = 200
MAX_ROW_BYTES = 400  # over all extra columns

_CONTAINERS = ("metadata", "doc")  # where harnesses store the user's own fields
# An unused field with any other default name would take over its role when the sample table is read again.
_RETAINED_NAMES = get_role_names("temperature", "top_p", "top_k", "max_tokens", "score")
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
        self._chunks: dict[str, list[tuple[int, pl.Series]]] = {}  # each chunk with its first row's index
        self._row_bytes: dict[str, float] = {}
        self._rejected_names: set[str] = set()
        self._untyped_names: set[str] = set()  # from CSV or TSV, where every cell is a string
        self.row_count = 0

    def add_batch(self, batch: Batch) -> None:
        """Store the extra fields of `batch`, whose roles must already be resolved."""
        is_untyped = not {".csv", ".tsv"}.isdisjoint(PurePath(batch.name.lower()).suffixes)
        for name in self._list_candidates(batch):
            series = _build_series(_read_cells(batch, name))
            if series is None:
                self._reject_column(name)
            elif series.count():
                self._store_chunk(name, series)
                if is_untyped:
                    self._untyped_names.add(name)
        self.row_count += len(batch.locations)

    def _list_candidates(self, batch: Batch) -> list[str]:
        paths = {name: name for name in batch.field_names}
        for container in _CONTAINERS:
            objects = batch.get_raw_column(container) if container in batch.field_names else []
            keys = dict.fromkeys(chain.from_iterable(value for value in objects if isinstance(value, dict)))
            paths |= {f"{container}.{key}": str(key) for key in keys}
        used_fields = batch.get_used_fields()
        return [
            path
            for path, key in paths.items()
            if path.strip()
            and path not in self._rejected_names
            and path not in used_fields
            and normalize_name(key) not in self._reserved_names
        ]

    def _store_chunk(self, name: str, series: pl.Series) -> None:
        row_bytes = series.estimated_size() / len(series) + _STRING_VIEW_BYTES * (series.dtype == pl.String)
        self._row_bytes[name] = max(row_bytes, self._row_bytes.get(name, 0))
        self._chunks.setdefault(name, []).append((self.row_count, series))
        while sum(self._row_bytes.values()) > MAX_ROW_BYTES:
            widest = max(reversed(self._row_bytes), key=self._row_bytes.__getitem__)
            self._reject_column(widest)
            self._notes.append(
                f"Extra fields exceed {MAX_ROW_BYTES} bytes per row, so the sample table omits the widest."
            )

    def _reject_column(self, name: str) -> None:
        self._rejected_names.add(name)
        self._chunks.pop(name, None)
        self._row_bytes.pop(name, None)

    def take_rows(self, row_indices: pl.Series) -> list[pl.Series]:
        """Return each column at `row_indices`, which count the samples of all batches, and free the chunks."""
        columns = []
        for name in list(self._chunks):
            column = _concatenate_chunks(self._chunks.pop(name), self.row_count).gather(row_indices)
            if name in self._untyped_names and column.dtype == pl.String:
                column = _infer_cell_type(column)
            if column.count():
                columns.append(column.alias(name))
        return columns


def _read_cells(batch: Batch, name: str) -> list[Any]:
    """Return one value per sample. A list with one item for each of a record's samples is distributed."""
    column = batch.get_raw_column(name)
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


def _concatenate_chunks(chunks: list[tuple[int, pl.Series]], row_count: int) -> pl.Series:
    """Return `row_count` values of a common type, with nulls where a batch lacked the field."""
    dtypes = {series.dtype for _, series in chunks}
    is_numeric = dtypes == {pl.Int64, pl.Float64}
    dtype = dtypes.pop() if len(dtypes) == 1 else pl.Float64 if is_numeric else pl.String
    column = pl.Series(dtype=dtype)
    for start, series in chunks:
        column = column.extend_constant(None, start - len(column)).append(series.cast(dtype))
    return column.extend_constant(None, row_count - len(column))


def _infer_cell_type(column: pl.Series) -> pl.Series:
    """Convert the strings of a CSV column to Booleans or numbers, if all of them are such."""
    if column.str.contains("(?i)^(true|false)$").all():
        return column.str.to_lowercase() == "true"
    if column.str.contains(_INTEGER_PATTERN).all():
        return column.cast(pl.Int64)
    if column.str.contains(_FLOAT_PATTERN).all():
        return column.cast(pl.Float64).fill_nan(None)
    return column
