"""Budget forcing (Muennighoff et al., 2025): one trace per sample gives the response at every budget."""

from cotlen.sampling.engines.protocol import Completion, Program, Response
from cotlen.sampling.forcing.trace import Trace
from cotlen.sampling.plan import Sampling

WAIT_TEXT = "Wait"
_REPLACEMENT_CHARACTER = "\ufffd"  # what the first tokens of a multi-byte character decode to


def sample_budgets(trace: Trace, sampling: Sampling) -> Program[list[Response]]:
    """Return the response at each of `sampling.row_budgets`. With no budgets or waits, that is a plain sample."""
    token_limit = min(sampling.decoding.max_tokens, trace.free_context)
    yield from trace.extend(sampling.decoding, token_limit)
    for _ in range(sampling.waits):
        resumed = _insert_wait(trace)
        if not resumed or len(resumed.tokens) >= token_limit:
            break
        trace = resumed
        yield from trace.extend(sampling.decoding, token_limit - len(trace.tokens))
    unforced = trace.build_completion()
    responses = [Response(unforced)]
    for budget in reversed(sampling.budgets):  # the engine's cache of the trace then only shrinks
        forced = yield from _force_budget(trace, budget, sampling)
        responses.insert(0, Response(forced or unforced, budget, bool(forced)))
    return responses


def _insert_wait(trace: Trace) -> Trace | None:
    """Replace the end of the thinking, or else of the response, by `WAIT_TEXT`. None if neither has ended."""
    text, marker = trace.text, ""
    if thinking_format := trace.find_thinking_format():
        text, marker, _ = text.partition(thinking_format.marker)
    if not (marker or trace.ended):
        return None
    return trace.copy_with_text(text + ("" if text.endswith("\n") else "\n\n") + WAIT_TEXT)


def _force_budget(trace: Trace, budget: int, sampling: Sampling) -> Program[Completion | None]:
    """Return the response forced after `budget` tokens, or None if it needs no forcing there."""
    if len(trace.tokens) < budget:
        return None
    cut = trace.copy_prefix(budget)
    text = cut.text.rstrip(_REPLACEMENT_CHARACTER)
    if thinking_format := trace.find_thinking_format():
        if thinking_format.marker in text:
            return None
        # The cut can fall inside the model's own closing text, which the template's then replaces.
        thinking = thinking_format.remove_closing(trace.text, is_truncated=not trace.ended)
        text = thinking_format.close_thinking(text[: len(thinking)])
    else:
        text += "\n\n"
    return (yield from cut.force_answer(text, sampling.answer_cue, sampling.answer_tokens))
