"""A JSONL file of responses. Each row records the settings that it was sampled with."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from cotlen.errors import CotlenError, require
from cotlen.sampling.engines.protocol import Response, is_finished
from cotlen.sampling.plan import PlannedRequest, Sampling
from cotlen.utils.files import write_atomically
from cotlen.utils.serialization import serialize

FORMAT = 1
_ROW_PREFIX = b'{"cotlen": '
_FIELD_TYPES: dict[str, Any] = {
    "cotlen": int,
    "settings": dict,
    "question_id": str,
    "sample": int,
    "prompt": list,
    "gold": str,
    "response": str,
    "requested_length": int | None,
    "budget": int | None,
    "reasoning_effort": str | None,
}
_NULLABLE_SETTINGS = ("temperature", "top_p")  # stored as null where a server did not apply them


class StoredRow(NamedTuple):
    line_number: int
    end_offset: int
    has_newline: bool
    fields: dict[str, Any]


def read_rows(path: Path) -> Iterator[StoredRow]:
    """Yield the validated rows of `path`, without a last row that a killed writer left incomplete."""
    offset = 0
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            offset += len(line)
            has_newline = line.endswith(b"\n")
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                if not has_newline and _ROW_PREFIX.startswith(line[: len(_ROW_PREFIX)]):
                    return
                row = None
            row = row if isinstance(row, dict) else {}
            require(
                not isinstance(row.get("cotlen"), int) or row["cotlen"] <= FORMAT,
                f"{path} was written by a later cotlen; upgrade to add to it",
            )
            require(
                all(isinstance(row.get(name), expected) for name, expected in _FIELD_TYPES.items()),
                f"{path}, line {line_number} is not a response from `cotlen sample`; if the file is damaged, "
                "delete that line so that it is sampled again, or else choose another --out",
            )
            yield StoredRow(line_number, offset, has_newline, row)


def _is_interrupted(row: dict[str, Any]) -> bool:
    if row.get("finish_reason") is None:  # some servers never report one
        return not row["response"]
    return not is_finished(row["finish_reason"])


class ResponseFile:
    def __init__(self, path: Path, settings: dict[str, Any], budgets: Sequence[int | None]) -> None:
        self.path = path
        self.budgets = set(budgets)  # of the rows of one trace
        self.settings = settings
        self.end_offset = 0  # of the last complete row
        self.separator = b""  # what must precede the next row
        self.interrupted_lines: set[int] = set()
        self.null_settings: set[str] = set()

    def find_missing(self, plan: list[PlannedRequest]) -> list[PlannedRequest]:
        """Return the items of `plan` that have no finished response. The file is read, and not modified."""
        planned_items = {
            (item.question.id, item.sample, item.request.reasoning_effort, item.request.forced_steps): item
            for item in plan
        }
        finished_rows: dict[tuple[str, int, str | None, int | None], list[tuple[int, int | None]]] = {}
        for line_number, end_offset, has_newline, row in read_rows(self.path) if self.path.exists() else ():
            self._require_same_settings(row["settings"])
            self.end_offset = end_offset
            self.separator = b"" if has_newline else b"\n"
            forced_steps = row.get("requested_length") if "forced_steps" in self.settings else None
            key = (row["question_id"], row["sample"], row.get("reasoning_effort"), forced_steps)
            if item := planned_items.get(key):
                require(
                    (row["prompt"], row["gold"]) == (item.request.messages, item.question.gold),
                    f"{self.path}, line {line_number}: question {item.question.id} has changed since it was "
                    "sampled; choose another --out",
                )
                if _is_interrupted(row):
                    self.interrupted_lines.add(line_number)
                else:
                    finished_rows.setdefault(key, []).append((line_number, row.get("budget")))
        finished_keys = set()
        for key, rows in finished_rows.items():
            if {budget for _, budget in rows} == self.budgets:
                finished_keys.add(key)
            else:  # all budgets of a sample must come from one trace, so an incomplete set is replaced
                self.interrupted_lines.update(line_number for line_number, _ in rows)
        return [item for key, item in planned_items.items() if key not in finished_keys]

    def _require_same_settings(self, stored: dict[str, Any]) -> None:
        for name in stored | self.settings:
            value = self.settings.get(name)
            if name in _NULLABLE_SETTINGS and stored.get(name) is None:
                self.null_settings.add(name)
                continue
            require(
                stored.get(name) == value,
                f"{self.path} was sampled with {name} {stored.get(name)!r}, not {value!r}; choose another --out",
            )

    def set_unapplied_settings(self, names: Collection[str]) -> None:
        """Record the settings in `names` as null in every new row."""
        conflicts = sorted(self.null_settings.difference(names))
        require(
            not conflicts,
            f"{self.path} was sampled without {' and '.join(conflicts)}, which this engine applies; "
            "choose another --out",
        )
        self.settings = self.settings | dict.fromkeys(names)

    def append_responses(self, item: PlannedRequest, responses: Sequence[Response]) -> None:
        """Append the rows of one trace in a single write."""
        if self.interrupted_lines:
            self._remove_interrupted_rows()
        rows = (json.dumps(self._build_row(item, response)).encode() + b"\n" for response in responses)
        lines = self.separator + b"".join(rows)
        with self.path.open("ab") as file:
            file.truncate(self.end_offset)
            file.write(lines)
        self.end_offset += len(lines)
        self.separator = b""

    def _build_row(self, item: PlannedRequest, response: Response) -> dict[str, Any]:
        assigned: dict[str, Any] = {}
        if "budgets" in self.settings:
            assigned = {"budget": response.budget, "forced": response.forced}
        if item.request.forced_steps:
            assigned = {"forced": response.forced}
        if item.request.reasoning_effort:
            assigned["reasoning_effort"] = item.request.reasoning_effort
        return {
            "cotlen": FORMAT,
            "model": self.settings["model"],
            "dataset": self.settings["dataset"],
            "question_id": item.question.id,
            "sample": item.sample,
            "question": item.question.text,
            "gold": item.question.gold,
            "difficulty": item.question.difficulty,
            "prompt": item.request.messages,
            "requested_length": item.requested_length,
            "seed": item.request.seed,
            **assigned,
            **serialize(response.completion),
            "settings": self.settings,
        }

    def _remove_interrupted_rows(self) -> None:
        """Rewrite the file atomically, so that a redone sample never has two rows."""
        kept_lines = {row.line_number for row in read_rows(self.path)} - self.interrupted_lines
        with (
            write_atomically(self.path) as temporary_path,
            self.path.open("rb") as source,
            temporary_path.open("wb") as target,
        ):
            for line_number, line in enumerate(source, 1):
                if line_number in kept_lines:
                    target.write(line.removesuffix(b"\n") + b"\n")
        self.end_offset = self.path.stat().st_size
        self.separator = b""
        self.interrupted_lines.clear()


@contextmanager
def open_response_file(
    path: Path, sampling: Sampling, engine_settings: dict[str, str]
) -> Iterator[ResponseFile]:
    require(path.suffix.lower() == ".jsonl", f"--out must be a .jsonl file; got {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.resolve().with_name(f".{path.resolve().name}.lock")).acquire(timeout=0)
    except Timeout:
        raise CotlenError(f"another process is sampling into {path}") from None
    with lock:
        yield ResponseFile(path, sampling.identity | engine_settings, sampling.row_budgets)
