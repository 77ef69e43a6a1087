"""From files and data frames to batches of typed columns."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from cotlen.data.readers import files
from cotlen.data.readers.columns import Batch
from cotlen.data.readers.fields import Fields
from cotlen.data.readers.formats import flatten_records, is_auxiliary
from cotlen.data.readers.gold import GoldFile
from cotlen.errors import CotlenError, require

_BATCH_RECORDS, _BATCH_CHARACTERS = 20_000, 20_000_000
_SEED_IN_PATH = re.compile(rf"[-_.]?(?<![A-Za-z]){files.SEED_PATTERN}(?![A-Za-z\d])")


def read_batches(source: Any, fields: Fields, notes: list[str]) -> Iterator[tuple[str, Batch]]:
    """Each batch of a path, several paths, a data frame or a list of records, with its file's short name."""
    gold_file = GoldFile(fields, notes) if fields.gold_file else None
    for label, path, records in _iterate_sources(source, fields, notes):
        name = str(path or "the table")
        flat_records = flatten_records(records, path, fields, notes)
        path_seeds = _SEED_IN_PATH.findall(path.as_posix()) if path else []
        file_state: dict[str, Any] = {}
        is_empty = True
        for first in flat_records:
            # Long records give smaller batches, which bounds peak memory.
            located_records = [
                first,
                *islice(flat_records, min(_BATCH_RECORDS, 50 + _BATCH_CHARACTERS // len(repr(first)))),
            ]
            batch = Batch(located_records, name, fields, file_state)
            batch.infer_roles(notes)
            if gold_file:
                gold_file.join(batch)
            if path_seeds and not batch.has_role("seed"):
                batch.set_role("seed", path_seeds[-1:] * len(located_records))
            if batch.sample_counts and 0 in batch.sample_counts:
                notes.append(
                    f"{name}, {batch.record_locations[batch.sample_counts.index(0)]}: the list of samples is empty."
                )
            is_empty = False
            if batch.locations:
                yield label, batch
        require(not is_empty, f"{name} holds no records")


def _label_files(paths: list[Path], notes: list[str]) -> list[str]:
    """Return a short name for each of `paths`. Paths that differ only in a seed share one."""
    unseeded = [Path(_SEED_IN_PATH.sub("", path.absolute().as_posix())) for path in paths]
    counts = Counter(unseeded)
    stems = {
        key: files.get_stem(path) if counts[key] == 1 else files.get_stem(key).strip("-_.") or key.parent.name
        for path, key in zip(paths, unseeded, strict=True)
    }
    if len(counts) < len(paths):
        notes.append("Files whose paths differ only in a seed are read as one run.")
    if len(set(stems.values())) == len(stems):
        return [stems[key] for key in unseeded]
    return [str(path if counts[key] == 1 else key) for path, key in zip(paths, unseeded, strict=True)]


def _iterate_sources(
    source: Any, fields: Fields, notes: list[str]
) -> Iterator[tuple[str, Path | None, Iterator[files.LocatedRecord]]]:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        yield "model", None, files.iterate_polars_records([source.lazy().collect()])
    elif hasattr(source, "itertuples"):
        yield "model", None, files.iterate_pandas_records(source)
    elif not isinstance(source, str | PathLike) and not hasattr(source, "__iter__"):
        raise CotlenError(f"expected paths, a DataFrame or a list of records, not {type(source).__name__}")
    else:
        items = [source] if isinstance(source, str | PathLike | dict) else list(source)
        if items and all(isinstance(item, dict) for item in items):
            yield "model", None, ((f"row {number}", item) for number, item in enumerate(items, 1))
            return
        paths = files.find_files(items, notes, is_auxiliary)
        if fields.gold_file:  # it may be in a directory of responses
            paths = [path for path in paths if path.resolve() != Path(fields.gold_file).resolve()]
            require(paths, f"{fields.gold_file} is the gold file, and no file of responses was given")
        for path, label in zip(paths, _label_files(paths, notes), strict=True):
            yield label, path, files.read_records(path, notes, fields.get_names().values())
