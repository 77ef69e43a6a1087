"""The field mappings of an analysis, as JSON and as text."""

from collections.abc import Iterator
from typing import TypedDict

from cotlen.data.readers.mapping import FieldMapping

_ROLE_NAMES = {"id": "question", "text": "question_text", "predicted": "answer", "sample_number": "sample"}
_GENERIC_FORMATS = ("Nested", "Keyed")
_MAX_LISTED_MAPPINGS = 5


class MappingSummary(TypedDict):
    files: list[str]  # that share the mapping
    format: str | None  # None for a plain table
    fields: dict[str, str | None]  # by role; None where the format supplies the values
    origins: dict[str, str]  # by role: "flag", "format", "name" or "pattern"
    settings: list[str]  # the other fields that can separate samples
    unused: list[str]  # fields that resemble a budget, a token count or a truncation flag, but have no role
    gold_encoding: str | None  # "option index" or "option text", if gold answers were converted to letters


def summarize_mappings(mappings: list[FieldMapping]) -> list[MappingSummary]:
    """Return one summary for each distinct mapping."""
    summaries: dict[str, MappingSummary] = {}
    for mapping in mappings:
        names = {role: _ROLE_NAMES.get(role, role) for role in mapping.fields}
        summary: MappingSummary = {
            "files": [],
            "format": None if mapping.format in _GENERIC_FORMATS else mapping.format,
            "fields": {names[role]: None if x.startswith("@") else x for role, x in mapping.fields.items()},
            "origins": {names[role]: origin for role, origin in mapping.origins.items()},
            "settings": [*mapping.list_group("decoding"), *mapping.list_group("prompt")],
            "unused": mapping.list_group("unused"),
            "gold_encoding": mapping.gold_encoding,
        }
        summaries.setdefault(repr(summary), summary)["files"].append(mapping.file)
    return list(summaries.values())


def describe_mappings(summaries: list[MappingSummary]) -> Iterator[str]:
    """Yield one line for each of the first `summaries`."""
    for summary in summaries[:_MAX_LISTED_MAPPINGS]:
        first_file, *other_files = summary["files"]
        fields = [
            f"{role}={path}" + (" (inferred)" if summary["origins"][role] == "pattern" else "")
            for role, path in summary["fields"].items()
            if path
        ]
        fields += [f"setting={path}" for path in summary["settings"]]
        parts = [", ".join(fields)]
        if roles := [role for role, path in summary["fields"].items() if path is None]:
            parts.insert(0, f"{', '.join(roles)} from the {summary['format'] or 'nested'} format")
        if summary["gold_encoding"]:
            parts.append(f"each gold answer is an {summary['gold_encoding']}, and is read as its letter")
        files = first_file + (f" and {len(other_files):,} more" if other_files else "")
        yield f"Fields of {files}: {'; '.join(filter(None, parts))}."
    if len(summaries) > _MAX_LISTED_MAPPINGS:
        yield f"--json lists all {len(summaries):,} field mappings."
