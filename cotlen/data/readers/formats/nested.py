"""Any other record: flat, holding a list of rows, or holding one object per model."""

import re
from collections.abc import Iterator
from typing import Any

from cotlen.data.readers import name_patterns
from cotlen.data.readers.fields import (
    DEFAULT_FIELD_NAMES,
    format_field_list,
    get_nested_value,
    get_role_names,
    normalize_name,
)
from cotlen.data.readers.files import LocatedRecord
from cotlen.data.readers.formats.base import Format, Record, Source
from cotlen.data.readers.formats.completions import read_prompt
from cotlen.errors import require

_QUESTION_NAMES = get_role_names("id", "text", "gold", "answer")
_RESPONSE_NAMES = set(map(normalize_name, DEFAULT_FIELD_NAMES["response"][0].split()))
_ROW_ID_NAMES = get_role_names("row_id")
_NUMBERED_RESPONSE = re.compile(r"(?:response|completion|output|generation|sample)\d{1,3}")
_MIN_NUMBERED_RESPONSES = 3  # two are usually a pair from different models
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}


class Nested(Format):
    priority = 3

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.fields = source.fields
        flags = (self.fields.response, self.fields.length)
        self.named = {normalize_name(name.partition(".")[0]) for name in flags if name}
        self.model_keys = [] if self.fields.response else self._find_model_keys()
        self.sample_keys = [] if self.fields.response else self._find_sample_keys()

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return True

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        if self.fields.records:
            return self._read_rows(record, self.fields.records)
        if self.model_keys:
            return self._read_models(record)
        if self.sample_keys:
            record = {name: value for name, value in record.items() if name not in self.sample_keys} | {
                "responses": [record.get(key) for key in self.sample_keys]
            }
        return self._read_record(record)

    def _find_sample_keys(self) -> list[str]:
        """Return the keys of a wide table that has one response in each, such as `response_1`."""
        record = next(iter(self.source.head), {})
        keys = [key for key in record if _NUMBERED_RESPONSE.fullmatch(normalize_name(key))]
        if len(keys) < _MIN_NUMBERED_RESPONSES or not _RESPONSE_NAMES.isdisjoint(map(normalize_name, record)):
            return []
        if not any(name_patterns.is_prose(row.get(keys[0])) for row in self.source.head):
            return []
        self.add_note(f"{keys[0]} to {keys[-1]} are read as samples of one model.")
        return keys

    def _find_model_keys(self) -> list[str]:
        """Return the keys of two or more objects that each hold a response to the record's question."""
        for record in self.source.head:
            if any(normalize_name(name) in _RESPONSE_NAMES for name in record):
                return []
            keys = [
                key
                for key, value in record.items()
                if isinstance(value, dict) and name_patterns.has_response(value)
            ]
            keys = [key for key in keys if not name_patterns.is_reference(key)]
            if len(keys) > 1 and name_patterns.find_question_field(record):
                return keys if all(record[key].keys() == record[keys[0]].keys() for key in keys) else []
        return []

    def _read_models(self, record: Record) -> Iterator[LocatedRecord]:
        self.add_note(f"{', '.join(self.model_keys)} are each read as a model.")
        outer = {name: value for name, value in record.items() if name not in self.model_keys}
        for key in self.model_keys:
            if record.get(key) is not None:
                yield f", {key}", outer | record[key] | {"@model": key}

    def _read_record(self, record: Record) -> Iterator[LocatedRecord]:
        if list in map(type, record.values()):
            holders = [name for name, value in record.items() if self._holds_rows(value)]
            if holders and not self._has_own_response(record, holders):
                require(
                    len(holders) == 1,
                    f"{' and '.join(holders)} could each hold the rows: choose one with --records",
                )
                return self._read_rows(record, holders[0])
            record = _read_conversation(record)
        return iter([("", record)])

    def _has_own_response(self, record: Record, holders: list[str]) -> bool:
        if self.fields.response:
            return self.fields.response in record.keys() - set(holders)
        names = {normalize_name(name) for name, value in record.items() if isinstance(value, str)}
        is_plural = any(normalize_name(name) in _RESPONSE_NAMES for name in holders)
        return bool(names & _RESPONSE_NAMES and name_patterns.find_question_field(record)) and not is_plural

    def _read_rows(self, record: Record, key: str) -> Iterator[LocatedRecord]:
        """Yield the rows under `key`, each with the other fields of `record`."""
        rows = get_nested_value(record, key)
        require(
            isinstance(rows, list),
            f"--records names {key!r}, which holds no list. {format_field_list(record)}",
        )
        outer = {name: value for name, value in record.items() if name != key.partition(".")[0]}
        # A question's own id and answer override those of its samples; a run's id does not.
        is_question = any(normalize_name(name) in _QUESTION_NAMES for name in outer)
        if not rows:
            self.add_note(f"some records have nothing under {key!r}, and add no samples.")
        for number, row in enumerate(rows, 1):
            require(isinstance(row, dict), f"item {number} of {key!r} is not an object")
            for suffix, flat in self._read_record(row):
                yield f", item {number} of {key}{suffix}", flat | outer if is_question else outer | flat

    def _holds_rows(self, value: Any) -> bool:
        if not (isinstance(value, list) and value and isinstance(value[0], dict)):
            return False
        if "role" in value[0] or value[0].get("type") in ("text", "reasoning", "thinking"):
            return False  # chat messages, or the parts of one
        return any(
            isinstance(row, dict)
            and (name_patterns.is_sample(row) or not self.named.isdisjoint(map(normalize_name, row)))
            for row in value
        ) or any(map(self._holds_rows, value[0].values()))


def _read_conversation(record: Record) -> Record:
    """Return `record` with its conversation as `messages`, and the user's turn as a missing `prompt`."""
    key = next((name for name in ("messages", "conversations", "conversation") if name in record), None)
    if key is None or not isinstance(record[key], list) or not all(isinstance(x, dict) for x in record[key]):
        return record
    messages = [
        {"role": _SHAREGPT_ROLES.get(turn["from"], turn["from"]), "content": turn.get("value")}
        if "from" in turn
        else turn
        for turn in record[key]
    ]
    record = {name: value for name, value in record.items() if name != key} | {"messages": messages}
    if name_patterns.find_question_field(record) or not _ROW_ID_NAMES.isdisjoint(map(normalize_name, record)):
        return record
    return record | {"prompt": read_prompt(messages)}
