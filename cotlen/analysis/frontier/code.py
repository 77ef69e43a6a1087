"""The lines of Python that run a policy against an OpenAI-compatible server."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from cotlen.analysis.schema import ModelResult
from cotlen.vote import online, parallel
from cotlen.vote.frontier_schema import Policy
from cotlen.vote.registry import VOTES
from cotlen.vote.replay import compute_group_width

_CLIENT_ARGUMENTS = 'base_url="http://127.0.0.1:8000/v1", api_key="none"'
_SAMPLE_ALL = """async def sample_all():
    return await asyncio.gather(*(client.chat.completions.create(**request) for _ in range({samples})))
responses = asyncio.run(sample_all())
texts = [response.choices[0].message.content for response in responses]
answers = [cotlen.extract_answer(text{kind}) for text in texts]
"""
_LENGTHS = "lengths = [response.usage.completion_tokens for response in responses]\n"
_PARALLEL = "answer = asyncio.run(cotlen.vote.parallel_vote(client, samples={samples}, %s**request)).answer"
# By the name in `VOTES`; None is one sample.
_TEMPLATES = {
    None: "answer = cotlen.extract_answer(client.chat.completions.create(**request).choices[0].message.content{kind})",
    "parallel": _PARALLEL % "",
    "shortest_1": _PARALLEL % "max_answers=1, ",
    "shortest_3": _PARALLEL % "lead=3, max_answers=3, ",
    "majority": _SAMPLE_ALL + "answer = cotlen.vote.majority(answers)",
    "length_filtered": _SAMPLE_ALL
    + _LENGTHS
    + "answer = cotlen.vote.length_filtered(answers, lengths, width={width})",
    "length_weighted": _SAMPLE_ALL
    + _LENGTHS
    + """weights = cotlen.vote.LengthWeights(**{weights})
answer = cotlen.vote.length_weighted(answers, lengths, weights, [len(text or "") for text in texts])""",
    "confidence_weighted": 'request["logprobs"] = True\n'
    + _SAMPLE_ALL
    + """tokens = [response.choices[0].logprobs.content for response in responses]
answer = cotlen.vote.confidence_weighted(answers, [sum(t.logprob for t in row) / len(row) for row in tokens])""",
    "adaptive_consistency": """answers = []
while len(answers) < {samples} and cotlen.vote.adaptive_consistency([*answers, None])[1] > len(answers):
    text = client.chat.completions.create(**request).choices[0].message.content
    answers.append(cotlen.extract_answer(text{kind}))
answer = cotlen.vote.majority(answers)""",
    "online": """def generate(max_tokens):
    max_tokens = min(filter(None, [max_tokens, request.get("max_tokens")]), default=openai.omit)
    response = client.chat.completions.create(**request | {{"max_tokens": max_tokens}})
    choice = response.choices[0]
    text = None if choice.finish_reason == "length" else choice.message.content
    return cotlen.extract_answer(text{kind}), response.usage.completion_tokens
answer, tokens = cotlen.vote.online_vote(generate)""",
}
_LENGTH_FREE_VOTES = ("adaptive_consistency", "confidence_weighted")


def _get_budget_fields(model: ModelResult, budget: float) -> dict[str, Any]:
    """Return the request fields of `budget`, which are those that the model's budget advice uses."""
    summary = model["budget"]
    if not summary or summary["basis"] not in ("forced", "assigned"):
        return {}
    settings = [
        summary["setting"],
        *(level["setting"] for level in [*summary["tradeoffs"], summary["next_lower"]] if level),
    ]
    # Each server ignores the field of the other.
    fields = {
        name: int(budget) for setting in settings if setting for server in setting.values() for name in server
    }
    return fields if not fields or "max_tokens" in fields else {"extra_body": fields}


def _render_code(
    model: ModelResult, rows: pl.DataFrame, vote: str | None, samples: int, fields: Mapping[str, Any]
) -> list[str]:
    if vote not in _TEMPLATES:
        return []
    letters = rows["answer"].cast(pl.String).str.contains("^[A-Z]$")
    body = _TEMPLATES[vote].format(
        samples=samples,
        kind=', "choice"' if 2 * letters.sum() > letters.count() else "",
        width=float(compute_group_width(rows)),
        weights=model["votes"].get("weights"),
    )
    is_asynchronous = "asyncio" in body
    arguments = "".join(f", {name}={value!r}" for name, value in fields.items())
    return [
        f"import {'asyncio, ' if is_asynchronous else ''}cotlen, openai",
        f"client = openai.{'AsyncOpenAI' if is_asynchronous else 'OpenAI'}({_CLIENT_ARGUMENTS})",
        f"request = dict(model={model['model']!r}, messages=messages{arguments})",
        *body.splitlines(),
    ]


def build_policy_code(policy: Policy, model: ModelResult, rows: pl.DataFrame) -> list[str]:
    """Return the code of `policy`, whose condition has the samples `rows`. It reads the variable `messages`."""
    fields = {} if policy["budget"] is None else _get_budget_fields(model, policy["budget"])
    has_untranslated_condition = policy["budget"] is not None and not fields
    has_untranslated_condition |= any(
        name in rows and rows[name].count() for name in ("setting", "requested_length")
    )
    if policy["cap"] is not None:
        fields["max_tokens"] = int(policy["cap"])
    if policy["reasoning_effort"] is not None:
        fields["reasoning_effort"] = policy["reasoning_effort"]
    lines = _render_code(model, rows, policy["vote"], policy["samples"], fields)
    if lines and has_untranslated_condition and policy["condition"]:
        lines.insert(3, f"# Complete the request, so that it samples under {policy['condition']!r}.")
    return lines


def build_recommended_code(model: ModelResult, rows: pl.DataFrame) -> list[str]:
    """Return the code of the vote that is recommended over majority, if a server can run it as it was replayed."""
    votes = model["votes"]
    vote = votes["recommended"]
    if vote in (None, "majority") or (model["unit"] != "tokens" and vote not in _LENGTH_FREE_VOTES):
        return []
    assert vote is not None
    samples = votes["curves"][vote][-1]["samples"]
    if vote == "online" and samples < online.MAX_SAMPLES:
        return []
    if vote == "parallel":
        samples = min(samples, parallel.SAMPLE_COUNT)
    lines = _render_code(model, rows, vote, samples, {})
    return lines and [f"# The recommended vote, {VOTES[vote].label}:", *lines]
