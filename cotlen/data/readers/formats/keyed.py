"""One JSON object whose keys are data: question ids, model names, dataset names or seeds."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cotlen.data.readers import name_patterns
from cotlen.data.readers.fields import KNOWN_FIELD_NAMES, get_role_names, normalize_name
from cotlen.data.readers.files import SEED_PATTERN, LocatedRecord
from cotlen.data.readers.formats.base import Format, Record, Source
from cotlen.data.readers.formats.nested import Nested

KeyedRow = tuple[tuple[str, ...], Record]  # the keys that lead to a row, and the row

_MAX_DEPTH = 3


def _collect_rows(node: Any, keys: tuple[str, ...] = ()) -> list[KeyedRow]:
    """Return the rows under `node`, or nothing unless all of its entries hold rows."""
    if isinstance(node, list):
        is_rows = all(isinstance(row, dict) and "role" not in row for row in node)
        return [(keys, row) for row in node] if is_rows and name_patterns.holds_samples(node) else []
    if not isinstance(node, dict):
        return []
    if any(
        not isinstance(value, dict | list) or normalize_name(key) in KNOWN_FIELD_NAMES
        for key, value in node.items()
    ):
        return [(keys, node)] if keys and name_patterns.is_sample(node) else []
    if len(keys) == _MAX_DEPTH:
        return []
    children = [_collect_rows(value, (*keys, key)) for key, value in node.items() if value]
    return [row for child in children for row in child] if all(children) else []


def _assign_levels(rows: list[KeyedRow]) -> list[str] | None:
    """Return the role of each level of keys, or None if `rows` is an ordinary list of records."""
    depths = {len(keys) for keys, _ in rows}
    if len(depths) != 1:
        return None
    levels = range(depths.pop())
    key_sets = [{keys[level] for keys, _ in rows} for level in levels]
    question_field = name_patterns.find_question_field(rows[0][1])
    if question_field is None:
        question_level = max(levels, key=lambda level: len(key_sets[level]))
        if len(key_sets[question_level]) == 1:
            return None
        questions = [keys[question_level] for keys, _ in rows]
    else:
        questions = [str(row.get(question_field)) for _, row in rows]
    roles = []
    for level in levels:
        questions_by_key = defaultdict(set)
        for (keys, _), question in zip(rows, questions, strict=True):
            questions_by_key[keys[level]].add(question)
        sizes = [len(group) for group in questions_by_key.values()]
        is_partition = len(sizes) > 1 and sum(sizes) == len(set(questions))
        if max(sizes) == 1 and len(sizes) > 1 and (len(set(questions)) > 1 or len(levels) == 1):
            roles.append("question")
        elif all(re.fullmatch(rf"\d{{1,2}}|{SEED_PATTERN}", key) for key in key_sets[level]):
            roles.append("sample_number")
        else:
            roles.append("dataset" if is_partition else "model")
    return roles if "question" in roles else None


class Keyed(Format):
    priority = 2

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return source.is_document and _assign_levels(_collect_rows(record)) is not None

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        rows = _collect_rows(record)
        roles = _assign_levels(rows) or []
        described = ", ".join(f"key_{level} as the {role}" for level, role in enumerate(roles, 1))
        self.add_note(f"the JSON keys are read as fields, outermost first: {described}.")
        question_names = get_role_names("id", "text")
        nested = Nested(self.source)
        for keys, row in rows:
            # A seed is not exposed as a field, where it would look like an experimental condition.
            flat = row | {f"key_{i + 1}": key for i, key in enumerate(keys) if roles[i] != "sample_number"}
            for role in roles:
                label = "/".join(key for key, other in zip(keys, roles, strict=True) if other == role)
                if role == "question":
                    if not any(normalize_name(name) in question_names for name in row):
                        flat["@id"] = label
                elif not any(normalize_name(name) in get_role_names(role) for name in row):
                    flat[f"@{role}"] = label
            for suffix, sample in nested.flatten(flat):
                yield f", key {'/'.join(keys)}{suffix}", sample
