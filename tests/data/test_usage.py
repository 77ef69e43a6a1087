"""Output tokens from each provider's usage record."""

import pytest

from cotlen.data.usage import count_output_tokens


def make_chat_usage(completion, total, reasoning=None):
    details = None if reasoning is None else {"reasoning_tokens": reasoning}
    usage = {"prompt_tokens": 20, "completion_tokens": completion, "total_tokens": total}
    return usage | {"completion_tokens_details": details}


def make_inspect_usage(output, total, reasoning, cached):
    usage = {"input_tokens": 20, "output_tokens": output, "total_tokens": total}
    return usage | {"reasoning_tokens": reasoning, "input_tokens_cache_read": cached}


GEMINI = {"promptTokenCount": 20, "thoughtsTokenCount": 300}
CASES = {
    "OpenAI chat": (make_chat_usage(2014, 2034, 2000), 2014),
    "OpenAI responses": (
        {"input_tokens": 20, "output_tokens": 90, "output_tokens_details": {"reasoning_tokens": 64}},
        90,
    ),
    "xAI": (make_chat_usage(14, 2034, 2000), 2014),
    "xAI with short reasoning": (make_chat_usage(200, 250, 30), 230),
    "Gemini compatible": (make_chat_usage(14, 2034), 2014),
    "estimated reasoning above the completion": (make_chat_usage(30, 50, 33), 30),
    "unrelated tokens in the total": (make_chat_usage(14, 5034, 2000), 2014),
    "separate reasoning without a total": (make_chat_usage(70, None, 1600), 1670),
    "a total of zero": (make_chat_usage(70, 0, 1600), 1670),
    "Gemini": (GEMINI | {"candidatesTokenCount": 12, "totalTokenCount": 332}, 312),
    "Gemini with tools": (
        GEMINI | {"candidatesTokenCount": 12, "toolUsePromptTokenCount": 50, "totalTokenCount": 382},
        312,
    ),
    "Gemini truncated in its thinking": (GEMINI | {"totalTokenCount": 320}, 300),
    "Gemini SDK without a total": ({"candidates_token_count": 400, "thoughts_token_count": 300}, 700),
    "Anthropic": ({"input_tokens": 20, "cache_read_input_tokens": 900, "output_tokens": 1040}, 1040),
    "Bedrock": (
        {"inputTokens": 20, "outputTokens": 9, "totalTokens": 329}
        | {"cacheReadInputTokens": 100, "cacheWriteInputTokens": 200},
        9,
    ),
    "Inspect, cache equal to reasoning": (make_inspect_usage(1040, 2084, 1024, 1024), 1040),
    "Inspect, cache and separate reasoning": (make_inspect_usage(16, 2084, 1024, 1024), 1040),
    "Inspect, cache inside the input": (make_inspect_usage(16, 1060, 1024, 8), 1040),
    "Ollama": ({"prompt_eval_count": 20, "eval_count": 31}, 31),
    "no output count": ({"prompt_tokens": 20, "completion_tokens": None}, None),
    "invalid count": ({"completion_tokens": float("nan")}, None),
}


@pytest.mark.parametrize(("usage", "expected"), CASES.values(), ids=CASES)
def test_output_tokens_include_reasoning_once(usage, expected):
    assert count_output_tokens(usage) == expected
