"""The definition of a study, its result, and the thresholds that several studies share."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import polars as pl

from cotlen.errors import require
from cotlen.jobs.base import Job
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate, GridOutcomes
from cotlen.stats.verdicts import Criterion, Evidence, Finding, evaluate_claim
from cotlen.stats.wording import join_words
from cotlen.studies import get_study
from cotlen.studies.conditions import ModelId, describe_model
from cotlen.studies.profiles import Profile
from cotlen.training.settings import Size
from cotlen.utils.serialization import deserialize

RECORDED_DIRECTORY = Path(__file__).parents[1] / "recorded"
Downloads = Literal["nothing", "data", "models"]

# The smallest effects that count. A claim is "not reproduced" only if its interval lies below.
ACCURACY_GAIN = Criterion(0.02, bounds=(-1, 1))  # between two lengths or two models
VOTE_GAIN = Criterion(0.01, bounds=(-1, 1))  # in accuracy, over majority vote
BEST_LENGTH_RATIO = Criterion(2**0.15, null=1)  # between two N*: 0.15 in log2, or about 10%

# The thresholds of the checks in `cotlen.studies.validity`.
CHANCE_ACCURACY = 0.1  # the answer to an arithmetic question is one of ten digits
CHANCE_MARGIN = 0.15  # accuracy must exceed chance by more than this
CEILING_ACCURACY = 0.97  # a baseline above this leaves too little to improve on


def get_table_path(directory: Path, study: str, profile: Profile) -> Path:
    return directory / f"{study}-{profile}.parquet"


def format_numbers(values: Iterable[float], spec: str = ".1f", conjunction: str = "and") -> str:
    """Format each of `values` with `spec`, and join them as in "1.0, 2.0 and 3.0"."""
    return join_words([format(value, spec) for value in values], conjunction)


def get_job_identity(job: Job) -> dict[str, Any]:
    """Return the entries of `StudyResult.runs` that identify `job`."""
    return {"model": job.spec.model, "key": job.spec.run_key, "grid_key": job.spec.evaluation_key}


def read_job_samples(jobs: Sequence[Job]) -> pl.DataFrame:
    """Return the tables of finished `jobs` as one."""
    return pl.concat([job.read_table() for job in jobs], how="diagonal_relaxed")


@dataclass(frozen=True)
class Study:
    """A study's jobs and the tests of its claims. `cotlen.results` runs the jobs, in up to two phases.

    Attributes:
        build_jobs: Returns the first phase's jobs for a profile.
        evaluate_claims: Returns the scorecard rows for the result of both phases.
        build_dependent_jobs: Returns the second phase's jobs for a profile and the first phase's samples.
        build_placeholder_jobs: Returns jobs with the cost of the second phase, for planning before the first
            has finished. It is required if `build_dependent_jobs` reads the samples.
        claims: The claims that `evaluate_claims` tests.
        observers: For a claim, a function that describes the result in the unit of the claim's `paper`.
        downloads: What the jobs download. `cotlen run all` has only the studies that download nothing.
        paper_models: The paper's own models, if no other profile uses them. Until the study has a `paper` table,
            each of its claims has a "not run" row for them.
        paper_command: The command that runs `paper_models`, if the `paper` profile does not.
    """

    build_jobs: Callable[[Profile], Sequence[Job]]
    evaluate_claims: Callable[["StudyResult"], list[Finding]]
    build_dependent_jobs: Callable[[Profile, pl.DataFrame], Sequence[Job]] | None = None
    build_placeholder_jobs: Callable[[Profile], Sequence[Job]] | None = None
    _: KW_ONLY
    claims: Sequence[Claim] = ()
    observers: Mapping[Claim, Callable[["StudyResult"], str]] = field(default_factory=dict)
    downloads: Downloads = "nothing"
    paper_models: str = ""
    paper_command: str = ""


@dataclass(frozen=True)
class StudyResult:
    """The output of a study's jobs at one profile.

    Attributes:
        study: The study's name.
        profile: The profile at which the jobs ran.
        samples: The sample table of every model and seed.
        runs: For each job, its keys, settings, cost, hardware and versions.
        recorded: Whether the result was read from a recorded table.
        outdated: Whether that table was recorded with settings other than the study's current ones.
    """

    study: str
    profile: Profile
    samples: pl.DataFrame
    runs: list[dict[str, Any]]
    recorded: bool = False
    outdated: bool = False

    @staticmethod
    def from_jobs(study: str, profile: Profile, jobs: Sequence[Job]) -> "StudyResult":
        """Read the tables and records of finished `jobs`."""
        runs = [get_job_identity(job) | {"seed": job.spec.seed} | job.read_record() for job in jobs]
        return StudyResult(study, profile, read_job_samples(jobs), runs)

    def findings(self) -> list[Finding]:
        """Evaluate the study's claims, and return one scorecard row for each test."""
        return get_study(self.study).evaluate_claims(self)

    def select_samples(self, model: ModelId, difficulties: Sequence[int] | None = None) -> pl.DataFrame:
        """Return the samples of `model`, at `difficulties` or else at every difficulty."""
        label = str(model)
        rows = self.samples.filter(model=label)
        require(len(rows), f"no model {label!r} in the {self.study} study")
        return rows.filter(pl.col("difficulty").is_in(list(difficulties))) if difficulties else rows

    def select_seeds(self, seeds: Collection[int]) -> "StudyResult":
        """Return the result of the runs that have one of `seeds`."""
        samples = self.samples.filter(pl.col("seed").is_in(list(seeds)))
        return replace(self, samples=samples, runs=[run for run in self.runs if run["seed"] in seeds])

    def split_seeds(self) -> tuple["StudyResult", "StudyResult"]:
        """Return the result of the odd seeds and that of the even seeds, which share no training run."""
        odd, even = (
            self.select_seeds({run["seed"] for run in self.runs if run["seed"] % 2 == parity})
            for parity in (1, 0)
        )
        return odd, even

    def cells(
        self, model: ModelId, difficulties: Sequence[int] | None = None, column: str | pl.Expr = "correct"
    ) -> GridOutcomes:
        """Return one model's outcomes by seed, difficulty, step size and question.

        Args:
            model: A condition, a model size, or a value of the `model` column such as "2x64".
            difficulties: The difficulties to keep. None keeps all.
            column: The column or expression that gives each sample's outcome.
        """
        return GridOutcomes.from_samples(self.select_samples(model, difficulties), column)

    def _select_runs(self, *models: ModelId) -> list[dict[str, Any]]:
        labels = set(map(str, models))
        return [run for run in self.runs if run["model"] in labels]

    def get_seeds(self, *models: ModelId) -> tuple[int, ...]:
        """Return the distinct seeds of `models`, in increasing order."""
        return tuple(sorted({run["seed"] for run in self._select_runs(*models)}))

    def has_models(self, *models: ModelId) -> bool:
        """Return whether each of `models` has a run."""
        return all(self._select_runs(model) for model in models)

    def average_run_metric(self, model: ModelId, key: str) -> float:
        """Average the entry `key` of the runs of `model`, such as "tokens" or "cpu_seconds", over seeds."""
        return fmean(run[key] for run in self._select_runs(model))

    @property
    def origin(self) -> str:
        """A sentence for captions that gives the provenance of the result."""
        if credit := self.runs[0].get("credit"):
            return credit
        source = "recorded" if self.recorded else "computed for this build"
        hardware = ", ".join(sorted({run["hardware"] for run in self.runs}))
        text = f"Our data, {self.profile} profile, {source} on {hardware}."
        if self.profile == "smoke":
            text += " The smoke profile only exercises the code: this is no evidence."
        if self.outdated:
            text += " The study's settings have changed since."
        return text

    def describe_method(self, *models: ModelId) -> str:
        """Return the end of a caption about `models`: the sample size, what the intervals cover, and `origin`."""
        require(self.has_models(*models), f"the {self.study} study lacks one of {list(map(str, models))}")
        seed_counts = sorted({len(self.get_seeds(model)) for model in models})
        questions = f"{self.select_samples(models[0])['question'].n_unique():,} test questions a cell"
        if seed_counts == [1]:
            return f"One seed on {questions}, with 95% intervals over questions only. {self.origin}"
        seeds = format_numbers(seed_counts, "d", "or")
        stall_count = self.count_stalled_runs(*models)
        stalls = f" Stalled runs are included, and there are {stall_count}." if stall_count else ""
        method = f"Means of {seeds} seeds on {questions}, with 95% intervals over seeds and questions."
        return f"{method}{stalls} {self.origin}"

    def describe_seeds(self, model: ModelId) -> str:
        """Return the seed count of `model` as text, such as "3 seeds" or "8 seeds, 1 of 8 runs stalled"."""
        seed_count = len(self.get_seeds(model))
        stall_count = self.count_stalled_runs(model)
        seeds = "1 seed" if seed_count == 1 else f"{seed_count} seeds"
        if not stall_count:
            return seeds
        run_count = len({run["key"] for run in self._select_runs(model)})
        return f"{seeds}, {stall_count} of {run_count} runs stalled"

    def count_stalled_runs(self, *models: ModelId) -> int:
        """Count the training runs of `models` that stalled. Their samples are in every estimate."""
        return len({run["key"] for run in self._select_runs(*models) if run.get("stalled")})

    def _describe_model(self, model: ModelId) -> str:
        size = str(deserialize(Size, self._select_runs(model)[-1]["settings"]["size"]))
        description = describe_model(model)
        condition = "" if description == size else f"{description}; "
        return f"{size} ({condition}{self.describe_seeds(model)})"

    def evaluate_claim(
        self,
        claim: str,
        measure: str,
        effect: Estimate,
        criterion: Criterion,
        models: Sequence[ModelId],
        limitations: Iterable[str | None],
        control: tuple[str, Estimate] | None = None,
    ) -> Finding:
        """Call `cotlen.stats.verdicts.evaluate_claim` with this study's trained GPT-2 `models` as the evidence."""
        scale = "GPT-2 " + " against ".join(map(self._describe_model, models))
        training_runs = min(len(self.get_seeds(model)) for model in models)
        evidence = Evidence(scale, self.profile, self.get_seeds(*models), training_runs)
        return evaluate_claim(claim, measure, effect, criterion, evidence, limitations, control)
