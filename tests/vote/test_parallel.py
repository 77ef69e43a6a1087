import asyncio
import json
from collections import Counter

import numpy as np
import openai
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cotlen import read_samples
from cotlen.errors import CotlenError
from cotlen.vote import VOTES, parallel_vote, rules
from cotlen.vote.parallel import vote_parallel
from cotlen.vote.replay import replay_votes


def create_source(outcomes):
    """Return a coroutine function over (text or exception, event loop iterations), and its cancelled indices."""
    remaining = enumerate(outcomes)
    cancelled = []

    async def generate():
        index, (outcome, iteration_count) = next(remaining)
        try:
            if iteration_count is None:
                await asyncio.Event().wait()
            for _ in range(iteration_count):
                await asyncio.sleep(0)
        except asyncio.CancelledError:
            cancelled.append(index)
            raise
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return generate, cancelled


def run_vote(outcomes, **options):
    generate, cancelled = create_source(outcomes)

    async def vote_and_list_cancelled():
        return await parallel_vote(generate, samples=len(outcomes), **options), list(cancelled)

    return asyncio.run(vote_and_list_cancelled())


@pytest.mark.parametrize(
    ("answers", "lengths", "expected"),
    [
        ([1, 0, 0, 1], [90, 20, 10, 80], (0, 20 + 20 + 10 + 20, 20)),  # a lead of 2
        ([0, -1, 0, 1], [10, 20, 30, 80], (0, 10 + 20 + 30 + 30, 30)),  # no answer is no vote
        ([1, 0], [30, 10], (0, 40, 30)),  # undecided: the shortest wins after the last sample
        ([0, 1, 2, 3, 4, 5, 5, 1, 1], range(1, 10), (5, 28 + 7 + 7, 7)),  # 7 answers
    ],
)
def test_the_replay_counts_cancelled_samples_up_to_the_decision(answers, lengths, expected):
    (winner,), (length_spent,), (latency,) = vote_parallel(np.array([answers]), np.array([lengths]))
    assert (answers[winner], length_spent, latency) == expected


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=12))
def test_leading_votes_match_a_count_of_each_prefix(answers):
    (leader,), (runner_up,) = rules.count_leading_votes(np.array([answers]))
    for end in range(1, len(answers) + 1):
        counts = sorted([0, 0, *Counter(answer for answer in answers[:end] if answer >= 0).values()])
        assert [runner_up[end - 1], leader[end - 1]] == counts[-2:]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.integers(-1, 3), min_size=12, max_size=12), st.permutations(range(1, 13)))
def test_the_live_vote_matches_its_replay(answers, lengths):
    (winner,), _, (latency,) = vote_parallel(np.array([answers]), np.array([lengths]))
    texts = ["" if answer < 0 else rf"\boxed{{{answer}}}" for answer in answers]
    result, _ = run_vote(list(zip(texts, lengths, strict=True)))
    assert result.answer == (None if winner < 0 else str(answers[winner]))
    assert len(result.answers) == latency


def test_equal_answers_vote_together_and_the_rest_are_cancelled_after_a_failure():
    failure = OSError("reset")
    outcomes = [("", None), (r"So \boxed{0.5}", 2), (failure, 1), (r"\boxed{\frac12}", 3), ("", None)]
    result, cancelled = run_vote(outcomes)
    assert (result.response, result.errors, cancelled) == (r"So \boxed{0.5}", [failure], [0, 4])


def test_a_custom_extractor_and_lead_apply():
    result, _ = run_vote([("1 x", 1), ("1 x", 2), ("1 y", 3), ("1 y", 4), ("1 y", 5)], lead=3, extract=max)
    assert result.answer == "y"


def test_the_vote_fails_only_if_every_request_does():
    with pytest.raises(CotlenError, match=r"all 2 requests failed.*refused"):
        run_vote([(OSError("refused"), 1), (OSError("late"), 2)])


def test_cancelling_the_vote_cancels_its_samples():
    generate, cancelled = create_source([("", None)] * 12)

    async def vote_with_timeout():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(parallel_vote(generate), 0.01)
        assert len(cancelled) == 12

    asyncio.run(vote_with_timeout())


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (openai.OpenAI(base_url="http://127.0.0.1:1", api_key="none"), {}, "AsyncOpenAI"),
        (openai.AsyncOpenAI(base_url="http://127.0.0.1:1", api_key="none"), {"n": 3}, "samples instead of n"),
        (lambda: "4", {}, "async def"),
        ("4", {}, "source must be"),
        (lambda: asyncio.sleep(0, 4), {}, "text, not int"),
        (lambda: asyncio.sleep(0, "4"), {"samples": 0}, "samples must be"),
    ],
)
def test_invalid_arguments_are_refused(source, options, message):
    with pytest.raises(CotlenError, match=message):
        asyncio.run(parallel_vote(source, **options))


def test_a_client_closes_the_cancelled_streams_and_ignores_an_interrupted_one():
    async def vote_against_server():
        all_started = asyncio.Barrier(5)
        closed_seeds = asyncio.Queue()
        interrupted = asyncio.Event()

        async def serve_request(reader, writer):
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body_size = int(head.split(b"content-length:")[1].split()[0])
            seed = json.loads(await reader.readexactly(body_size))["seed"]

            def send_chunk(content, finish_reason=None):
                choice = {"index": 0, "delta": {"content": content}, "finish_reason": finish_reason}
                writer.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())

            writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
            send_chunk(r"\boxed{")
            await all_started.wait()
            if seed == 100:
                send_chunk("9}")
                interrupted.set()
            elif seed < 103:
                await interrupted.wait()
                await asyncio.sleep(0.1)
                send_chunk("4}", "stop")
            else:
                await reader.read()  # returns when the client closes the connection
                closed_seeds.put_nowait(seed)
            writer.close()

        async with asyncio.timeout(30), await asyncio.start_server(serve_request, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
                result = await parallel_vote(client, samples=5, model="m", messages=[], seed=100)
                return result, {await closed_seeds.get(), await closed_seeds.get()}

    result, closed_seeds = asyncio.run(vote_against_server())
    assert (result.answers, closed_seeds) == (["4", "4"], {103, 104})
    assert "finish_reason None" in str(*result.errors)


def test_the_replay_scores_each_question_and_gives_a_short_one_all_of_its_samples():
    rows = {"question": ["b"] * 20 + ["a"] * 2, "answer": ["4"] * 20 + ["5"] * 2, "gold": "4"}
    table = read_samples(pl.DataFrame(rows | {"tokens": [100] * 20 + [10, 30], "sample": range(22)})).table
    votes = [(VOTES[name].apply, 16) for name in ("majority", "parallel", "adaptive_consistency")]
    scores = replay_votes(table, votes, draw_count=3, seed=0)
    assert scores.accuracy.tolist() == [[0, 1]] * 3
    assert scores.length_spent.tolist() == [[40, 1600], [40, 1200], [40, 400]]
    assert scores.latency.tolist() == [[30, 100], [30, 100], [40, 400]]


@pytest.mark.parametrize(
    ("response", "expected"), [("4 + 5 = 9", "9"), ("So \\boxed{0.5}.", "1/2"), ("The answer is (K).", "K")]
)
def test_the_winning_answer_has_its_canonical_spelling(response, expected):
    async def generate():
        return response

    assert asyncio.run(parallel_vote(generate)).answer == expected
