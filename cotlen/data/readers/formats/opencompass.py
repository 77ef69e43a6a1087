"""OpenCompass predictions: `predictions/MODEL/DATASET.json`, an object keyed by row index."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from cotlen.data.readers.fields import get_first, get_nested_value
from cotlen.data.readers.files import LocatedRecord, get_stem
from cotlen.data.readers.formats.base import EXCLUSIVE, Format, Record, Source
from cotlen.data.readers.formats.completions import read_prompt
from cotlen.errors import require


def _is_prediction(value: object) -> bool:
    if not isinstance(value, dict) or "prediction" not in value:
        return False
    return "origin_prompt" in value or any(key.startswith("label: ") for key in value)


class OpenCompass(Format):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.file_roles: Record = dict(EXCLUSIVE)
        if self.path.parent.parent.name == "predictions":
            dataset = get_stem(self.path)
            shard = re.fullmatch(r"(.+)_\d+", dataset)
            if shard and self.path.with_name(f"{shard[1]}_0.json").exists():
                dataset = shard[1]
            self.file_roles |= {"@model": self.path.parent.name, "@dataset": dataset}

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return source.is_document and _is_prediction(next(iter(record.values()), None))

    @staticmethod
    def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
        return any(
            parent.name in ("results", "summary") and any(parent.parent.glob("predictions/*/*.json"))
            for parent in path.parents[:2]
        )

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        for key, row in record.items():
            require(
                "origin_prompt" in row,
                "this OpenCompass task scores options by perplexity, so it has no responses",
            )
            prediction = row["prediction"]
            roles = {
                # Repeats of a question have different keys, so the prompt identifies it.
                "@text": read_prompt(row["origin_prompt"]),
                "@response": get_nested_value(prediction, "prediction") or prediction,
                "@gold": get_first(row, "gold", "reference"),
                "@tokens": row.get("res_length"),
            }
            if not isinstance(prediction, list):
                roles["@sample_number"] = f"{get_stem(self.path)}/{key}"
            yield f", key {key}", row | self.file_roles | roles
