"""Join responses with a separate file of gold answers, by question text or id."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cotlen.data.readers import files, values
from cotlen.data.readers.batch import Batch
from cotlen.data.readers.fields import KNOWN_FIELD_NAMES, Fields, format_field_list, normalize_name
from cotlen.data.readers.mapping import FieldMapping, MappingResolver
from cotlen.data.readers.records import Records
from cotlen.errors import CotlenError, require

_ID_ROLES = ("id", "row_id")


@dataclass(frozen=True)
class GoldRow:
    index: int
    location: str
    gold: str | None
    text: str | None
    dataset: str | None


def _normalize(value: Any) -> str | None:
    text = values.parse_text(value)
    return text and " ".join(text.split())


def _read_field(records: Records, field: str | None) -> list[str | None]:
    return list(map(_normalize, records.get_column(field))) if field else [None] * len(records.rows)


def _read_records(path: Path, fields: Fields, notes: list[str]) -> list[files.LocatedRecord]:
    require(path.is_file(), f"--gold-file {path}: no such file")
    records = list(files.read_records(path, notes, fields.get_names().values()))
    require(records, f"{path} holds no records")
    for location, record in records:
        require(isinstance(record, dict), f"{path}, {location}: a record must be an object")
    document = records[0][1]
    if len(records) > 1 or files.get_suffix(path) != ".json":
        return records
    lists = [
        value
        for value in document.values()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(lists) == 1 and all(isinstance(row, dict) for row in lists[0]):
        return [(f"item {number}", row) for number, row in enumerate(lists[0], 1)]
    if KNOWN_FIELD_NAMES.isdisjoint(map(normalize_name, document)):  # an object from id or question to answer
        return [
            (f"key {key[:40]}", {"id": key} | (value if isinstance(value, dict) else {"gold": value}))
            for key, value in document.items()
        ]
    return records


class GoldFile:
    def __init__(self, fields: Fields, notes: list[str]) -> None:
        self.path = Path(str(fields.gold_file))
        self.table = Records(_read_records(self.path, fields, notes))
        mapping = FieldMapping(str(self.path), "")
        try:
            MappingResolver(mapping, self.table, Fields(gold=fields.gold)).resolve_gold_roles()
            require(mapping.has_role("gold"), "no field holds the gold answer: name it with --gold")
        except CotlenError as error:
            raise CotlenError(f"{self.path}: {error}. {format_field_list(self.table.field_names)}") from None
        self.fields = mapping.fields
        gold_field = self.fields["gold"]
        notes.append(f"The gold answers are {gold_field!r} of {self.path}.")
        texts, datasets = (_read_field(self.table, self.fields.get(role)) for role in ("text", "dataset"))
        self.rows = []
        for index, (location, cell) in enumerate(
            zip(self.table.locations, self.table.get_column(gold_field), strict=True)
        ):
            try:
                self.rows.append(
                    GoldRow(index, location, values.parse_gold(cell), texts[index], datasets[index])
                )
            except CotlenError as error:
                raise CotlenError(f"{self.path}, {location}: {gold_field} {error}") from None
        self.has_unique_texts = len({(row.text, row.gold) for row in self.rows}) == len(set(texts))
        self.get_index = cache(self._build_index)
        self.find_contained = cache(self._find_contained)

    def _build_index(self, field: str | None) -> dict[str | None, list[GoldRow]]:
        index: dict[str | None, list[GoldRow]] = defaultdict(list)
        for row, cell in zip(self.rows, self.table.get_column(field) if field else [], strict=False):
            if key := _normalize(cell):
                index[key].append(row)
        return dict(index)

    def _find_contained(self, prompt: str) -> list[GoldRow]:
        """Return the rows whose question is in `prompt`, except where it is part of a longer match."""
        rows = [row for row in self.rows if row.text and f" {row.text} " in f" {prompt} "]
        texts = {row.text or "" for row in rows}
        return [row for row in rows if not any(row.text != text and str(row.text) in text for text in texts)]

    def _find_id_field(self, batch: Batch, role: str) -> str | None:
        """Return the field of the gold file that corresponds to the `role` of `batch`."""
        names = [
            normalize_name(batch.mapping.fields.get(role, "")),
            *({"customid", "key"} & set(map(normalize_name, batch.records.keys))),  # the ids of batch APIs
        ]
        same_name = (
            x for x in self.table.field_names if normalize_name(x) in names and x != self.fields["gold"]
        )
        return next(same_name, None) or self.fields.get("id") or self.fields.get("row_id")

    def _match_rows(self, text: str | None, rows_by_id: list[GoldRow], dataset: str | None) -> list[GoldRow]:
        rows = self.get_index(self.fields.get("text")).get(text, [])
        if not rows:
            # An id is not trusted where the two files give it different questions.
            rows = [row for row in rows_by_id if not (text and row.text) or row.text in text]
        if not rows and text:
            rows = self.find_contained(text)
        if len(rows) > 1:
            rows = [row for row in rows if row in rows_by_id] or rows
            rows = [row for row in rows if row.dataset == dataset] or rows
        return rows

    def join(self, batch: Batch) -> None:
        """Give `batch` the gold answer of each record, and the question's text if it has none."""
        is_named = batch.mapping.origins.get("id") == "flag"  # then only that field is compared
        id_role = next((role for role in _ID_ROLES if batch.has_role(role)), "id")
        roles = batch.mapping.fields
        id_field = self._find_id_field(batch, id_role)
        identifiers = _read_field(batch.records, roles.get(id_role))
        texts = identifiers if is_named else _read_field(batch.records, roles.get("text"))
        matches = []
        for location, identifier, text, dataset in zip(
            batch.records.locations,
            identifiers,
            texts,
            _read_field(batch.records, roles.get("dataset")),
            strict=True,
        ):
            rows_by_id = self.get_index(id_field).get(identifier or text, [])
            rows = self._match_rows(None if is_named and rows_by_id else text, rows_by_id, dataset)
            if not rows or rows[0].gold is None or any(row.gold != rows[0].gold for row in rows):
                key = str(identifier or text)[:60]
                raise CotlenError(
                    f"{batch.mapping.file}, {location}: {self._describe_mismatch(key, rows, rows_by_id)}"
                )
            matches.append(rows[0])
        batch.set_role("gold", [row.gold for row in matches])
        if not batch.has_role("text") and all(row.text for row in matches):
            batch.set_role("text", [row.text for row in matches])
            if self.has_unique_texts:  # several requests, each with its own id, may ask one question
                batch.set_role("row_id", [None] * len(matches))
        question_field = self.fields.get("id")
        if question_field not in (None, id_field) and not batch.has_role("id"):
            batch.set_role("id", [self.table.get_column(str(question_field))[row.index] for row in matches])

    def _describe_mismatch(self, key: str, rows: list[GoldRow], rows_by_id: list[GoldRow]) -> str:
        if not rows and rows_by_id:
            return (
                f"{self.path}, {rows_by_id[0].location} has the id {key!r} but another question. "
                "To join on the id alone, name its field with --question"
            )
        if not rows:
            return f"no row of {self.path} has the id or question {key!r}. {format_field_list(self.table.field_names)}"
        other = next((row for row in rows if row.gold != rows[0].gold), None)
        if other is None:
            return f"the gold answer of {key!r} is empty in {self.path}, {rows[0].location}"
        return (
            f"{key!r} is ambiguous: {self.path}, {rows[0].location} gives {rows[0].gold!r} "
            f"and {other.location} gives {other.gold!r}"
        )
