"""The types of `frontier` in the JSON of `cotlen analyze`. Tokens and latency are means over questions."""

from typing import TypedDict


class Policy(TypedDict):
    model: str
    condition: str | None  # the sampling setting, budget, effort or cap, as text
    budget: float | None  # the assigned budget, in tokens
    reasoning_effort: str | None
    cap: float | None  # a hard cap, in tokens
    vote: str | None  # a key of `VOTES`, or None for one sample
    samples: int  # the most that the vote may start


class PolicyScore(TypedDict):
    accuracy: float
    accuracy_interval: list[float] | None
    tokens: float  # all that are generated, with those of cancelled samples
    latency: float  # the tokens that are generated in sequence


class FrontierPoint(Policy, PolicyScore):
    efficient: bool  # whether every policy with fewer tokens is less accurate
    chosen: bool  # whether it is the frontier's `choice`


class PolicyChoice(Policy, PolicyScore):
    """The policy that was chosen on one half of the questions, with its accuracy on the other half."""

    selection_questions: int
    test_questions: int
    code: list[str]  # lines of Python that run it


class Frontier(TypedDict):
    questions: int
    excluded: list[str]  # the models and conditions that lack token counts or those questions
    policies: list[FrontierPoint]  # in ascending order of tokens
    max_cost: float | None
    max_latency: float | None
    choice: PolicyChoice | None
    reason: str | None  # why there is no `choice`, although a limit was given
