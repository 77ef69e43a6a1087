"""The version and the input files that produced an analysis."""

from collections.abc import Iterable
from hashlib import file_digest
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypedDict

from cotlen.data.readers.files import find_files
from cotlen.data.readers.formats import is_auxiliary


class InputFile(TypedDict):
    path: str
    sha256: str


class Provenance(TypedDict):
    version: str  # of cotlen
    inputs: list[InputFile]  # empty for a DataFrame or a list of records


def list_source_files(source: Any) -> list[Path]:
    """Return the files of samples in `source`, an argument of `read_samples`."""
    items = source if isinstance(source, list | tuple | set) else [source]
    return find_files(items, [], is_auxiliary) if all(isinstance(item, str | Path) for item in items) else []


def compute_provenance(paths: Iterable[str | Path | None]) -> Provenance:
    """Return the version, and the digest of each regular file in `paths`. A pipe cannot be read twice."""
    inputs: list[InputFile] = []
    for path in dict.fromkeys(Path(path) for path in paths if path):
        if path.is_file():
            with path.open("rb") as file:
                inputs.append({"path": str(path), "sha256": file_digest(file, "sha256").hexdigest()})
    return {"version": version("cotlen"), "inputs": inputs}
