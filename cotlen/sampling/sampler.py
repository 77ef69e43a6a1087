"""The sampling loop: plan the requests, skip the stored ones, and append each new response."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cotlen.errors import CotlenError
from cotlen.sampling.engines.factory import Machinery, create_engine
from cotlen.sampling.engines.protocol import Engine, Failure, Request
from cotlen.sampling.forcing import BudgetedCompletion, BudgetForcer
from cotlen.sampling.plan import Sampling, plan_requests
from cotlen.sampling.questions import load_questions
from cotlen.sampling.response_file import open_response_file

_MAX_LISTED_CAUSES = 3
_MAX_LISTED_QUESTIONS = 20


def sample(
    sampling: Sampling,
    out: str | Path,
    machinery: Machinery | None = None,
    on_progress: Callable[[float], object] = lambda _: None,
) -> int:
    """Sample the responses that `out` lacks, append each as it arrives, and return their number.

    Args:
        sampling: The model, dataset, prompts and decoding settings.
        out: The path of a `.jsonl` file. An existing file is resumed if its settings match.
        machinery: The inference engine. By default, `Machinery()`.
        on_progress: Called after each request with the fraction that is complete.

    Raises:
        CotlenError: If some requests fail. All other responses are stored first, and the message
            names the failed questions.
    """
    machinery = machinery or Machinery()
    questions = load_questions(sampling.dataset, sampling.file, sampling.seed, sampling.questions)
    plan = plan_requests(sampling, questions)
    failures: dict[int, Failure] = {}
    with open_response_file(Path(out), sampling, machinery.kind) as file:
        missing = file.find_missing(plan)
        if not missing:
            return 0
        engine = create_engine(
            machinery,
            sampling.model,
            sampling.decoding,
            sampling.request_fields or {},
            sampling.reasoning_efforts,
        )
        file.set_unapplied_settings(engine.unapplied_settings)
        outcomes = generate_responses(engine, [item.request for item in missing], sampling)
        for completed_count, (index, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, Failure):
                failures[index] = outcome
            else:
                file.append_responses(missing[index], outcome)
            on_progress(completed_count / len(missing))
    added_count = (len(missing) - len(failures)) * len(sampling.row_budgets)
    if failures:
        causes = {missing[index].question.id: failures[index].cause for index in sorted(failures)}
        raise CotlenError(
            f"{len(failures):,} of {len(missing):,} requests failed: {_summarize_causes(causes)}. "
            f"Added {added_count:,} responses to {out}; a rerun retries only the failed requests"
        )
    return added_count


def generate_responses(
    engine: Engine, requests: Sequence[Request], sampling: Sampling
) -> Iterator[tuple[int, list[BudgetedCompletion] | Failure]]:
    """Yield each request's index and its response at each of `sampling.row_budgets`, in any order of requests."""
    if sampling.continues_prefixes:
        yield from engine.run_sessions(
            requests, sampling.decoding, lambda session: BudgetForcer(session, sampling).generate_outcomes()
        )
        return
    for index, outcome in engine.generate_completions(requests, sampling.decoding):
        yield index, outcome if isinstance(outcome, Failure) else [BudgetedCompletion(outcome, None, False)]


def _summarize_causes(causes: dict[str, str]) -> str:
    """Group question ids by cause. Causes after the first few are merged into one group."""
    listed_causes = list(dict.fromkeys(causes.values()))[:_MAX_LISTED_CAUSES]
    groups: dict[str, list[str]] = {}
    for question_id, cause in causes.items():
        groups.setdefault(cause if cause in listed_causes else "other causes", []).append(question_id)
    summaries = []
    for cause, question_ids in groups.items():
        names = ", ".join(f"question {question_id}" for question_id in question_ids[:_MAX_LISTED_QUESTIONS])
        if len(question_ids) > _MAX_LISTED_QUESTIONS:
            names += f" and {len(question_ids) - _MAX_LISTED_QUESTIONS:,} more"
        summaries.append(f"{names} ({cause})")
    return "; ".join(summaries)
