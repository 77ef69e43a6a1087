"""lighteval details: `details/MODEL/DATE/details_TASK_DATE.parquet`, in the nested and the older flat layout."""

import ast
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from cotlen.data.readers.fields import get_first, get_nested_value
from cotlen.data.readers.files import LocatedRecord, get_stem
from cotlen.data.readers.formats.base import EXCLUSIVE, Format, Record, Source
from cotlen.data.readers.formats.completions import read_settings
from cotlen.errors import CotlenError, require

_NO_RESPONSES = "this lighteval task scores options by log-likelihood, so it has no responses"


def _parse_literal(record: Record, name: str) -> Any:
    """Older versions store the `str()` of lists and dicts."""
    value = record.get(name)
    try:
        return ast.literal_eval(value) if isinstance(value, str) else value
    except (ValueError, SyntaxError, RecursionError):
        raise CotlenError(f"{name} is {str(value)[:40]!r}, but must be a list or a dict") from None


def _flatten_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [item for element in value for item in _flatten_list(element)]
    return [] if value is None else [value]


def _count_tokens(token_ids: list[int]) -> int:
    """The Transformers backend pads `token_ids` to the longest in its batch, so a trailing run counts once."""
    count = len(token_ids)
    while count > 1 and token_ids[count - 2] == token_ids[-1]:
        count -= 1
    return count


class Lighteval(Format):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        task = re.fullmatch(r"details_(.+)_(\d{4}-\d\d-\d\dT.*)", get_stem(self.path))
        self.file_roles: Record = EXCLUSIVE | {"@dataset": task[1] if task else None}
        root = next((parent for parent in self.path.parents if parent.name == "details"), None)
        if task and root and root in self.path.parents[2:]:
            model = self.path.parents[1].relative_to(root)
            self.file_roles["@model"] = model.as_posix()
            summary = self.read_summary(root.parent / "results" / model / f"results_{task[2]}.json")
            config = get_nested_value(summary, "config_general")
            self.file_roles |= read_settings(
                get_first(config, "model_config.generation_parameters", "generation_parameters")
            )

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        keys = record.keys()
        return (keys >= {"doc", "model_response"} and isinstance(record["doc"], dict)) or (
            keys >= {"full_prompt", "predictions", "metrics"}
        )

    @staticmethod
    def is_auxiliary(path: Path, selected: Collection[Path]) -> bool:
        return bool(re.fullmatch(r"results_\d{4}-.*\.json", path.name)) and any(
            parent.name == "results" and (parent.parent / "details").is_dir() for parent in path.parents
        )

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        roles = self._read_nested(record) if "doc" in record else self._read_flat(record)
        responses = roles["@response"]
        require(responses and all(isinstance(text, str) for text in responses), _NO_RESPONSES)
        metrics = _parse_literal(record, "metric" if "metric" in record else "metrics") or {}
        if len(responses) == 1:  # with several responses, a metric aggregates them
            roles["@score"] = next(iter(metrics.values()), None)
        if len(roles["@gold"]) > 1:
            self.add_note("questions with several gold answers keep lighteval's grades.")
            roles["@gold"] = None
        else:
            roles["@gold"] = next(iter(roles["@gold"]), None)
        # The token ids are dropped, since they are several times the size of the text.
        kept = {name: value for name, value in record.items() if name in ("doc", "metric", "metrics")}
        yield "", kept | roles | self.file_roles

    @staticmethod
    def _read_nested(record: Record) -> Record:
        doc, output = record["doc"], record["model_response"]
        responses = output.get("text") or []
        indices = _flatten_list(doc.get("gold_index")) if doc.get("choices") else []
        token_counts = [
            _count_tokens(tokens) for tokens in output.get("output_tokens") or [] if isinstance(tokens, list)
        ]
        reasonings = output.get("reasonings") or []
        return {
            "@text": doc["query"],
            "@response": responses,
            "@reasoning": reasonings if len(reasonings) == len(responses) and any(reasonings) else None,
            "@gold": _flatten_list([doc["choices"][index] for index in indices]),
            "@tokens": token_counts if len(token_counts) == len(responses) and any(token_counts) else None,
            "@max_tokens": doc.get("generation_size") if (doc.get("generation_size") or 0) > 0 else None,
        }

    @staticmethod
    def _read_flat(record: Record) -> Record:
        golds = _flatten_list(_parse_literal(record, "gold"))
        if not golds and (choices := _parse_literal(record, "choices")):
            golds = [choices[index] for index in _flatten_list(_parse_literal(record, "gold_index"))]
        return {
            "@text": record.get("example") or record["full_prompt"],
            "@response": _flatten_list(_parse_literal(record, "predictions")),
            "@gold": golds,
        }
