"""The job that samples an LLM. The responses stay in the store, and their sample table is recorded."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import polars as pl

from cotlen.data.samples import read_samples
from cotlen.errors import CotlenError, require
from cotlen.jobs.base import Job, JobSpec, add_job_columns
from cotlen.sampling import Machinery, Sampling, sample
from cotlen.sampling.questions import is_generated
from cotlen.sampling.response_file import read_rows
from cotlen.utils import machine
from cotlen.utils.files import write_atomically
from cotlen.utils.paths import get_home_directory
from cotlen.utils.progress import ProgressCallback
from cotlen.utils.serialization import compute_digest, serialize

_ASSUMED_QUESTION_COUNT = 500  # for the cost estimate of a whole dataset
_MAX_SINGLE_CORE_PARAMETERS = 1e9
_ENGINE_LIBRARIES = {"transformers": "transformers", "vllm": "vllm", "server": "openai"}


@dataclass(frozen=True)
class SampleJob(Job):
    """Sample responses with the settings in `sampling`, on the engine that `machinery` selects."""

    model: str
    sampling: Sampling
    machinery: Machinery = field(default_factory=Machinery)
    parameter_count: float = 0.0  # the model's parameter count, for the cost estimate; 0 if unknown
    typical_token_count: int = 500  # the typical response length, for the cost estimate
    source: str | None = None  # the value of the table's `source` column; by default the dataset
    keeps_text: bool = False  # whether the table has a benchmark's responses, with ids for its questions

    @cached_property
    def spec(self) -> JobSpec:
        device = "cuda" if self.machinery.kind == "vllm" else "cpu"
        fits_one_core = device == "cpu" and 0 < self.parameter_count <= _MAX_SINGLE_CORE_PARAMETERS
        response_count = (self.sampling.questions or _ASSUMED_QUESTION_COUNT) * self._responses_per_question
        return JobSpec(
            model=self.model,
            seed=self.sampling.seed,
            run_key=self._compute_run_key(),
            evaluation_key="replies",
            resource_type="core" if fits_one_core else "machine",
            device=device,
            gpu_count=self.machinery.tensor_parallel,
            run_flops=2 * self.parameter_count * self.typical_token_count * response_count,
        )

    @property
    def _responses_per_question(self) -> int:
        return self.sampling.samples * max(1, len(self.sampling.forced_steps))

    @property
    def file(self) -> Path:
        return get_home_directory() / "replies" / f"{self.spec.run_key}.jsonl"

    @property
    def provenance_file(self) -> Path:
        """The file that is written last, and so marks `file` as complete."""
        return self.file.with_suffix(".json")

    def is_done(self) -> bool:
        return self.file.exists() and self.provenance_file.exists()

    def execute(self, on_progress: ProgressCallback) -> None:
        wall_start = perf_counter()
        cpu_start = process_time()
        added_count = sample(self.sampling, self.file, self.machinery, on_progress)
        device = "cuda" if machine.list_gpus() else "cpu"
        provenance = machine.get_provenance(device, _ENGINE_LIBRARIES[self.machinery.kind]) | {
            "seconds": perf_counter() - wall_start,
            "cpu_seconds": process_time() - cpu_start,
            "replies_timed": added_count,
        }
        with write_atomically(self.provenance_file) as temporary_path:
            temporary_path.write_text(json.dumps(provenance))

    def read_table(self) -> pl.DataFrame:
        self._require_complete_file()
        table = read_samples(self.file).table
        if self.keeps_text:
            table = table.with_columns(source_question="question")
        if self.keeps_text or is_generated(self.sampling.dataset):
            table = self._add_responses(table)
        return add_job_columns(table, self.spec).with_columns(
            source=pl.lit(self.source) if self.source else "dataset"
        )

    def read_record(self) -> dict[str, Any]:
        return {"settings": serialize(self.sampling)} | self.machinery.identity | self._read_provenance()

    def _compute_run_key(self) -> str:
        sampling = self.sampling
        source = [sampling.dataset, sampling.file, sampling.questions, sampling.samples]
        if (question_file := Path(sampling.file or sampling.dataset)).is_file():
            source.append(sha256(question_file.read_bytes()).hexdigest())
        return compute_digest([sampling.identity, source, *self.machinery.identity.values()])

    def _add_responses(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add each response's text as `chain`."""
        # `read_samples` drops failed requests and renumbers `sample`, but keeps each request's seed.
        responses = {
            (row.fields["question_id"], row.fields["seed"]): row.fields["response"]
            for row in read_rows(self.file)
        }
        chains = [responses[key] for key in table.select("question", "seed").iter_rows()]
        return table.with_columns(chain=pl.Series(chains, dtype=pl.String))

    def _read_provenance(self) -> dict[str, Any]:
        path = self.provenance_file
        try:
            provenance = json.loads(path.read_bytes())
        except ValueError:
            provenance = None
        require(
            isinstance(provenance, dict) and isinstance(provenance.get("replies_timed"), int),
            f"{path} is damaged; delete it and rerun, which keeps the stored responses",
        )
        return provenance

    def _require_complete_file(self) -> None:
        remedy = f"delete {self.provenance_file} and rerun"
        try:
            row_count = sum(1 for _ in read_rows(self.file))
        except CotlenError as error:
            raise CotlenError(f"{error}. Then {remedy}") from None
        expected_count = max(
            (self.sampling.questions or 1) * self._responses_per_question,
            self._read_provenance()["replies_timed"],
        )
        require(
            row_count >= expected_count,
            f"{self.file} is damaged: it holds {row_count:,} of {expected_count:,} responses; {remedy}",
        )
