"""verl rollout dumps: `RUN/STEP.jsonl`."""

from collections.abc import Iterator

from cotlen.data.readers.files import LocatedRecord
from cotlen.data.readers.formats.base import EXCLUSIVE, Format, Record, Source


class Verl(Format):
    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        return record.keys() >= {"input", "output", "score", "step"}

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        gold = record.get("gts")
        roles = {
            "@text": record["input"],
            "@response": record["output"],
            "@gold": None if isinstance(gold, dict | list) else gold,
            "@score": record.get("acc", record["score"]),
            "@model": self.path.parent.name,
            # Weights change from step to step, so only the rollouts of one step are compared.
            "@dataset": f"step {record['step']}",
        }
        yield "", record | EXCLUSIVE | roles
