"""Forcing under invented chat templates, each with the traits of a real family's."""

from typing import NamedTuple

import pytest

import cotlen
from cotlen.errors import CotlenError

CUE = "The final answer is \\boxed{"
THINKING = "Try 3 < 4 → no.\n\nMaybe \\boxed{3}, or not. \nSo 7."


def build_template(turn, prompt=""):
    """`turn` renders an assistant's message `m`, and `prompt` starts a new one."""
    return (
        "{% for m in messages %}{% if m.role == 'assistant' %}[bot]" + turn + "[stop]"
        "{% else %}[{{ m.role }}]{{ m.content }}{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}[bot]" + prompt + "{% endif %}"
    )


class Family(NamedTuple):
    template: str
    opening: str  # what the model writes before its thinking
    closing: str
    stripped: str
    special_tokens: tuple[str, ...] = ()


FAMILIES = {
    "the model opens, and line breaks are stripped (Qwen3)": Family(
        build_template("{{ '<think>\n' + m.reasoning_content.strip('\n') + '\n</think>\n\n' + m.content }}"),
        "<think>\n",
        "\n</think>\n\n",
        "\n",
        ("<think>", "</think>"),
    ),
    "the prompt opens, and all space is stripped (Qwen3.5)": Family(
        build_template(
            "{{ '<think>\n' ~ m.reasoning_content|trim ~ '\n</think>\n\n' ~ m.content }}", "<think>\n"
        ),
        "",
        "\n</think>\n\n",
        " \n",
    ),
    "no padding (Qwen4)": Family(
        build_template("<think>{{ m.reasoning }}</think>{{ m.content }}", "<think>"), "", "</think>", ""
    ),
    "past thinking is dropped (DeepSeek-R1)": Family(
        build_template("{{ m.content.split('</think>')|last }}", "<think>\n"), "", "\n</think>\n\n", "\n"
    ),
    "a transition of several tokens (gpt-oss)": Family(
        build_template(
            "<|channel|>analysis<|message|>{{ m.thinking }}<|end|>[bot]<|channel|>final<|message|>{{ m.content }}"
        ),
        "<|channel|>analysis<|message|>",
        "<|end|>[bot]<|channel|>final<|message|>",
        "",
        ("<|channel|>", "<|message|>", "<|end|>"),
    ),
    "shown only before a tool call (Gemma 4)": Family(
        build_template(
            "{% if m.tool_calls %}{{ '<|channel>thought\n' ~ m.reasoning ~ '\n<channel|>' if m.reasoning }}"
            "[call]{% endif %}{{ m.content }}"
        ),
        "<|channel>thought\n",
        "\n<channel|>",
        "",
        ("<|channel>", "<channel|>"),
    ),
    "shown only as an empty block (SmolLM3)": Family(
        build_template("{{ m.content }}", "{{ '<think>\n\n</think>\n' if enable_thinking is false }}"),
        "<think>\n",
        "\n</think>\n",
        "\n",
    ),
    "blocks of content (Ministral)": Family(
        build_template(
            "{% for b in m.content %}{{ '[THINK]' ~ b.thinking ~ '[/THINK]' if b.thinking else b.text }}{% endfor %}"
        ),
        "[THINK]",
        "[/THINK]",
        "",
    ),
}


def answer_after_cue(trace):
    return lambda text: "7}. Or 8" if text.endswith(CUE) else trace


@pytest.mark.parametrize("name", FAMILIES)
def test_every_cut_is_closed_as_the_template_closes_it(name, create_tokenizer, run_script):
    template, opening, closing, stripped, special_tokens = FAMILIES[name]
    tokenizer = create_tokenizer(template, special_tokens)
    trace = opening + THINKING + closing + "It is 7."
    tokens = tokenizer.encode(trace)
    budgets = tuple(range(1, len(tokens) + 1))
    (*responses, unlimited), prefixes = run_script(tokenizer, answer_after_cue(trace), budgets=budgets)
    prompt = tokenizer.decode(prefixes[0].tokens)
    forced_prompts = {prefix.tokens for prefix in prefixes}
    for budget, response in zip(budgets, responses, strict=True):
        cut = tokenizer.decode(tokens[:budget]).rstrip("\ufffd")
        assert response.forced == (closing.strip() not in cut)
        if not response.forced:
            assert response.completion == unlimited.completion
            continue
        thinking = cut[len(opening) :][: len(THINKING)]
        expected = opening + thinking.rstrip(stripped) + closing + CUE
        assert response.completion.response == expected + "7}"
        assert tuple(tokenizer.encode(prompt + expected)) in forced_prompts
        assert response.completion.tokens == budget + 2
    assert unlimited.completion.response == trace
    assert cotlen.grade(responses[len(tokenizer.encode(opening)) + 35].completion.response, "7")


@pytest.mark.parametrize("name", FAMILIES)
def test_a_trace_that_is_truncated_at_any_point_is_closed_once(name, create_tokenizer, run_script):
    template, opening, closing, _, special_tokens = FAMILIES[name]
    tokenizer = create_tokenizer(template, special_tokens)
    trace = f"{opening}ab{closing}"
    for limit in range(len(tokenizer.encode(opening + "ab")), len(tokenizer.encode(trace.rstrip()))):
        (response, _), _ = run_script(tokenizer, answer_after_cue(trace), max_tokens=limit, budgets=(limit,))
        assert response.completion.response.count(closing.strip()) == 1
        assert response.completion.response.split() == f"{trace}{CUE}7}}".split()


@pytest.mark.parametrize("name", FAMILIES)
def test_forced_steps_are_the_thinking_of_a_model_that_thinks(name, create_tokenizer, run_script):
    template, opening, closing, _, special_tokens = FAMILIES[name]

    def script(text):
        return f" 1 + 6 = 7{closing}Done." if text.endswith(":") else answer_after_cue(opening + "Hmm")(text)

    (response,), _ = run_script(create_tokenizer(template, special_tokens), script, forced_steps=(2,))
    assert (
        response.completion.response
        == f"{opening}Step 1/2: 1 + 6 = 7\n\nStep 2/2: 1 + 6 = 7{closing}{CUE}7}}"
    )


def test_thinking_that_the_prompt_turns_off_is_not_closed(create_tokenizer, run_script):
    tokenizer = create_tokenizer(FAMILIES["shown only as an empty block (SmolLM3)"].template)
    fields = {"chat_template_kwargs": {"enable_thinking": False}}
    (response, _), _ = run_script(tokenizer, answer_after_cue("<abc"), budgets=(1,), request_fields=fields)
    assert response.completion.response == f"<\n\n{CUE}7}}"


@pytest.mark.parametrize(("prompt", "opening"), [("", "<reasoning>"), ("<reasoning>\n", "")])
def test_thinking_with_an_unknown_end_is_refused_early_or_ended_as_told(
    prompt, opening, create_tokenizer, run_script
):
    tokenizer = create_tokenizer(build_template("{{ m.content }}", prompt), ["<reasoning>"])
    texts = []

    def script(text):
        texts.append(text)
        return answer_after_cue(opening + "abc" * 50)(text)

    with pytest.raises(CotlenError, match=r"'<reasoning>'.*--end-of-thinking"):
        run_script(tokenizer, script, budgets=(3,))
    assert len(texts) == 1
    (response, _), _ = run_script(tokenizer, script, budgets=(3,), end_of_thinking="</reasoning>")
    assert response.completion.response.endswith(f"</reasoning>{CUE}7}}")
