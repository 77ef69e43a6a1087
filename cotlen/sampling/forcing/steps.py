"""Step forcing: we write each step's header and then the answer cue, so a response has exactly N steps."""

import re

from cotlen.sampling.engines.protocol import Program, Response
from cotlen.sampling.forcing.trace import Trace
from cotlen.sampling.plan import Sampling

_OWN_HEADER = re.compile(r"\n[ \t*#]*Step\b|[*#]*Step \d+/\d")  # the model starts another step by itself
_HEADER_TOKENS = 3  # at the start of a line, enough to show such a header
_RELATION = re.compile(r"[=<>≤≥≈≡]|\\(?:[lg]eq?|approx|equiv|boxed)\b")
_DISPLAY_DELIMITERS = ((r"\[", r"\]"), (r"\begin{", r"\end{"))


def sample_steps(trace: Trace, step_count: int, sampling: Sampling) -> Program[list[Response]]:
    """Return one response of `step_count` steps. A model that thinks first writes them as its thinking."""
    thinking_format = trace.thinking_format
    if thinking_format and thinking_format.opening:
        thinking_format = yield from trace.probe_thinking_format()
    token_limit = min(sampling.decoding.max_tokens, trace.free_context)
    text = thinking_format.opening if thinking_format else ""
    for number in range(1, step_count + 1):
        started = trace.copy_with_text(f"{text}Step {number}/{step_count}:")
        if len(started.tokens) >= token_limit:
            break
        trace = yield from _sample_step(started, token_limit, sampling)
        text = trace.text + "\n\n"
    else:
        text = thinking_format.close_thinking(trace.text) if thinking_format else text
        if completion := (yield from trace.force_answer(text, sampling.answer_cue, sampling.answer_tokens)):
            return [Response(completion, forced=True)]
    if not trace.tokens:  # not even the first header fits, and a program must generate something
        yield from trace.extend(sampling.decoding, token_limit)
    return [Response(trace.build_completion())]


def _sample_step(trace: Trace, token_limit: int, sampling: Sampling) -> Program[Trace]:
    """Continue `trace` line by line until its last step is complete, and return it without trailing space."""
    start = len(trace.text)
    end = min(len(trace.tokens) + sampling.step_tokens, token_limit)
    step = ""
    while len(trace.tokens) < end and not trace.ended and not is_step_complete(step):
        max_tokens = end - len(trace.tokens)
        if step.endswith("\n"):
            max_tokens = min(max_tokens, _HEADER_TOKENS)
        yield from trace.extend(sampling.decoding, max_tokens, stop="\n")
        generated = trace.text[start:]
        step = _OWN_HEADER.split(generated, maxsplit=1)[0]
        if trace.thinking_format:
            step = step.partition(trace.thinking_format.marker)[0]
        if step != generated:
            break
    return trace.copy_with_text(trace.text[:start] + step.rstrip())


def is_step_complete(step: str) -> bool:
    """Whether `step` has a calculation and ends at a line break, outside a formula.

    Models often write a heading or a lead-in, and the calculation on the next line. A step with no calculation
    ends only where the model starts another, or at its token limit.
    """
    is_in_formula = step.count("$$") % 2 or any(step.count(a) > step.count(b) for a, b in _DISPLAY_DELIMITERS)
    is_lead_in = step.rstrip().endswith((":", "**"))
    return step.endswith("\n") and bool(_RELATION.search(step)) and not (is_in_formula or is_lead_in)
