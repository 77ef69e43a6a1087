"""Read and write the store's files, so that a damaged one is reported by its path and with a remedy.

Parquet and safetensors detect truncation, but neither detects changed data. The writers here therefore put the
file's SHA-256 in its own metadata, computed with zeros in place of the digest. A file with no digest is still read.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cotlen.errors import CotlenError, require
from cotlen.utils.files import write_atomically

if TYPE_CHECKING:
    from torch import Tensor

_CHECKSUM_PREFIX = b"cotlen-sha256:"
_ZERO_DIGEST = b"0" * 64
_CHECKSUM_METADATA = {"checksum": (_CHECKSUM_PREFIX + _ZERO_DIGEST).decode()}


class DamagedFileError(CotlenError):
    """A stored file is missing or cannot be decoded."""


@contextmanager
def report_damage(path: Path, remedy: str) -> Iterator[None]:
    """Convert a failure to decode `path` within the block to a `DamagedFileError` that ends with `remedy`.

    Errors that say nothing about the content, such as a denied permission, pass through.
    """
    try:
        yield
    except FileNotFoundError:
        raise DamagedFileError(f"{path} is missing; {remedy}") from None
    except (DamagedFileError, ImportError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = f"no entry {error}" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
        raise DamagedFileError(f"{path} is damaged ({cause[:120]}); {remedy}") from None


def read_json(path: Path, remedy: str, required_keys: Iterable[str] = ()) -> dict[str, Any]:
    """Read a JSON object that has all of `required_keys`."""
    with report_damage(path, remedy):
        return _parse_json_object(_read_content(path), required_keys)


def read_table(path: Path, remedy: str, required_columns: Iterable[str] = ()) -> pl.DataFrame:
    """Read a Parquet file that has all of `required_columns`."""
    with report_damage(path, remedy):
        table = pl.read_parquet(_read_verified_content(path))
        require_names(table.columns, required_columns)
        return table


def read_table_metadata(path: Path, remedy: str, required_keys: Iterable[str] = ()) -> dict[str, Any]:
    """Read the `metadata` that `write_table` stored, which must have all of `required_keys`."""
    with report_damage(path, remedy):
        metadata = pl.read_parquet_metadata(_read_verified_content(path))
        return _parse_json_object(metadata["cotlen"], required_keys)


def write_table(
    path: Path, table: pl.DataFrame, metadata: Mapping[str, Any] | None = None, **options: Any
) -> None:
    """Write a Parquet file atomically, with a checksum. `options` go to `DataFrame.write_parquet`."""
    entries = {} if metadata is None else {"cotlen": json.dumps(metadata)}
    buffer = BytesIO()  # polars reports a failed write to a path as its own error type, not as an OSError
    table.write_parquet(buffer, metadata=entries | _CHECKSUM_METADATA, **options)
    _write_with_checksum(path, buffer.getvalue())


def read_tensors(path: Path, remedy: str) -> dict[str, "Tensor"]:
    """Read a safetensors file onto the CPU."""
    from safetensors.torch import load

    with report_damage(path, remedy):
        return load(_read_verified_content(path))


def write_tensors(path: Path, tensors: Mapping[str, "Tensor"]) -> None:
    """Write a safetensors file atomically, with a checksum."""
    from safetensors.torch import save

    contiguous = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    _write_with_checksum(path, save(contiguous, _CHECKSUM_METADATA))


def require_names(present: Iterable[str], required: Iterable[str]) -> None:
    """Raise `CotlenError` unless every name in `required` is in `present`."""
    missing = sorted(set(required) - set(present))
    require(not missing, f"it lacks {', '.join(missing)}")


def _parse_json_object(text: str | bytes, required_keys: Iterable[str]) -> dict[str, Any]:
    value = json.loads(text)
    require(isinstance(value, dict), "not a JSON object")
    require_names(value, required_keys)
    return value


def _read_content(path: Path) -> bytes:
    content = path.read_bytes()
    require(content, "it is empty")
    return content


def _read_verified_content(path: Path) -> bytes:
    content = _read_content(path)
    require(_insert_checksum(content) == content, "its checksum does not match")
    return content


def _write_with_checksum(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(_insert_checksum(content))


def _insert_checksum(content: bytes) -> bytes:
    """Return `content` with the correct digest after its last checksum prefix, if it has one."""
    head, prefix, tail = content.rpartition(_CHECKSUM_PREFIX)
    if not prefix:
        return content
    tail = tail[len(_ZERO_DIGEST) :]
    digest = sha256(b"".join([head, prefix, _ZERO_DIGEST, tail])).hexdigest()
    return b"".join([head, prefix, digest.encode(), tail])
