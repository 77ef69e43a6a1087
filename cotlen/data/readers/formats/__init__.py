"""Detect the format of a file and flatten its records. Each module here that defines a `Format` is one format."""

import json
import pkgutil
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib import import_module
from itertools import chain, islice
from pathlib import Path

from cotlen.data.readers.fields import Fields
from cotlen.data.readers.files import LocatedRecord
from cotlen.data.readers.formats.base import Format, Source
from cotlen.data.readers.formats.nested import Nested
from cotlen.errors import CotlenError

_HEAD_RECORD_COUNT = 50


@cache
def load_formats() -> list[type[Format]]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return sorted(Format.__subclasses__(), key=lambda subclass: (subclass.priority, subclass.__name__))


def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
    """Whether `path` is a summary, a configuration or a second copy that a harness wrote beside its samples."""
    return any(subclass.is_auxiliary(path.resolve(), selected) for subclass in load_formats())


def _detect_format(source: Source) -> Format:
    if not source.fields.records:
        for subclass in load_formats():
            if any(subclass.matches(record, source) for record in source.head):
                return subclass(source)
    return Nested(source)


def flatten_records(
    records: Iterable[LocatedRecord], path: Path | None, fields: Fields, notes: list[str]
) -> tuple[str, Iterator[LocatedRecord]]:
    """Return the format's name and the flat records of one file, or of a table if `path` is None."""
    records = iter(records)
    head = list(islice(records, _HEAD_RECORD_COUNT))
    objects = [record for _, record in head if isinstance(record, dict)]
    adapter = _detect_format(Source((path or Path("table")).absolute(), fields, notes, objects))
    return type(adapter).__name__, _iterate_flat_records(
        chain(head, records), adapter, str(path or "the table")
    )


def _iterate_flat_records(
    records: Iterable[LocatedRecord], adapter: Format, name: str
) -> Iterator[LocatedRecord]:
    for location, record in records:
        try:
            if not isinstance(record, dict):
                raise CotlenError(f"a record must be an object, not {json.dumps(record)[:40]}")
            for suffix, flat in adapter.flatten(record):
                yield location + suffix, flat
        except CotlenError as error:
            raise CotlenError(f"{name}, {location}: {error}") from None
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            raise CotlenError(
                f"{name}, {location}: the record lacks part of its format ({error!r})"
            ) from None
