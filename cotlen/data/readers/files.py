"""Stream the records of a JSONL, JSON, CSV, Parquet or Inspect file, each with its location."""

import csv
import gzip
import io
import json
import re
import shlex
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from cotlen.data.readers.fields import KNOWN_FIELD_NAMES, get_role_names, normalize_name
from cotlen.errors import CotlenError, require

LocatedRecord = tuple[str, Any]  # a location such as "line 12", and the record

SEED_PATTERN = r"(?i:seed|rs|trial|repeat|rep)[-_=]?(\d+)"

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".eval")
_PARQUET_CHUNK_SIZE = 20_000
_MAX_TITLE_ROWS = 20
_ANSWER_NAMES = get_role_names("gold", "answer", "predicted")
_SUMMARY_LABEL = re.compile(
    r"(?i)\W*(?:(?P<total>(?:.{0,60} |sub-?)?totals?(?: \(.{0,60}\))?)|sum|average|avg|mean|median|overall|count)\W*"
)
_SUMMARY_VALUE = re.compile(r"[-\d.,%'\s]*|#.*")  # "#DIV/0!" is the mean of a text column
_JSON_SEPARATOR = re.compile(r"[\s,]*")


def get_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def get_stem(path: Path) -> str:
    return re.sub(r"(?i)\.\w+(\.gz)?$", "", path.name) if get_suffix(path) else path.name


def find_files(
    sources: Iterable[Any], notes: list[str], is_auxiliary: Callable[[Path, Collection[Path]], bool]
) -> list[Path]:
    """Return the files in `sources` and in its directories, each once, except those that `is_auxiliary`."""
    selected: dict[Path, Path] = {}
    for source in map(Path, sources):
        require(source.exists(), f"{source}: no such file or directory")
        files = [source]
        if source.is_dir():
            contents = sorted(
                p for p in source.rglob("*") if p.is_file() and not _is_hidden(p.relative_to(source))
            )
            resolved = {path.resolve() for path in contents}
            files = [
                path
                for path in contents
                if get_suffix(path) in _SUFFIXES and not is_auxiliary(path, resolved)
            ]
            if skipped_paths := sorted(set(contents) - set(files)):
                names = ", ".join(path.name for path in skipped_paths[:5]) + (
                    ", ..." if len(skipped_paths) > 5 else ""
                )
                notes.append(
                    f"{source}: skipped {len(skipped_paths)} file(s) that hold no further samples ({names})."
                )
            require(files, f"{source} holds no JSONL, JSON, CSV, Parquet or .eval file of samples")
        for path in files:
            if selected.setdefault(path.resolve(), path) is not path:
                notes.append(f"{path} was named twice and is read once.")
    require(selected, "no file was given")
    summaries = [path for path in selected.values() if is_auxiliary(path, selected)]
    notes += [f"{path} holds no further samples, and was skipped." for path in summaries]
    return [path for path in selected.values() if path not in summaries] or summaries


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def read_records(
    path: Path, notes: list[str], user_field_names: Iterable[str] = ()
) -> Iterator[LocatedRecord]:
    """Yield the records of `path` in order. `user_field_names` help to locate a CSV header."""
    suffix = get_suffix(path)
    require(
        suffix in _SUFFIXES, f"{path}: the name must end in one of {', '.join(_SUFFIXES)}, or that and .gz"
    )
    is_gzipped = path.name.lower().endswith(".gz")
    try:
        if suffix == ".parquet":
            yield from iterate_polars_records(_iterate_parquet_frames(path, is_gzipped))
            return
        if suffix == ".eval":
            yield from _read_eval_archive(path)
            return
        newline = "" if suffix in (".csv", ".tsv") else None
        with (gzip.open if is_gzipped else open)(path, "rt", encoding="utf-8-sig", newline=newline) as text:
            if suffix in (".csv", ".tsv"):
                known_names = KNOWN_FIELD_NAMES | set(map(normalize_name, user_field_names))
                yield from skip_summary_rows(_iterate_csv(text, path, notes, known_names), str(path), notes)
            else:
                yield from (_iterate_json if suffix == ".json" else _iterate_json_lines)(text, path)
    except UnicodeDecodeError:
        raise CotlenError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, pl.exceptions.PolarsError) as error:
        raise CotlenError(f"{path} is damaged or cut short: {str(error).splitlines()[0]}") from None


def _read_eval_archive(path: Path) -> Iterator[LocatedRecord]:
    """Yield each sample of an Inspect `.eval` archive as a JSON log with that one sample."""
    with zipfile.ZipFile(path) as archive:
        # A retried sample is stored again under one name, and `ZipFile.read` returns the last entry.
        names = dict.fromkeys(archive.namelist())
        # A log has no header.json until the evaluation ends.
        header_name = next((name for name in ("header.json", "_journal/start.json") if name in names), "")
        require(header_name, f"{path} is not an Inspect log: it has no header.json")
        header = {"status": "started"} | _read_member(archive, header_name, path)
        for name in names:
            if name.startswith("samples/") and name.endswith(".json"):
                sample = _read_member(archive, name, path)
                for transcript_key in ("events", "attachments"):  # most of the size, and not used
                    sample.pop(transcript_key, None)
                yield name, header | {"samples": [sample]}


def _read_member(archive: zipfile.ZipFile, name: str, path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(archive.read(name)))
    except NotImplementedError:
        command = shlex.join(
            ["inspect", "log", "convert", "--to", "json", "--output-dir", "json-logs", str(path)]
        )
        raise CotlenError(
            f"{path} is compressed with Zstandard, which needs Python 3.14 or later. Or convert it: {command}"
        ) from None
    except Exception as error:  # each decompressor raises its own type
        raise CotlenError(f"{path}, {name} is damaged: {error}") from None


def _iterate_parquet_frames(path: Path, is_gzipped: bool) -> Iterator[pl.DataFrame]:
    table = pl.scan_parquet(
        io.BytesIO(gzip.decompress(path.read_bytes())) if is_gzipped else path, glob=False
    )
    remaining_count = table.select(pl.len()).collect().item()
    for frame in table.collect_batches(chunk_size=_PARQUET_CHUNK_SIZE, lazy=True):
        remaining_count -= frame.height
        yield frame
    if remaining_count:  # older versions of Polars end the batches at an error, without raising it
        raise EOFError(f"{remaining_count:,} rows could not be read")


def iterate_polars_records(frames: Iterable[pl.DataFrame]) -> Iterator[LocatedRecord]:
    rows = chain.from_iterable(frame.iter_rows(named=True) for frame in frames)
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def iterate_pandas_records(frame: Any) -> Iterator[LocatedRecord]:
    """Yield the rows of `frame`. Converting its text columns to Polars would require pyarrow."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    for number, row in enumerate(rows, 1):
        values = (value.tolist() if hasattr(value, "tolist") else value for value in row)
        yield f"row {number}", dict(zip(names, values, strict=True))


def _build_json_error(path: Path, line: int, error: Exception) -> CotlenError:
    cause = "nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
    return CotlenError(f"{path}, line {line}: not valid JSON ({cause})")


def _iterate_json_lines(text: IO[str], path: Path) -> Iterator[LocatedRecord]:
    is_first_record = True
    for number, line in enumerate(text, 1):
        if not line.isspace():
            if is_first_record and (line.lstrip().startswith("[") or line.strip() == "{"):
                yield from _iterate_json(
                    text, path, line, number
                )  # an array or indented objects, despite the suffix
                return
            is_first_record = False
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _build_json_error(path, number, error) from None
            yield f"line {number}", record


def _iterate_json(text: IO[str], path: Path, buffer: str = "", line: int = 1) -> Iterator[LocatedRecord]:
    """Stream the items of a top-level array, or the top-level objects.

    `buffer` is the part of `text` that was already read, and `line` is its line number.
    """
    decode = json.JSONDecoder().raw_decode
    offset = 0
    is_in_array = False
    while True:
        start = _JSON_SEPARATOR.match(buffer, offset).end()  # type: ignore[union-attr]
        line += buffer.count("\n", offset, start)
        offset = start
        if buffer.startswith("]" if is_in_array else "[", offset):
            is_in_array = not is_in_array
            offset += 1
            continue
        try:
            record, end = decode(buffer, offset)
        except (ValueError, RecursionError) as error:
            chunk = text.read(max(1 << 22, 3 * (len(buffer) - offset)))
            if chunk:  # the value may merely run past the buffer
                buffer = buffer[offset:] + chunk
                offset = 0
                continue
            if offset == len(buffer):
                require(
                    not is_in_array, f"{path}, line {line}: the list is never closed; the file is cut short"
                )
                return
            raise _build_json_error(
                path, line + buffer.count("\n", offset, getattr(error, "pos", offset)), error
            ) from None
        yield f"line {line}", record
        line += buffer.count("\n", offset, end)
        offset = end


def _find_header(first_lines: list[str], known_names: set[str]) -> tuple[int, str]:
    """Return the index and delimiter of the first line with two `known_names`, or else with any text."""
    for index, line in enumerate(first_lines):
        for delimiter in ",;\t|":
            if len(known_names & set(map(normalize_name, line.replace('"', "").split(delimiter)))) >= 2:
                return index, delimiter
    index = next((i for i, line in enumerate(first_lines) if line.strip()), 0)
    return index, max(",;\t", key="".join(first_lines[index : index + 1]).count)


def _iterate_csv(
    text: IO[str], path: Path, notes: list[str], known_names: set[str]
) -> Iterator[LocatedRecord]:
    csv.field_size_limit(2**31 - 1)  # the default is shorter than a long reasoning trace
    first_lines = list(islice(text, _MAX_TITLE_ROWS))
    header_index, delimiter = _find_header(first_lines, known_names)
    if any(line.strip(delimiter + " \r\n") for line in first_lines[:header_index]):
        notes.append(f"{path}: the header is on line {header_index + 1}; the lines above it were skipped.")
    rows = csv.reader(chain(first_lines[header_index:], text), delimiter=delimiter, strict=True)
    line = header_index + 1
    try:
        header = [name.strip() for name in next(rows, [])]
        duplicate_names = [name for name, count in Counter(header).items() if name and count > 1]
        require(
            not any(map(str.isdigit, header)) or not known_names.isdisjoint(map(normalize_name, header)),
            f"{path}, line {line} holds data: the file needs a header row that names its columns",
        )
        require(
            not duplicate_names, f"{path}, line {line}: the header names {duplicate_names} more than once"
        )
        line = header_index + rows.line_num + 1
        for row in rows:
            if any(cell and not cell.isspace() for cell in row):
                if any(row[len(header) :]) or any(header[len(row) :]):
                    raise csv.Error(f"{len(row)} cells under a header of {len(header)}")
                if row[0].strip() == header[0] and [cell.strip() for cell in row] == header:
                    raise csv.Error("the header is repeated")
                record: dict[str, Any] = {
                    name: cell or None for name, cell in zip(header, row, strict=False) if name
                }
                if delimiter == ";":
                    _reject_decimal_commas(record)
                yield f"line {line}", record
            line = header_index + rows.line_num + 1
    except csv.Error as error:
        raise CotlenError(f"{path}, line {line}: broken CSV row ({error})") from None


def _reject_decimal_commas(record: dict[str, Any]) -> None:
    """In an answer, "1,5" could be a decimal or a list."""
    for name, cell in record.items():
        if cell and re.fullmatch(r"\s*-?\d+,\d+\s*", cell) and normalize_name(name) in _ANSWER_NAMES:
            raise csv.Error(
                f"{name} is {cell!r}: write a decimal with a point, a list with a space after its comma"
            )


def _match_summary_label(record: dict[str, Any]) -> re.Match[str] | None:
    """Match the label of a row that has only numbers after a label such as "Total"."""
    cells = (cell for cell in record.values() if cell is not None)
    label = _SUMMARY_LABEL.fullmatch(str(next(cells, "")))
    return label if label and all(_SUMMARY_VALUE.fullmatch(str(cell)) for cell in cells) else None


def skip_summary_rows(
    records: Iterable[LocatedRecord], name: str, notes: list[str]
) -> Iterator[LocatedRecord]:
    """Yield `records` without a spreadsheet's totals, and without the averages below its last data row."""
    pending: list[tuple[str, LocatedRecord]] = []  # a label such as "mean" may also name a method
    skipped = []
    for location, record in records:
        label = _match_summary_label(record)
        if label and label["total"]:
            skipped.append(location)
        elif label:
            pending.append((label[0], (location, record)))
        else:
            yield from (row for _, row in pending)
            pending.clear()
            yield location, record
    if len(dict(pending)) < len(pending):
        yield from (row for _, row in pending)
    else:
        skipped += [location for _, (location, _) in pending]
    if skipped:
        notes.append(f"{name}: skipped {len(skipped)} row(s) of totals or averages, first on {skipped[0]}.")
