"""The version and the input files that produced an analysis."""

from collections.abc import Iterable
from hashlib import file_digest
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict


class InputFile(TypedDict):
    path: str
    sha256: str


class Provenance(TypedDict):
    version: str  # of cotlen
    inputs: list[InputFile]  # empty for a DataFrame or a list of records


def compute_provenance(paths: Iterable[str | Path | None]) -> Provenance:
    """Return the version, and the digest of each regular file in `paths`. A pipe cannot be read twice."""
    inputs: list[InputFile] = []
    for path in dict.fromkeys(Path(path) for path in paths if path):
        if path.is_file():
            with path.open("rb") as file:
                inputs.append({"path": str(path), "sha256": file_digest(file, "sha256").hexdigest()})
    return {"version": version("cotlen"), "inputs": inputs}
