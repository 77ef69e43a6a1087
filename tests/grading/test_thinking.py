import pytest

from cotlen.grading.thinking import split_thinking

MARKERS = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<Thought>", "</Thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("<longcat_think>", "</longcat_think>"),
    ("[THINK]", "[/THINK]"),
    ("[unused16]", "[unused17]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<|channel>thought", "<channel|>"),
    ("<unused94>thought", "<unused95>"),
    ("<|think|>", "<|end|><|begin|>assistant<|content|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|>"),
    ("analysis", "assistantfinal"),
]


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
def test_markers_split_complete_truncated_and_template_opened_responses(opening, closing):
    assert split_thinking(f"{opening}Add 2.{closing}7") == ("Add 2.", "7", True, True)
    assert split_thinking(f"{opening}Add 2.") == ("Add 2.", "", True, False)
    assert split_thinking(f"Add 2.{closing}7") == ("Add 2.", "7", False, True)


@pytest.mark.parametrize(
    "response",
    [
        "",
        "I think x < 3 and y > [2].",
        "analysis of the data gives 4",
        "Here is my thought process: 2 + 2 = 4",
    ],
)
def test_plain_text_is_all_final(response):
    assert split_thinking(response) == ("", response, False, False)


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("<think>a</think>b<think>c", ("abc", "", True, False)),
        ("Here is my thought process:aHere is my response:7", ("a", "7", True, True)),
        ("<|channel|>final<|message|>7", ("", "7", False, False)),
        ("<reasoning>a<answer>7</answer>", ("a", "<answer>7</answer>", True, True)),
    ],
)
def test_irregular_marker_sequences(response, expected):
    assert split_thinking(response) == expected
