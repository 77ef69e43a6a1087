"""Layouts and field names that one-off scripts and inference servers write."""

import pytest

from cotlen import read_samples

QUESTION = "What is the sum of three and four?"
RESPONSES = ["We add them.\nThe answer is 7.", "The answer is 8.", "We count.\nThen add.\nThe answer is 7."]


def make_chat(response):
    return [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": response}]


def make_sharegpt(response):
    return [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": response}]


@pytest.mark.parametrize(
    "records",
    [
        [{"messages": make_chat(response), "gold": 7} for response in RESPONSES],
        [{"conversations": make_sharegpt(response), "answer": 7} for response in RESPONSES],
        [{"question": QUESTION, "answer": 7} | {f"response_{i}": text for i, text in enumerate(RESPONSES)}],
        [{"question": QUESTION, "responses": RESPONSES, "reward_model": {"ground_truth": "7"}}],
        [{"question": QUESTION, "responses": repr(RESPONSES), "gold": 7}],
    ],
)
def test_layout_gives_three_samples_of_one_question(records):
    table = read_samples(records).table
    assert table.select("sample", "length", "correct").rows() == [(0, 2, True), (1, 1, False), (2, 3, True)]


@pytest.mark.parametrize(
    "fields",
    [{"done_reason": "length"}, {"is_truncated": True}, {"meta_info": {"finish_reason": {"type": "length"}}}],
)
def test_truncation_fields(fields):
    record = {"id": 1, "response": "We add", "gold": 7} | fields
    assert read_samples([record]).table["truncated"].to_list() == [True]


@pytest.mark.parametrize("golds", [[0, 1, 2, 1], ["Oslo", "Rome", "Bern", "Rome"]])
def test_option_indices_and_texts_become_letters(golds):
    records = [
        {
            "id": index,
            "choices": ["Oslo", "Rome", "Bern"],
            "gold": gold,
            "response": f"The answer is ({letter}).",
        }
        for index, (gold, letter) in enumerate(zip(golds, "ABCA", strict=True))
    ]
    assert read_samples(records).table["correct"].to_list() == [True, True, True, False]
