"""The location of the book's sources."""

from pathlib import Path


def get_source_directory() -> Path:
    """Return the directory of the book's sources: inside an installed wheel, or the root of a clone."""
    package = Path(__file__).parents[1]
    return package / "_sources" if (package / "_sources").is_dir() else package.parent
