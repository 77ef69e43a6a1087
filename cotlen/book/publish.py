"""Updating a site directory in place, so that a user's files in it stay and a failure changes nothing."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from cotlen.book.manifest import (
    MANIFEST_NAME,
    Manifest,
    compute_digest,
    read_manifest,
    require_regular_path,
    serialize_manifest,
)
from cotlen.errors import require
from cotlen.utils.files import write_atomically


def require_publishable(site: Path) -> None:
    """Raise `CotlenError` unless `site` is cotlen's to update, and writable."""
    read_manifest(site)
    ancestor = next(path for path in (site, *site.parents) if os.path.lexists(path))
    require(
        ancestor.is_dir() and os.access(ancestor, os.W_OK),
        f"{ancestor} is not a writable directory; choose another --out",
    )


def copy_contents(source: Path, target: Path) -> None:
    """Copy a directory without its modes, which are read-only in some installs."""
    for path in sorted(source.rglob("*")):
        if path.is_file():
            destination = target / path.relative_to(source)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, destination)


def publish_site(build_directory: Path, site: Path) -> None:
    """Replace the files that cotlen wrote in `site` with those of `build_directory`."""
    new_manifest = {
        path.relative_to(build_directory).as_posix(): [compute_digest(path)]
        for path in build_directory.rglob("*")
        if path.is_file()
    }
    old_manifest = _find_replaceable_files(site, new_manifest)
    names = sorted(old_manifest | new_manifest)
    site.mkdir(parents=True, exist_ok=True)
    # Both versions are listed first, so that the next build accepts a site whose update was killed.
    _write_manifest(site, {name: old_manifest.get(name, []) + new_manifest.get(name, []) for name in names})
    with TemporaryDirectory(prefix=".cotlen-", dir=site) as temporary_name, ExitStack() as rollback:
        rollback.callback(_write_manifest, site, old_manifest)
        incoming = Path(temporary_name, "incoming")
        backup = Path(temporary_name, "backup")
        copy_contents(build_directory, incoming)
        for name in names:
            if (site / name).exists():
                _move_file(site / name, backup / name, rollback)
            if name in new_manifest:
                _move_file(incoming / name, site / name, rollback)
        _write_manifest(site, new_manifest)
        rollback.pop_all()
    for name in old_manifest.keys() - new_manifest.keys():
        for parent in PurePath(name).parents[:-1]:
            with suppress(OSError):  # the directory is not empty
                (site / parent).rmdir()


def _find_replaceable_files(site: Path, new_manifest: Manifest) -> Manifest:
    """Return the files that cotlen wrote, and refuse a user's file at any path of `new_manifest`.

    In a cotlen site without a manifest, only the paths of `new_manifest` count as cotlen's.
    """
    stored_manifest = read_manifest(site)
    replaceable = dict(stored_manifest or {})
    for name in sorted(new_manifest.keys() - replaceable.keys()):
        require_regular_path(site, name)
        if (site / name).exists():
            replaceable[name] = [compute_digest(site / name)]
            require(
                stored_manifest is None or replaceable[name] == new_manifest[name],
                f"{site / name} was not written by cotlen, which needs that path; move it or choose another --out",
            )
    return replaceable


def _write_manifest(site: Path, manifest: Manifest) -> None:
    with write_atomically(site / MANIFEST_NAME) as temporary_path:
        temporary_path.write_bytes(serialize_manifest(manifest))


def _move_file(source: Path, target: Path, rollback: ExitStack) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
    rollback.callback(target.rename, source)
