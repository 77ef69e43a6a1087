"""Which files of a site directory cotlen wrote, and so may replace or delete."""

import json
import os
from hashlib import sha256
from pathlib import Path, PurePath

from cotlen.errors import require

MANIFEST_NAME = ".cotlen-manifest.json"
# Each relative path has one digest, or two while an update is in progress.
Manifest = dict[str, list[str]]

_HOSTING_NAMES = {".git", ".gitattributes", ".gitignore", ".nojekyll", ".DS_Store", "CNAME"}
_TITLE_SUFFIX = b"cotlen: when more is less</title>"
_REDIRECT_PAGE = b'<meta http-equiv="Refresh" content="0; url=book/index.html" />'


def compute_digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()


def serialize_manifest(manifest: Manifest) -> bytes:
    return json.dumps({"format": 1, "files": manifest}, indent=1, sort_keys=True).encode()


def read_manifest(site: Path) -> Manifest | None:
    """Return the manifest of `site`, or None for a cotlen site that predates manifests.

    Raise `CotlenError` if `site` is someone else's, or if a file that cotlen wrote has been modified.
    """
    path = site / MANIFEST_NAME
    require(not os.path.lexists(site) or site.is_dir(), f"{site} is not a directory; choose another --out")
    if not os.path.lexists(path):
        if not site.exists() or {entry.name for entry in site.iterdir()} <= _HOSTING_NAMES:
            return {}
        require(
            _is_unlisted_cotlen_site(site),
            f"{site} exists and is not a built book from cotlen; move it away or choose another --out",
        )
        return None
    require_regular_path(site, MANIFEST_NAME)
    try:
        manifest = json.loads(path.read_bytes())["files"]
        is_valid = all(_is_site_path(name) and isinstance(value, list) for name, value in manifest.items())
    except (ValueError, LookupError, TypeError, AttributeError):
        is_valid = False
    require(is_valid, f"{path} is damaged; delete it and build again, or choose another --out")
    for name, digests in manifest.items():
        require_regular_path(site, name)
        require(
            not (site / name).exists() or compute_digest(site / name) in digests,
            f"{site / name} was modified after cotlen wrote it; move or delete it, or choose another --out",
        )
    return manifest


def require_regular_path(site: Path, name: str) -> None:
    """Require that `name` is absent or a regular file, and that no symbolic link leads to it."""
    path = site / name
    for component in (path, *(site / parent for parent in PurePath(name).parents[:-1])):
        has_expected_type = component.is_file() if component == path else component.is_dir()
        require(
            not component.is_symlink() and (has_expected_type or not component.exists()),
            f"{component} was not written by cotlen, which needs that path; move it or choose another --out",
        )


def _is_site_path(name: str) -> bool:
    path = PurePath(name)
    return bool(path.parts) and not path.anchor and not {"..", ".git", MANIFEST_NAME} & set(path.parts)


def _is_unlisted_cotlen_site(site: Path) -> bool:
    """Recognize this book by its Sphinx marker, its redirect page and the title of its front page."""
    redirect_page = site / "index.html"
    front_page = site / "book" / "index.html"
    return (
        all(path.is_file() for path in (site / ".buildinfo", redirect_page, front_page))
        and redirect_page.read_bytes().strip() == _REDIRECT_PAGE
        and _TITLE_SUFFIX in front_page.read_bytes()
    )
