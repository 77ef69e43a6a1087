import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotlen import read_samples, vote
from cotlen.errors import CotlenError
from cotlen.vote.online import MAX_SAMPLES, vote_online


def replay_responses(responses):
    """Return a `generate` function over (answer, tokens) pairs, and the list of the limits that it receives."""
    limits = []

    def generate(max_tokens):
        answer, tokens = responses[len(limits)]
        limits.append(max_tokens)
        return (answer, tokens) if max_tokens is None or tokens <= max_tokens else (None, max_tokens)

    return generate, limits


def test_long_responses_are_abandoned_and_their_tokens_count():
    generate, limits = replay_responses([("1/2", 100), ("0.5", 300), ("7", 900), (".5", 50), ("7", 1)])
    assert vote.online_vote(generate) == ("1/2", 100 + 300 + 240 + 50)
    assert limits == [None, None, 240, 240]


def test_a_short_response_outweighs_a_long_one():
    assert vote_online(np.array([[0, 1]]), np.array([[300, 100]]))[0].tolist() == [1]


def test_sampling_stops_at_the_sample_limit_without_an_answer():
    generate, limits = replay_responses([(None, 10)] * 99)
    assert vote.online_vote(generate) == (None, 150)
    assert len(limits) == 15


def test_a_missing_token_count_is_an_error():
    with pytest.raises(CotlenError, match="token count"):
        vote.online_vote(lambda _: ("1", None))


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(1, 9999)), min_size=MAX_SAMPLES, max_size=MAX_SAMPLES)
)
def test_the_replay_on_stored_samples_matches_the_online_function(responses):
    answers, lengths = np.array(responses).T
    (winner,), (length_spent,) = vote_online(answers[None], lengths[None])
    answer, tokens = vote.online_vote(replay_responses(responses)[0])
    assert answer == answers[winner]
    assert tokens == pytest.approx(length_spent, abs=MAX_SAMPLES)  # a real limit is a whole number


def test_unanimous_samples_cost_three_against_the_majoritys_64():
    rows = pl.DataFrame({"question": "q", "sample": range(80), "answer": "4", "gold": "4", "tokens": 100})
    (row,) = vote.evaluate_online_vote(read_samples(rows).table).to_dicts()
    assert (row["accuracy"], row["tokens"], row["majority_tokens"]) == (1, 300, 6400)


@pytest.mark.parametrize(
    ("answers", "expected_count"),
    [
        ("aaa", 3),
        ("abaaa", 5),  # the lead is over the runner-up
        ("abcaaa", 6),  # and not over all other answers together
        ("abababababaaa", 13),
        ("ababababababaa", 14),  # a lead of 2 with one sample left
        ("abababababababa", 15),
    ],
)
def test_sampling_stops_at_a_lead_of_three_or_one_that_cannot_be_overtaken(answers, expected_count):
    generate, limits = replay_responses([(answer, 100) for answer in answers.ljust(MAX_SAMPLES, "b")])
    assert vote.online_vote(generate) == ("a", 100 * expected_count)
    assert len(limits) == expected_count
