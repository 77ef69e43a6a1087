import json

import numpy as np
import polars as pl
import pytest

import cotlen
from cotlen.stats import paper, within_question
from cotlen.stats.calibration import simulate


def analyze_model(source, **options):
    (model,) = json.loads(cotlen.analyze(source, **options).to_json())["models"]
    return model


@pytest.mark.parametrize(
    ("scenario", "shape"),
    [("no effect", "none"), ("rising", "rising"), ("falling", "falling"), ("round peak at 9", "inverted_u")],
)
def test_the_verdict_names_the_true_shape(scenario, shape):
    model = analyze_model(simulate(scenario))
    assert (model["shape"], model["questions"], model["samples"]) == (shape, 200, 6000)
    assert "associated" in model["verdict"]


def test_the_tests_do_not_depend_on_the_order_of_rows():
    table = simulate("sharp peak at 9")
    original = analyze_model(table)
    shuffled = analyze_model(table.sample(fraction=1, shuffle=True, seed=1))
    assert all(original[key] == shuffled[key] for key in ("best_length", "inverted_u", "held_out_gap"))


def test_a_peak_is_found_in_long_traces():
    rng = np.random.default_rng(0)
    tokens = np.exp(rng.uniform(np.log(1000), np.log(30_000), 6000)).round()
    correct = rng.random(6000) < 0.7 - 0.1 * np.log(tokens / 6000) ** 2
    model = analyze_model(
        pl.DataFrame({"question": np.arange(6000) // 30, "tokens": tokens, "correct": correct})
    )
    low, high = model["best_length"]["interval"]
    assert (model["shape"], model["unit"], model["mean_steps"]) == ("inverted_u", "tokens", None)
    assert 2000 < low < 6000 < high < 15_000


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (simulate("falling", samples=1), "one sample"),
        (simulate("falling", questions=1, samples=1), "one sample"),
        (simulate("falling", questions=4), "10 are needed"),
        (simulate("falling").with_columns(correct=True), "only 0 question"),
        (simulate("falling").with_columns(length=0), "only 0 question"),
    ],
)
def test_too_little_data_gives_a_reason_and_no_estimate(table, reason):
    model = analyze_model(table)
    assert "not estimable" in model["verdict"] and reason in model["verdict"]
    assert (
        model["inverted_u"]["p_value"]
        is model["length_effect"]["p_value"]
        is model["best_length"]["estimate"]
        is None
    )


@pytest.mark.parametrize("seed", range(12))
def test_small_ragged_tables_give_valid_json(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 40 * (seed + 1)))
    answer = rng.integers(0, 4, size)
    columns = {
        "question": rng.integers(0, 1 + 3 * seed, size),
        "length": rng.geometric(0.8 / (seed + 1), size),
    }
    table = pl.DataFrame(
        {**columns, "answer": answer, "correct": answer == 0, "requested_length": answer % 2}
    )
    assert analyze_model(table.with_columns(pl.col("answer").replace(3, None)))["samples"] == size


@pytest.mark.parametrize(("is_truncation_the_cause", "explained"), [(True, "yes"), (False, "no")])
def test_truncation_is_distinguished_from_overthinking(is_truncation_the_cause, explained):
    rng = np.random.default_rng(0)
    length = rng.integers(3, 16, 6000)
    failed = rng.random(6000) < 0.03 * (length - 3)
    truncated = failed if is_truncation_the_cause else rng.random(6000) < 0.05
    correct = (rng.random(6000) < 0.7) & ~failed & ~truncated
    finish = np.where(truncated, "length", "stop")
    table = pl.DataFrame(
        {"question": np.arange(6000) // 30, "length": length, "correct": correct, "finish_reason": finish}
    )
    failures = analyze_model(table)["failures"]
    assert (failures["explain_fall"], failures["truncated"], failures["unanswered"]) == (
        explained,
        truncated.sum(),
        0,
    )


def test_requests_give_a_causal_curve_only_if_they_move_the_length():
    table = simulate("round peak at 9").with_columns(requested_length="length")
    obeyed = analyze_model(table.with_columns(length=2 * pl.col("length")))["requested"]
    assert obeyed["obedience"]["slope"]["estimate"] == pytest.approx(2)
    assert obeyed["obedience"]["exact"] == 0 and obeyed["curve"][0]["mean_length"] == 6
    assert "requested length causes first higher, then lower" in obeyed["verdict"]
    ignored = analyze_model(table.with_columns(pl.col("length").shuffle(0)))["requested"]
    assert ignored["verdict"].startswith("Inconclusive")


def test_disagreements_and_oversized_answers_are_counted():
    responses = ["\\boxed{1}", "\\boxed{2}", "\\boxed{" + "1" * 2000 + "}", "Hmm, let me see.", "<think>so"]
    model = analyze_model(
        [
            {"id": 1, "response": response, "gold": 1, "correct": n == 1}
            for n, response in enumerate(responses)
        ]
    )
    counts = {"compared": 5, "disagreements": 2, "only_cotlen_right": 1, "only_file_right": 1, "oversized": 1}
    assert model["grading"] == {"by": "file", "timeouts": 0, "failure": None, **counts}
    assert (model["failures"]["unanswered"], model["failures"]["truncated"]) == (2, 1)


@pytest.mark.slow
def test_a_timeout_is_counted():
    model = analyze_model([{"id": 1, "response": "\\boxed{9^{9^{9^{9}}}}", "gold": 1}])
    assert (model["grading"]["timeouts"], model["accuracy"]) == (1, 0)


# Figures for the responses of Renze and Guven (2024), under their own extracted answers.
# Rows, questions, steps, correct, no answer, majority correct, ties:
BY_GROUP = {
    "claude-3-opus-20240229": (5989, 100, 65989, 4647, 0, 78, 0),
    "cohere-command-r-plus": (5849, 99, 36284, 3728, 293, 66, 2),
    "gemini-1.0-pro": (5897, 100, 51562, 3593, 188, 65, 7),
    "gemini-1.5-pro-preview-0409": (5970, 100, 46930, 4736, 35, 83, 2),
    "gpt-35-turbo": (5927, 99, 50933, 3465, 91, 64, 0),
    "gpt-4": (5935, 99, 37630, 4577, 27, 78, 0),
    "llama-2-70b-chat": (5864, 99, 42504, 1917, 2541, 53, 1),
    "llama-2-7b-chat": (5862, 99, 47891, 1552, 2148, 45, 1),
    "mistral-large": (5886, 99, 45503, 4270, 9, 75, 2),
    "aqua-rat-100": (5980, 100, 69403, 3475, 66, 75, 3),
    "arc-challenge-test-100": (6000, 100, 43501, 5049, 0, 90, 0),
    "hellaswag_val-100": (5872, 98, 47293, 4083, 369, 81, 0),
    "logiqa-en-100": (5940, 99, 51648, 2263, 95, 47, 4),
    "lsat-ar-100": (6000, 100, 72275, 1345, 189, 23, 2),
    "lsat-lr-100": (6000, 100, 47873, 2579, 134, 48, 0),
    "lsat-rc-100": (6000, 100, 44622, 3574, 72, 65, 0),
    "medmcqa-dev-100": (5940, 99, 44541, 3483, 20, 60, 1),
    "sat-en-100": (5930, 99, 42494, 4361, 24, 79, 0),
    "sat-math-100": (5995, 100, 56466, 4357, 67, 88, 0),
}
BY_FILE = {
    "models": {
        "bins": [
            (7851, 12201),
            (17945, 26786),
            (5231, 9923),
            (1007, 2657),
            (293, 942),
            (112, 411),
            (46, 259),
        ],
        "slope": (-0.4719, 0.13),
        "votes": [(565, 568), (570, 575), (581, 570)],
    },
    "exams": {
        "bins": [(609, 1029), (26681, 41723), (6229, 13590), (792, 2302), (168, 619), (61, 211), (29, 183)],
        "slope": (-0.5921, 0.07),
        "votes": [(648, 643), (660, 647), (653, 634)],
    },
}


@pytest.mark.parametrize(("name", "group", "groups"), [("models", "model", 9), ("exams", "dataset", 10)])
def test_statistics_match_the_reference_values(shared_data, name, group, groups):
    result = cotlen.analyze(shared_data / f"renze-guven/{name}.parquet", answer="source_answer", model=group)
    assert len(result.models) == groups
    for model in result.models:
        counts = (
            model["samples"],
            model["questions"],
            round(model["mean_steps"] * model["samples"]),
            model["correct"],
        )
        votes = model["votes"]["majority"]
        assert (*counts, model["failures"]["no_answer"], votes["correct"], votes["ties"]) == BY_GROUP[
            model["model"]
        ]

    table = result.samples
    expected = BY_FILE[name]
    length, correct = table["length"].to_numpy(), table["correct"].to_numpy().astype(float)
    bins = paper.estimate_pooled_accuracy(length.clip(max=30), correct)["bins"]
    assert [(row["correct"], row["samples"]) for row in bins] == expected["bins"]
    question = table.select(pl.struct("model", "question").rank("dense")).to_series().to_numpy()
    source = table["source_question"].rank("dense").to_numpy()
    slope = within_question.fit_slope(question.astype(int), length, correct, source.astype(int))
    assert (round(100 * slope["estimate"], 4), round(100 * slope["se"], 2)) == expected["slope"]

    complete_questions = table.filter(pl.len().over("model", "question") == 60).group_by("model", "question")
    totals = np.zeros((3, 2), dtype=int)
    for answers, lengths, grades in (
        complete_questions.agg("answer", "length", "correct").drop("model", "question").rows()
    ):
        for row, n in enumerate((20, 40, 60)):
            winners = cotlen.vote.majority(answers[:n]), cotlen.vote.length_filtered(answers[:n], lengths[:n])
            totals[row] += [winner is not None and grades[answers.index(winner)] for winner in winners]
    assert list(map(tuple, totals)) == expected["votes"]


def test_majority_matches_the_qwen_math_reference(shared_data):
    assert (
        analyze_model(shared_data / "qwen25-math", answer="pred", correct="score")["votes"]["majority"][
            "correct"
        ]
        == 93
    )
