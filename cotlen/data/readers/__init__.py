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
from cotlen.data.readers.batch import Batch
from cotlen.data.readers.fields import FieldError, Fields, format_field_list
from cotlen.data.readers.formats import flatten_records, is_auxiliary
from cotlen.data.readers.gold import GoldFile
from cotlen.data.readers.mapping import FieldMapping, MappingResolver
from cotlen.data.readers.option_letters import detect_gold_encoding
from cotlen.data.readers.records import Records
from cotlen.data.readers.required_roles import require_roles
from cotlen.errors import CotlenError, require

_BATCH_RECORDS, _BATCH_CHARACTERS = 20_000, 20_000_000
_SEED_IN_PATH = re.compile(rf"[-_.]?(?<![A-Za-z]){files.SEED_PATTERN}(?![A-Za-z\d])")


def read_batches(
    source: Any, fields: Fields, notes: list[str], has_tokenizer: bool = False
) -> Iterator[tuple[str, Batch]]:
    """Each batch of a path, several paths, a data frame or a list of records, with its file's short name."""
    gold_file = GoldFile(fields, notes) if fields.gold_file else None
    for label, path, located_records in _iterate_sources(source, fields, notes):
        name = str(path or "the table")
        format_name, flat_records = flatten_records(located_records, path, fields, notes)
        path_seeds = _SEED_IN_PATH.findall(path.as_posix()) if path else []
        mapping = FieldMapping(name, format_name)
        seen_paths: set[str] = set()
        for first in flat_records:
            # Long records give smaller batches, which bounds peak memory.
            size = min(_BATCH_RECORDS, 50 + _BATCH_CHARACTERS // len(repr(first)))
            records = Records([first, *islice(flat_records, size)])
            is_first_batch = not seen_paths
            paths = {*records.paths, *filter(records.has_values, records.keys), ""}
            if not paths <= seen_paths:
                _resolve_roles(MappingResolver(mapping, records, fields), is_first_batch, has_tokenizer)
            seen_paths |= paths
            batch = Batch(records, mapping, notes)
            if gold_file:
                gold_file.join(batch)
            if path_seeds and not batch.has_role("seed"):
                batch.set_role("seed", path_seeds[-1:] * len(records.rows))
            if is_first_batch:
                mapping.gold_encoding = detect_gold_encoding(batch)
            if batch.sample_counts and 0 in batch.sample_counts:
                notes.append(
                    f"{name}, {records.locations[batch.sample_counts.index(0)]}: the list of samples is empty."
                )
            if batch.locations:
                yield label, batch
        require(seen_paths, f"{name} holds no records")


def _resolve_roles(resolver: MappingResolver, is_first_batch: bool, has_tokenizer: bool) -> None:
    """Later batches only add optional roles, so a role never changes its field within a file."""
    try:
        if is_first_batch:
            resolver.resolve_all_roles()
            require_roles(resolver, has_tokenizer)
        else:
            resolver.resolve_optional_roles()
    except FieldError as error:
        message = (
            f"{resolver.mapping.file}: {error.args[0]}. {format_field_list(resolver.records.field_names)}"
        )
        raise FieldError(message, error.suggested) from None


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
        yield "model", None, files.skip_summary_rows(files.iterate_pandas_records(source), "the table", notes)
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
