import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cotlen import read_samples, vote
from cotlen.errors import CotlenError
from cotlen.vote import rules
from cotlen.vote.curves import compare_votes, measure_vote_gain
from cotlen.vote.evaluator import assign_fold

BALLOTS = st.lists(st.tuples(st.sampled_from(["1", "2", "3", None]), st.integers(0, 12)), max_size=14)


def compute_reference_majority(answers):
    counts = Counter(answer for answer in answers if answer is not None)
    return max(counts, key=counts.get, default=None)


def compute_reference_filtered(ballot):
    def compute_entropy(group):
        counts = Counter(a for a, n in ballot if a is not None and n // 2 == group)
        return round(-sum(c / counts.total() * math.log(c / counts.total()) for c in counts.values()), 12)

    kept = sorted(sorted({n // 2 for a, n in ballot if a is not None}), key=compute_entropy)[:3]
    return compute_reference_majority(a for a, n in ballot if n // 2 in kept)


def compute_reference_adaptive(answers):
    for read_count in range(1, len(answers) + 1):
        first, second, *_ = [
            *sorted(Counter(filter(None, answers[:read_count])).values(), reverse=True),
            0,
            0,
        ]
        if stats.beta.sf(0.5, first + 1, second + 1) >= 0.95:
            return compute_reference_majority(answers[:read_count]), read_count
    return compute_reference_majority(answers), len(answers)


@given(BALLOTS)
def test_each_vote_matches_its_reference_implementation(ballot):
    answers, lengths = [a for a, _ in ballot], [n for _, n in ballot]
    by_length = [a for a, _ in sorted(ballot, key=lambda sample: sample[1]) if a is not None]
    assert vote.majority(answers) == compute_reference_majority(answers)
    assert vote.length_filtered(answers, lengths) == compute_reference_filtered(ballot)
    assert vote.shortest(answers, lengths) == compute_reference_majority(by_length[:3])
    assert vote.adaptive_consistency(answers) == compute_reference_adaptive(answers)
    assert vote.confidence_weighted(answers, [-1] * len(answers)) == compute_reference_majority(answers)
    assert vote.length_weighted(answers, lengths, vote.LengthWeights()) == compute_reference_majority(answers)


def test_batched_votes_match_single_ballots():
    rng = np.random.default_rng(0)
    answers, lengths = rng.integers(-1, 4, (60, 12)), rng.integers(0, 14, (60, 12))
    winners = rules.vote_entropy_filtered(answers, rules.group_by_length(answers, lengths, 2), 3)
    adaptive_winners, read_count = rules.vote_adaptive(answers.clip(max=1), 0.95)
    for row, (answer_ids, row_lengths) in enumerate(zip(answers, lengths, strict=True)):
        ballot = [
            (None if answer_id < 0 else answer_id, n)
            for answer_id, n in zip(answer_ids, row_lengths, strict=True)
        ]
        assert answer_ids[winners[row]] == compute_reference_filtered(ballot)
        binary_answers = [None if answer_id < 0 else "ab"[min(answer_id, 1)] for answer_id in answer_ids]
        assert (binary_answers[adaptive_winners[row]], read_count[row]) == compute_reference_adaptive(
            binary_answers
        )


def test_spellings_vote_together_and_missing_answers_do_not_vote():
    assert vote.majority(["3", "3", "1/2", 0.5, r"\frac12", None, None, "", " ", math.nan]) == "1/2"
    assert vote.majority(["C", "(b)", "B"]) == "(b)"
    assert vote.majority(["x", r"\sqrt8", r"2\sqrt{2}"]) == r"\sqrt8"


def test_weights_can_override_the_majority():
    assert vote.confidence_weighted(["1", "1", "2"], [-900, -900, -899]) == "2"
    assert vote.length_weighted(["1", "1", "2"], [20, 20, 4], vote.LengthWeights(length=-1)) == "2"


def test_shortest_stops_every_sample_when_enough_have_answered():
    assert rules.vote_shortest(np.array([[0, -1, 1, 1]]), np.array([[9.0, 1, 3, 5]]), 2)[1] == [5 + 1 + 3 + 5]


def test_random_groups_keep_their_sizes_but_not_their_members():
    groups = np.tile([0, -1, 0, 1, 2, -1], (200, 1))
    shuffled = rules.shuffle_groups(groups, np.random.default_rng(0))
    assert (np.sort(shuffled) == np.sort(groups)).all() and ((shuffled < 0) == (groups < 0)).all()
    trials = vote.random_filtered(["1", "1", "1", "2"], [0, 2, 4, 6], keep=1)
    assert (
        len(trials) == 100 and 12 < trials.count("2") < 40
    )  # the one kept sample is "2" a quarter of the time


@pytest.mark.parametrize(
    "call",
    [
        lambda: vote.length_filtered(["1"], [1, 2]),
        lambda: vote.length_filtered(["1"], [-1]),
        lambda: vote.length_filtered(["1"], [None]),
        lambda: vote.length_filtered(["1"], [1], width=0),
        lambda: vote.length_filtered(["1"], [1], keep=0),
        lambda: vote.shortest(["1"], [1], m=1.5),
        lambda: vote.majority("AAB"),
    ],
)
def test_bad_arguments_are_errors(call):
    with pytest.raises(CotlenError):
        call()


def simulate_samples(compute_accuracy, questions=200, samples=10, seed=0):
    """`compute_accuracy(length)` is the probability of a correct sample. Incorrect ones split between two answers."""
    rng = np.random.default_rng(seed)
    length = rng.integers(3, 16, questions * samples)
    correct = rng.random(len(length)) < compute_accuracy(length)
    answer = np.where(correct, 0, rng.integers(1, 3, len(length)))
    columns = {"length": length, "correct": correct, "answer": answer, "logprob": -rng.random(len(length))}
    return pl.DataFrame({"question": np.arange(questions).repeat(samples), **columns})


def compare_model_votes(table):
    return compare_votes(read_samples(table).table)[0]["model"]


def compute_band_accuracy(length):
    return np.where(abs(length - 9) <= 2, 0.75, 0.2)


def test_the_learned_vote_is_recommended_where_a_band_of_lengths_is_reliable():
    votes = compare_model_votes(simulate_samples(compute_band_accuracy))
    assert votes["recommended"] == "length_weighted"
    assert votes["held_out"]["length_weighted"]["interval"][0] > 0.01
    assert [point["samples"] for point in votes["curves"]["confidence_weighted"]] == [1, 3, 5, 10]
    assert votes["random_trials"] == 100


def test_majority_is_recommended_where_length_is_uninformative():
    assert compare_model_votes(simulate_samples(lambda length: 0.5))["recommended"] == "majority"


def test_one_votes_gain_equals_that_of_the_whole_comparison():
    tables = [
        simulate_samples(compute_band_accuracy, seed=seed).with_columns(model=pl.lit(f"m{seed}"))
        for seed in (0, 1)
    ]
    table = read_samples(pl.concat(tables)).table
    comparisons, gains = compare_votes(table)
    vote = measure_vote_gain(table, "length_filtered")
    assert vote.held_out_gain == gains["length_filtered"] and vote.held_out_gain["estimate"] != 0
    assert vote.group_widths == {model: votes["group_width"] for model, votes in comparisons.items()}
    points = [point for votes in comparisons.values() for point in votes["curves"]["majority"][1:]]
    assert vote.majority_accuracy == pytest.approx(
        np.mean([point["accuracy"]["estimate"] for point in points])
    )
    assert measure_vote_gain(table.unique(["model", "question"]), "length_filtered") is None


def test_held_out_questions_affect_neither_the_weights_nor_the_challenger():
    table = read_samples(
        pl.concat(
            simulate_samples(compute_band_accuracy, seed=n).with_columns(model=pl.lit(f"m{n}"))
            for n in (0, 1)
        )
    ).table
    is_held_out = pl.Series([assign_fold(source, 0) == 1 for source in table["source_question"]])
    assert table.with_columns(is_held_out=is_held_out).select("question", "is_held_out").n_unique() == 200
    changed = table.with_columns(length=pl.when(is_held_out).then(18 - pl.col("length")).otherwise("length"))
    changed = changed.with_columns(
        correct=pl.when(is_held_out).then(pl.col("answer") == "1").otherwise("correct")
    )
    before, after = (compare_votes(t)[0]["m0"] for t in (table, changed))
    assert (before["weights"], before["challenger"]) == (after["weights"], after["challenger"])
    assert after["recommended"] == "majority"


def simulate_easy_samples(questions=450):
    return simulate_samples(lambda length: 0.95, questions, samples=8)


def test_a_cheaper_vote_is_recommended_where_it_is_confirmed():
    votes = compare_model_votes(simulate_easy_samples())
    assert votes["recommended"] == votes["cheaper"]["name"] == "adaptive_consistency"
    assert votes["cheaper"]["length_saved"] > 0.3 and not votes["bounds"]["shortest_1"]["confirmed"]


def test_a_cheaper_vote_is_only_an_estimate_on_few_questions():
    votes = compare_model_votes(simulate_easy_samples(100))
    assert (votes["recommended"], votes["cheaper_estimate"]["name"]) == ("majority", "adaptive_consistency")
    assert 300 < votes["bounds"]["adaptive_consistency"]["questions_needed"] < 450


@pytest.mark.parametrize("fault", ["truncated", "failed", "missing", "small dataset"])
def test_unknown_outcomes_and_small_datasets_count_against_a_vote(fault):
    """On 4% of the questions, only the first 3 of 8 samples are known, and they are wrong."""
    is_hard = pl.col("question") < 18
    is_lost = is_hard & (pl.int_range(pl.len()) % 8 >= 3)
    table = simulate_easy_samples().with_columns(
        correct=pl.col("correct") & ~is_hard, answer=pl.when(is_hard).then(1).otherwise("answer")
    )
    table = {
        "truncated": table.with_columns(truncated=is_lost, answer=pl.when(~is_lost).then("answer")),
        "failed": table.with_columns(
            error=pl.when(is_hard).then(pl.lit("timeout")), correct=pl.when(~is_hard).then("correct")
        ),
        "missing": table.filter(~is_lost),
        "small dataset": table.with_columns(dataset=is_hard.cast(pl.String)),
    }[fault]
    samples = read_samples(table)
    votes = compare_votes(samples.table, failed=samples.failed_requests)[0]["model"]
    assert votes["recommended"] == "majority"
    if fault != "small dataset":
        assert votes["bounds"]["adaptive_consistency"]["worst_case_loss"] == pytest.approx(0.04, abs=0.002)
