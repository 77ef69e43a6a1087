"""Budget forcing on a scripted model whose tokens are characters."""

import pytest

import cotlen
from cotlen.grading.thinking import split_thinking
from cotlen.sampling import Decoding, Sampling
from cotlen.sampling.engines.protocol import Continuation, Request
from cotlen.sampling.forcing import BudgetForcer, is_answer_complete
from cotlen.sampling.markers import find_trailing_opening, get_thinking_state

CUE = "The final answer is \\boxed{"


class ScriptedSession:
    """Each call of `extend_traces` generates the next of `scripts`, and then the EOS token."""

    def __init__(self, scripts, opening):
        self.requests = {0: Request([], 0)}
        self.scripts = iter(scripts)
        self.opening = opening

    def get_free_context(self, _):
        return 1000

    def get_prompt_opening(self, _):
        return self.opening

    def encode_text(self, text):
        return list(text)

    def decode_tokens(self, tokens):
        return "".join(tokens)

    def extend_traces(self, prefixes, _):
        return [self.continue_prefix(prefix, next(self.scripts)) for prefix in prefixes]

    def generate_answers(self, prefixes, _):
        return [self.continue_prefix(prefix, "7}. Or 8") for prefix in prefixes]

    def continue_prefix(self, prefix, text):
        tokens = [*text, ""][: prefix.max_tokens]
        return Continuation(tokens, [-1.0] * len(tokens), len(tokens) > len(text))


def force_budgets(*scripts, opening="", max_tokens=100, **settings):
    sampling = Sampling("scripted", "sum-2", decoding=Decoding(max_tokens=max_tokens), **settings)
    ((_, responses),) = BudgetForcer(ScriptedSession(scripts, opening), sampling).generate_outcomes()
    return [
        (r.forced, r.completion.response, r.completion.tokens, r.completion.finish_reason) for r in responses
    ]


def test_only_open_thinking_is_forced():
    trace = "<think>abcdef</think>It is 9."
    assert force_budgets(trace, budgets=(9, 21, 50)) == [
        (True, f"<think>ab\n</think>\n\n{CUE}7}}", 11, "stop"),
        *[(False, trace, 30, "stop")] * 3,
    ]


def test_thinking_that_the_template_opened_is_closed():
    responses = force_budgets("abcdef", opening="<think>", budgets=(2,))
    assert responses[0] == (True, f"ab\n</think>\n\n{CUE}7}}", 4, "stop")


def test_a_trace_that_ends_at_the_budget_is_not_forced():
    assert [forced for forced, *_ in force_budgets("abc", budgets=(3, 4))] == [True, False, False]


def test_a_trace_cut_at_the_limit_stays_in_the_unlimited_rows():
    assert force_budgets("abcdef", budgets=(4,), max_tokens=4, answer_tokens=1) == [
        (True, f"abcd\n\n{CUE}7", 5, "length"),
        (False, "abcd", 4, "length"),
    ]


@pytest.mark.parametrize(
    ("scripts", "max_tokens", "expected"),
    [
        (
            ["<think>a\n</think>1", ", b</think>2", ", c</think>3"],
            100,
            "<think>a\nWait, b\n\nWait, c</think>3",
        ),
        (["a", ", b", ", c"], 100, "a\n\nWait, b\n\nWait, c"),
        (["a", ", bcdef"], 10, "a\n\nWait, b"),
        (["abc"], 6, "abc"),
    ],
)
def test_wait_replaces_the_end_of_the_thinking(scripts, max_tokens, expected):
    ((_, response, token_count, finish_reason),) = force_budgets(*scripts, waits=2, max_tokens=max_tokens)
    assert response == expected
    assert token_count == len(expected) + (finish_reason == "stop")


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<think>", "</think>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|im_start|>think", "<|im_start|>answer"),
        ("<|channel>thought", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_each_family_is_closed_with_its_own_marker(opening, closing):
    trace = f"{opening}\nMaybe \\boxed{{3}}"
    marker = get_thinking_state(trace).closing_marker
    assert marker.strip() == closing
    assert get_thinking_state(trace + closing).end_offset == len(trace)
    response = f"{trace}{marker}{CUE}7}}"
    assert split_thinking(response).closed and cotlen.grade(response, "7")
    assert find_trailing_opening(f"assistant\n{opening}\n") == opening
    assert find_trailing_opening(f"assistant\n{opening}\n{closing}\n") == ""


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("7}", True), ("\\frac{1}{2}", False), ("\\frac{1}{2}}", True), ("\\{1\\}", False)],
)
def test_an_answer_ends_where_its_box_closes(answer, expected):
    assert is_answer_complete(CUE, answer) is expected
    assert not is_answer_complete("Answer:", answer)
