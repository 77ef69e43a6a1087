"""Each check accepts its chapter's solution, and rejects mutations of it with the matching hint."""

import math
from collections import Counter
from functools import cache
from pathlib import Path

import jupytext
import numpy as np
import pytest
import torch

from cotlen.book import checks
from cotlen.book.checks.comparison import assert_matches_package

NOTEBOOKS = [
    path
    for name in ("model", "decoding", "policy_update", "vote")
    for path in Path(__file__).parents[2].glob(f"notebooks/??_{name}.py")
]
SOLUTION_NAMES = {
    "check_attention": "compute_attention",
    "check_cached_attention": "attend_with_cache",
    "check_clipped_loss": "compute_clipped_loss",
    "check_group_advantages": "standardize_rewards",
    "check_length_filtered_vote": "find_filtered_majority",
    "check_majority_vote": "find_majority",
    "check_token_advantages": "compute_token_advantages",
    "check_token_probabilities": "compute_token_probabilities",
    "check_weighted_loss": "compute_weighted_loss",
}
# By check: (text of the solution, its replacement, a part of the expected hint).
MUTATIONS = {
    "check_attention": [
        (".masked_fill(is_future, -math.inf)", "", "mask is missing"),
        ("triu(1)", "tril(-1)", "mask is reversed"),
        ("triu(1)", "triu()", "attends to itself"),
        ("-math.inf", "0", "minus infinity"),
        (".masked_fill(is_future, -math.inf).softmax(dim=1)", ".softmax(dim=1) * ~is_future", "Mask before"),
        ("softmax(dim=1)", "softmax(dim=0)", "along each row"),
        ("queries @ keys.T", "keys @ queries.T", "scores of query i"),
        (" / math.sqrt(head_size)", "", "Divide the scores"),
        ("math.sqrt(head_size)", "head_size", "not by the size itself"),
    ],
    "check_weighted_loss": [
        ("(losses * weights).sum() / weights.sum()", "losses.mean()", "weights are ignored"),
        (".sum() / weights.sum()", ".mean()", "number of tokens"),
        (" / weights.sum()", "", "weighted sum"),
        ("= -logprobs", "= logprobs", "sign is reversed"),
        ("logits.log_softmax", "logits.softmax(1).log_softmax", "applied twice"),
        ("log_softmax(dim=1)", "log_softmax(dim=0)", "over the vocabulary"),
        ("log_softmax", "softmax", "logarithm"),
        ("logits.log_softmax", "logits.detach().log_softmax", "has a gradient"),
        (".sum() / weights.sum()", " / weights.sum()", "one number"),
    ],
    "check_cached_attention": [
        (
            "    key_cache[position]",
            "    key_cache, value_cache = key_cache.clone(), value_cache.clone()\n    key_cache[position]",
            "in place",
        ),
        ("[: position + 1]", "", "unwritten row"),
        ("position + 1", "position", "attends to itself"),
        (" / math.sqrt(len(query))", "", "square root"),
        ("softmax(dim=0) @ values", "softmax(dim=0)", "shape"),
        ("value_cache[position] = value", "value_cache[position] = key", "differs from the package's"),
    ],
    "check_token_probabilities": [
        (" / temperature", "", "not used"),
        (" / temperature", " * temperature", "do not multiply"),
        (" / temperature\n", "\n    return scaled.softmax(0) / temperature\n", "before the softmax"),
        (" - scaled.max()", "", "overflow"),
    ],
    "check_group_advantages": [
        (" / (group.std() + 1e-6)", "", "Divide by the group's"),
        ("group.std()", "group.std(correction=0)", "sample standard deviation"),
        (" + 1e-6", "", "add 1e-6"),
        ("rewards.split(group_size)", "[rewards]", "each group separately"),
        ("torch.cat(", "torch.stack(", "should have shape"),
    ],
    "check_token_advantages": [
        (" + gamma * gae_lambda * next_advantage", "", "These are the TD errors"),
        ("gamma * gae_lambda *", "gamma *", "by gae_lambda as well"),
        ("gamma * gae_lambda *", "gae_lambda *", "by gamma as well"),
        ("gamma * next_value", "next_value", "value is multiplied by gamma"),
        (" if index == len(values) - 1 else 0.0", "", "Only the last token"),
        ("return advantages", "return advantages.flip(0)", "reverse order"),
    ],
    "check_clipped_loss": [
        ("return -", "return ", "sign is reversed"),
        ("ratio.clamp(1 - clip_epsilon, 1 + clip_epsilon)", "ratio", "never clipped"),
        ("minimum(ratio *", "minimum(clipped_ratio *", "Clipping alone"),
        ("minimum", "maximum", "smaller of the two objectives"),
        (" * advantages, clipped_ratio * advantages)", ", clipped_ratio) * advantages", "before taking"),
        ("logprobs - old_logprobs", "old_logprobs - logprobs", "new policy on top"),
        ("(objective * mask).sum() / mask.sum()", "objective.mean()", "Padding must not count"),
        (".sum() / mask.sum()", ".mean()", "number of real tokens"),
        (".sum() / mask.sum()", ".sum(1).div(mask.sum(1)).mean()", "all real tokens at once"),
        ("1 - clip_epsilon, 1 + clip_epsilon", "0.8, 1.2", "differs from the package's"),
    ],
    "check_majority_vote": [
        (" if answer is not None", "", "must not vote"),
        ("max(counts,", "max(sorted(counts),", "alphabetical"),
        ("max(counts,", "max(reversed(counts),", "not to the last"),
        ("max(counts,", "max((a for a in counts if 2 * counts[a] > counts.total()),", "more than half"),
    ],
    "check_length_filtered_vote": [
        ("find_majority(voters)", "find_majority(answers)", "plain majority"),
        ("-(shares", "(shares", "lowest entropy"),
        ("key=compute_entropy", "key=lambda index: -len(groups[index])", "not by size"),
        ("sorted(groups)", "groups", "prefer the shorter"),
        ("sorted(groups)", "(i for i in sorted(groups) if len(groups[i]) > 1)", "group of one"),
        ("(voters)", "([find_majority(groups[i]) for i in kept])", "Pool the samples"),
        ("(voters)", "([a for i in kept for a in groups[i]])", "original order"),
        ("length // width", "length", "length // width"),
    ],
}


@cache
def read_solutions():
    cells = (cell for path in NOTEBOOKS for cell in jupytext.read(path).cells)
    return [cell.source for cell in cells if "hide-cell" in cell.metadata.get("tags", [])]


def load_solution(check_name, old="", new=""):
    """Return the solution for `check_name`, with `old` replaced by `new` in its source."""
    name = SOLUTION_NAMES[check_name]
    namespace = {"Counter": Counter, "math": math, "np": np, "torch": torch}
    for source in read_solutions():
        if f"def {name}(" in source:
            assert old in source
            source = source.replace(old, new)
        exec(source, namespace)
    return namespace[name]


@pytest.mark.parametrize("check_name", checks.__all__)
def test_check_accepts_the_solution(check_name, capsys):
    getattr(checks, check_name)(load_solution(check_name))
    assert "agrees with the package" in capsys.readouterr().out


@pytest.mark.parametrize("check_name", checks.__all__)
def test_check_rejects_a_function_without_a_result(check_name):
    with pytest.raises(AssertionError, match="return statement"):
        getattr(checks, check_name)(lambda *_: None)


@pytest.mark.parametrize(
    ("check_name", "old", "new", "hint"),
    [(name, *mutation) for name, mutations in MUTATIONS.items() for mutation in mutations],
)
def test_check_names_the_mistake(check_name, old, new, hint):
    function = load_solution(check_name, old, new)
    with pytest.raises(AssertionError, match=hint):
        getattr(checks, check_name)(function)


def test_filtered_vote_check_accepts_unrounded_entropies_in_bits():
    old = "round(-(shares * np.log(shares)).sum(), 12)"
    checks.check_length_filtered_vote(
        load_solution("check_length_filtered_vote", old, "-sum(p * math.log2(p) for p in shares)")
    )


@pytest.mark.parametrize("convert", [list, tuple, np.array, torch.tensor, lambda x: list(torch.tensor(x))])
def test_any_sequence_of_numbers_is_accepted(convert, capsys):
    assert_matches_package(convert, torch.tensor, [{"values": [0.5, 2.0]}], {})
    assert "agrees" in capsys.readouterr().out


def test_message_shows_the_first_failing_case():
    with pytest.raises(AssertionError) as error:
        assert_matches_package(
            lambda x: x + 2, lambda x: 2 * x, [{"x": 2}, {"x": 3}], {"Multiply.": lambda x: 2 + x}
        )
    assert str(error.value) == "Multiply.\nFor x=3,\nthe result should be 6, but your function gives 5."


def test_a_function_cannot_change_the_arguments_of_the_reference():
    def clear_and_sum(values):
        values.clear()
        return 0

    with pytest.raises(AssertionError, match="should be 3"):
        assert_matches_package(clear_and_sum, sum, [{"values": [1, 2]}], {})
