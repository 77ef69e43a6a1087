"""The sampling loop: plan the requests, skip the stored ones, and append each new response."""

from collections.abc import Callable
from pathlib import Path

from cotlen.errors import CotlenError
from cotlen.sampling.engines.protocol import Failure, ignore_tokens
from cotlen.sampling.machinery import Machinery, create_generator, limit_thread_spinning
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
    on_tokens: Callable[[int], object] = ignore_tokens,
) -> int:
    """Sample the responses that `out` lacks, append each as it arrives, and return their number.

    Args:
        sampling: The model, dataset, prompts and decoding settings.
        out: The path of a `.jsonl` file. An existing file is resumed if its settings match.
        machinery: The inference engine. By default, `Machinery()`.
        on_progress: Called after each request with the fraction that is complete.
        on_tokens: Called with 0 when generation starts, and then with each number of newly generated tokens.

    Raises:
        CotlenError: If some requests fail. All other responses are stored first, and the message
            names the failed questions.
    """
    machinery = machinery or Machinery()
    limit_thread_spinning()
    questions = load_questions(sampling.dataset, sampling.file, sampling.seed, sampling.questions)
    plan = plan_requests(sampling, questions)
    failures: dict[int, Failure] = {}
    with open_response_file(Path(out), sampling, machinery.identity) as file:
        missing = file.find_missing(plan)
        if not missing:
            return 0
        generator = create_generator(machinery, sampling)
        file.set_unapplied_settings(generator.unapplied_settings)
        on_tokens(0)
        outcomes = generator.generate_responses([item.request for item in missing], on_tokens)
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
