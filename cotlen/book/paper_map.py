"""The numbered parts of the paper, such as "Figure 1a": their labels in the chapters, and their rows in the map."""

import re
from collections.abc import Mapping

from cotlen.book.paths import get_source_directory


def list_parts(source: str) -> list[str]:
    """Split a claim's `source`, such as "Figure 1c; Tables 3, 5", into "Figure 1c", "Table 3" and "Table 5"."""
    groups = re.findall(r"(\w+?)s? ([A-Z\d][\w., ]*)", source)
    return [f"{kind} {number}" for kind, numbers in groups for number in numbers.split(", ")]


def find_label(chapter: str, source: str) -> str:
    """Return the label of the first part in `source` that `chapter` defines, or "" if there is none."""
    text = (get_source_directory() / "notebooks" / f"{chapter}.py").read_text(encoding="utf-8")
    labels = ("paper-" + re.sub(r"[ .]", "-", part.lower()) for part in list_parts(source))
    return next((label for label in labels if f"({label})=" in text), "")


def add_verdicts(map_text: str, verdicts: Mapping[str, str]) -> str:
    """Append the HTML in `verdicts` to the last cell of each part's row in the Markdown `map_text`."""
    return re.sub(r"(?m)^(\| (.+?) \|.*) \|$", lambda row: f"{row[1]}{verdicts.get(row[2], '')} |", map_text)
