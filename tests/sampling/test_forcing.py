"""Budgets, waits and steps on a scripted model, whose tokens are characters."""

import re

import pytest

from cotlen.sampling.forcing.steps import is_step_complete
from cotlen.sampling.forcing.trace import is_answer_complete

CUE = "The final answer is \\boxed{"
THINKING_TEMPLATE = (
    "{{ messages[0].content }}:"
    "{{ '<think>' ~ messages[1].reasoning ~ '</think>' ~ messages[1].content if messages[1] }}"
)


@pytest.fixture
def sample_rows(create_tokenizer, run_script):
    """The model writes the next of `scripts` whenever it is not answering."""

    def run(*scripts, **settings):
        remaining = iter(scripts)

        def script(text):
            return "\\frac{1}{2}}. Or 8"[len(text.partition(CUE)[2]) :] if CUE in text else next(remaining)

        responses, _ = run_script(create_tokenizer(THINKING_TEMPLATE), script, **settings)
        return [
            (r.forced, r.completion.response, r.completion.tokens, r.completion.finish_reason)
            for r in responses
        ]

    return run


def test_only_open_thinking_is_forced_and_the_answer_ends_with_its_box(sample_rows):
    trace = "<think>abcdef</think>It is 9."
    assert sample_rows(trace, budgets=(9, 21, 50)) == [
        (True, f"<think>ab</think>{CUE}\\frac{{1}}{{2}}}}", 9 + 12, "stop"),
        *[(False, trace, 30, "stop")] * 3,
    ]


def test_a_trace_that_ends_at_the_budget_is_not_forced(sample_rows):
    assert [forced for forced, *_ in sample_rows("abc", budgets=(3, 4))] == [True, False, False]


def test_a_trace_cut_at_the_limit_stays_in_the_unlimited_rows(sample_rows):
    assert sample_rows("abcdef", budgets=(4,), max_tokens=4, answer_tokens=1) == [
        (True, f"abcd\n\n{CUE}\\", 5, "length"),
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
def test_wait_replaces_the_end_of_the_thinking(sample_rows, scripts, max_tokens, expected):
    ((_, response, token_count, finish_reason),) = sample_rows(*scripts, waits=2, max_tokens=max_tokens)
    assert response == expected
    assert token_count == len(expected) + (finish_reason == "stop")


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("7}", True), ("\\frac{1}{2}", False), ("\\frac{1}{2}}", True), ("\\{1\\}", False)],
)
def test_an_answer_ends_where_its_box_closes(answer, expected):
    assert is_answer_complete(CUE, answer) is expected
    assert not is_answer_complete("Answer:", answer)


@pytest.fixture
def force_steps(create_tokenizer, run_script):
    """The model would write `step_text` after each header."""

    def run(step_text, step_count, **settings):
        def script(text):
            return (
                "7}"
                if text.endswith(CUE)
                else step_text[len(re.split(r"Step \d+/\d+:|assistant: ", text)[-1]) :]
            )

        (response,), prefixes = run_script(create_tokenizer(), script, forced_steps=(step_count,), **settings)
        return response, prefixes

    return run


@pytest.mark.parametrize(
    ("step_text", "expected"),
    [
        (" 1 + 1 = 2.\nThen 2 + 2 = 4.\n", " 1 + 1 = 2."),
        (" **Add 1 and 1**\n\nWe get 1 + 1 = 2\nMore", " **Add 1 and 1**\n\nWe get 1 + 1 = 2"),
        (" With x = 1:\n\\[\nx + 1 = 2\n\\]\nMore", " With x = 1:\n\\[\nx + 1 = 2\n\\]"),
        (" Read it.\n\n### Step 9: skip = 1\n", " Read it."),
        (" Read it. Step 9/9: more", " Read it."),
        (" That is all", " That is all"),
        (" " + "a" * 90, " " + "a" * 59),
    ],
)
def test_a_response_has_exactly_the_forced_steps(force_steps, step_text, expected):
    response, prefixes = force_steps(step_text, 3, step_tokens=60)
    steps = "\n\n".join(f"Step {number}/3:{expected}" for number in (1, 2, 3))
    assert (response.forced, response.completion.finish_reason) == (True, "stop")
    assert response.completion.response == f"{steps}\n\n{CUE}7}}"
    assert response.completion.tokens == len(steps) - steps.count(".\n") + 2
    sampled_seeds = [prefix.seed for prefix in prefixes if prefix.decoding.temperature]
    assert len(set(sampled_seeds)) == len(sampled_seeds)


@pytest.mark.parametrize(("max_tokens", "expected"), [(30, "Step 1/3: 1 + 1 = 2"), (3, " 1 ")])
def test_steps_that_exceed_the_token_limit_are_stored_as_truncated(force_steps, max_tokens, expected):
    response, _ = force_steps(" 1 + 1 = 2\n", 3, max_tokens=max_tokens)
    assert (response.forced, response.completion.finish_reason) == (False, "length")
    assert response.completion.response == expected


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("x = 2\n", True),
        ("x = 2", False),
        ("Find x.\n", False),
        ("$$\nx = 2\n", False),
        ("$$\nx \\le 2\n$$\n", True),
    ],
)
def test_a_step_is_complete_after_its_calculation(step, expected):
    assert is_step_complete(step) is expected
