"""Probes for the reasoning settings that a chat server can accept and then ignore."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from cotlen.errors import CotlenError, require
from cotlen.grading.thinking import split_thinking
from cotlen.sampling.engines.client import RejectedRequestError
from cotlen.sampling.engines.concurrency import map_concurrently
from cotlen.sampling.engines.negotiation import Negotiator
from cotlen.sampling.engines.protocol import GREEDY, NATIVE_BUDGET_FIELDS, Completion, Decoding, Request

_QUESTION = "How many integers from 1 to 500 have a digit sum that is divisible by 7?"
_MESSAGES = [{"role": "user", "content": _QUESTION}]
_SHORT_DECODING = replace(GREEDY, max_tokens=24)
_WHOLE_DECODING = Decoding(1.0, 1.0, 4096)
_GREEDY_REPEATS = 3
_ROUND_SAMPLES = 8  # for each level
_MAX_ROUNDS = 2
_SIGNIFICANCE = 0.005  # in each round


def require_applied_effort(negotiator: Negotiator, efforts: Sequence[str], concurrency: int) -> None:
    """Require evidence that `reasoning_effort` changes what the server generates.

    Different responses are no evidence unless each level repeats its own, since hosted models vary at
    temperature 0. Where they do not repeat, the lengths of whole responses must differ between the levels.
    """
    probes = {effort: _fetch_greedy_probes(negotiator, effort) for effort in efforts}
    for effort in {"low", "high"}.difference(efforts):  # the widest contrast that most servers know
        with suppress(RejectedRequestError):
            probes[effort] = _fetch_greedy_probes(negotiator, effort)
    if len(probes) == 1:
        return  # it rejects the other levels, so it reads the field
    completions = set.union(*probes.values())
    if len(completions) > 1 and all(len(repeats) == 1 for repeats in probes.values()):
        return
    is_identical = len(completions) == 1 and completions.pop().logprob is not None
    require(
        not is_identical and _has_effect_on_length(negotiator, list(probes), concurrency),
        f"{negotiator.client.url} ignores reasoning_effort: its responses to a probe do not differ between "
        f"{', '.join(sorted(probes))}; use --budgets instead",
    )


def _fetch_greedy_probes(negotiator: Negotiator, effort: str) -> set[Completion]:
    request = Request(_MESSAGES, 0, effort)
    negotiator.fetch_completion(
        request, _SHORT_DECODING
    )  # fills the prompt cache, which changes the rounding
    return {negotiator.fetch_completion(request, _SHORT_DECODING) for _ in range(_GREEDY_REPEATS)}


def _has_effect_on_length(negotiator: Negotiator, efforts: list[str], concurrency: int) -> bool:
    from scipy.stats import kruskal

    def fetch_length(request: Request) -> int:
        completion = negotiator.fetch_completion(request, _WHOLE_DECODING)
        return completion.tokens or len(completion.response) + len(completion.reasoning_content or "")

    lengths: dict[str | None, list[int]] = {effort: [] for effort in efforts}
    for _ in range(_MAX_ROUNDS):
        requests = [Request(_MESSAGES, next(negotiator.seeds), effort) for effort in efforts * _ROUND_SAMPLES]
        for index, length in map_concurrently(fetch_length, requests, concurrency):
            lengths[requests[index].reasoning_effort].append(length)
        is_constant = len(set().union(*lengths.values())) == 1
        if not is_constant and kruskal(*lengths.values()).pvalue < _SIGNIFICANCE:
            return True
    return False


def require_applied_budget(negotiator: Negotiator) -> None:
    """Require that a short probe is still thinking without a budget, and has stopped with a budget of 2."""

    def is_still_thinking(**fields: int) -> bool:
        request = Request(_MESSAGES, 0, negotiator.reasoning_effort)
        completion = negotiator.fetch_completion(request, _SHORT_DECODING, **fields)
        split = split_thinking(completion.response)
        if completion.reasoning_content or not completion.response:
            return not completion.response.strip()
        return not split.closed

    remedy = "omit --native-budgets, or start the server with a reasoning parser for a model that thinks"
    try:
        is_applied = is_still_thinking() and not is_still_thinking(**dict.fromkeys(NATIVE_BUDGET_FIELDS, 2))
    except RejectedRequestError as error:
        raise CotlenError(f"{error}; {remedy}") from None
    require(is_applied, f"{negotiator.client.url} applies no native thinking budget; {remedy}")
