"""Atomic writes: a killed process or a full disk leaves either the old content or the new."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file, or for a new directory of files. It replaces `path` once it is on disk.

    A replaced file keeps its permissions, and a symbolic link keeps pointing to it.
    """
    if path.exists() and not (path.is_file() or path.is_dir()):
        yield path  # a device or a pipe, such as /dev/stdout, must not be replaced
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path.resolve()
    temporary_path = target.with_name(f".{target.name}.{uuid4().hex}.draft")
    try:
        yield temporary_path
        for file in temporary_path.iterdir() if temporary_path.is_dir() else [temporary_path]:
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        if target.is_file():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    except OSError as error:
        if error.errno and str(error.filename or temporary_path).startswith(str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        _remove_path(temporary_path)


def remove_stale_files(path: Path) -> None:
    """Remove the temporary files of `path` that killed writers left. The caller must be its only writer."""
    for temporary_path in path.parent.glob(f".{path.name}.*.draft"):
        _remove_path(temporary_path)


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()
