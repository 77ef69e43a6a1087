"""Artifacts that would give an effect of length where there is none. The generator defines the truth."""

import json
import math
import random

import polars as pl
import pytest

from cotlen import analyze, read_samples
from cotlen.errors import CotlenError

QUESTION_COUNT, SAMPLE_COUNT = 30, 8
ROW_COUNT = QUESTION_COUNT * SAMPLE_COUNT


def make_response(rng, step_count, correct):
    lines = [f"We add {rng.random():.6f} to the running total of the terms" for _ in range(step_count - 1)]
    return "\n".join([*lines, f"So \\boxed{{{7 if correct else 8}}}."])


def make_rows(seed=0, *, steps=(3, 14), repeat_rate=0.0, sample_count=SAMPLE_COUNT, **fields):
    """Independent samples. With probability `repeat_rate` the model gives one of two preferred responses."""
    rng, rows = random.Random(seed), []
    for question in range(QUESTION_COUNT):
        preferred = [make_response(random.Random(question), 4 + n, n) for n in range(2)]
        for _ in range(sample_count):
            response = make_response(rng, rng.randint(*steps), rng.random() < 0.6)
            if rng.random() < repeat_rate:
                response = preferred[rng.random() < 0.2]
            rows.append({"question_id": question, "response": response, "gold": 7} | fields)
    return rows


def read_table(source, **options):
    return read_samples(source, **options).table


def write_files(directory, **files):
    for name, rows in files.items():
        (directory / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return directory


def shuffle_rows(rows):
    return random.Random(1).sample(rows, len(rows))


def count_steps(row):
    return row["response"].count("\n") + 1


def to_textless(rows):
    return [
        {"question_id": row["question_id"], "length": count_steps(row), "correct": "{7}" in row["response"]}
        for row in rows
    ]


def number_rows(rows):
    return [row | {"sample": index % SAMPLE_COUNT} for index, row in enumerate(rows)]


@pytest.mark.parametrize(
    "failure",
    [
        *({"response": value} for value in (None, "", " \n", math.nan)),
        {"response": None, "correct": False, "error": "Something broke"},
        {"response": "upstream said 502", "status": "error"},
        {"response": None, "gold": None, "question_id": None},
        *({"error": value} for value in ("timeout", {"code": 500}, True, 503)),
        *(
            {"finish_reason": x}
            for x in ("error", "aborted", "content_filter", "insufficient_system_resource")
        ),
    ],
    ids=str,
)
def test_failed_requests_are_dropped_and_counted(failure):
    rows = make_rows()
    samples = read_samples([row | failure if index % 10 == 3 else row for index, row in enumerate(rows)])
    assert samples.table["length"].to_list() == [count_steps(r) for i, r in enumerate(rows) if i % 10 != 3]
    assert "24 of 240 requests failed" in samples.notes[0]


@pytest.mark.parametrize("value", [None, "", False, 0, 0.25, 3, "none", {}, "wrong answer"])
def test_an_error_field_that_reports_no_failure_drops_nothing(value):
    assert read_table(make_rows(error=value)).height == ROW_COUNT


def test_a_failed_record_needs_no_response_or_length():
    assert read_table([*make_rows(), {"question_id": 1, "error": "timeout"}]).height == ROW_COUNT
    failures = [{"id": 1}, {"id": 1, "tokens": 8000, "correct": False, "error": "Request timed out"}]
    assert read_table([{"id": 1, "tokens": 9, "correct": True}, *failures])["length"].to_list() == [9]


@pytest.mark.parametrize(
    "fields",
    [
        {"response": "", "finish_reason": "stop", "correct": False},
        {"response": "", "finish_reason": "stop"},
        {"response": None, "correct": False},
        {"response": "def f():\n    pass", "correct": False, "error": "timeout"},
        {"response": "Error: 429"},
    ],
    ids=str,
)
def test_a_stated_grade_or_finish_reason_keeps_its_row(fields):
    rows = [row | (fields if index < 60 else {"response": "#### 7"}) for index, row in enumerate(make_rows())]
    assert read_table(rows)["correct"].mean() == 0.75


def test_a_graded_row_without_a_length_counts_toward_accuracy():
    rows = [{"id": 1, "tokens": count, "correct": count == 9} for count in (9, 11, None, 0)]
    table = read_table(rows)
    assert table.select("correct", "length_unknown").rows() == [
        (True, False),
        (False, False),
        (False, True),
        (False, False),
    ]
    assert analyze(rows).models[0]["mean_tokens"] is None


@pytest.mark.parametrize(
    "fields",
    [{"response": "None"}, {"response": "Error code: 429"}, {"response": "", "correct": False}],
    ids=str,
)
def test_suspected_failures_withhold_the_verdict_that_they_create(fields):
    rows = [row | fields if index % 4 == 0 else row for index, row in enumerate(make_rows(sample_count=24))]
    (model,) = analyze(rows).models
    assert (model["samples"], model["shape"], model["observed"]["shape"]) == (720, "unknown", "unknown")
    assert "--drop-empty" in model["verdict"]
    (model,) = analyze(rows, drop_empty=True).models
    assert (model["samples"], model["shape"]) == (540, "none")
    assert analyze(rows, drop_empty=False).models[0]["shape"] not in ("none", "unknown")


def test_suspected_failures_withhold_the_budget_that_they_confirm():
    rows = [{"id": n, "tokens": 0 if n % 4 == 0 else 100 + n, "correct": n % 4 > 0} for n in range(1000)]
    rows[1] |= {"tokens": 30_000, "correct": False}
    (model,) = analyze(rows).models
    assert model["budget"] is None and "--drop-empty" in model["budget_reason"]
    assert analyze(rows, drop_empty=False).models[0]["budget"]["recommended"] < 2000


def test_suspected_failures_withhold_the_vote_that_they_confirm():
    rows = [
        {"id": question, "tokens": 100 + sample, "pred": "7", "correct": True}
        if sample < 5 or question % 5
        else {"id": question, "tokens": 0, "pred": None, "correct": False}
        for question in range(600)
        for sample in range(12)
    ]
    (model,) = analyze(rows).models
    assert model["votes"]["recommended"] == "majority" and "--drop-empty" in model["votes"]["reason"]
    assert not model["vote_code"]
    assert analyze(rows, drop_empty=False).models[0]["votes"]["recommended"] != "majority"


def test_suspected_failures_withhold_the_policy_that_they_make_the_best():
    rows = [{"model": "steady", "id": n, "tokens": 100, "correct": n % 5 > 0} for n in range(100)] * 2
    rows += [
        {"model": "flaky", "id": n, "tokens": 100 * is_sent, "correct": is_sent}
        for n in range(100)
        for is_sent in (True, False)
    ]
    frontier = analyze(rows, max_cost=500).frontier
    assert frontier["choice"] is None and "--drop-empty" in frontier["reason"]
    assert not any(point["chosen"] for point in frontier["policies"])
    assert analyze(rows, max_cost=500, drop_empty=False).frontier["choice"]["model"] == "steady"
    assert analyze(rows, max_cost=500, drop_empty=True).frontier["choice"]["model"] == "flaky"


def test_a_suspicion_that_changes_nothing_withholds_nothing():
    analysis = analyze([*make_rows(), {"question_id": 0, "gold": 7, "response": "[ERROR]"}])
    assert analysis.models[0]["shape"] == "none" and "--drop-empty" in analysis.notes[0]


def test_keep_empty_counts_an_ungraded_empty_response_as_incorrect():
    rows = [{"id": 1, "gold": 7, "response": response} for response in ("#### 7", None)]
    assert read_table(rows, drop_empty=False)["correct"].to_list() == [True, False]


def test_failed_requests_are_listed_with_their_question_and_level():
    rows = make_rows(model="m", budget=512) + make_rows(1, model="m", budget=2048)
    rows[-1] |= {"error": "timeout"}
    expected = {"model": "m", "dataset": "", "question": "29", "budget": 2048}
    assert read_samples(rows).failed_requests.to_dicts() == [expected]


def test_a_file_of_failures_is_an_error():
    with pytest.raises(CotlenError, match="all 240 requests failed"):
        read_samples(make_rows(response=None))


@pytest.mark.parametrize("fields", [{"finish_reason": "length"}, {"tokens": 4096}, {"reasoning": "Hmm"}])
def test_an_empty_response_that_ran_out_of_tokens_is_truncated(fields):
    table = read_table([*make_rows(), {"question_id": 0, "gold": 7, "response": None} | fields])
    assert table["truncated"].to_list() == [False] * ROW_COUNT + [True]


def test_rows_that_state_the_same_sample_count_once():
    rows = number_rows(make_rows(repeat_rate=0.9))
    samples = read_samples(shuffle_rows(rows + rows[::7]))
    assert samples.table.height == ROW_COUNT and "35 of 275 rows are duplicates" in samples.notes[0]


def test_unnumbered_copies_are_kept_until_the_flag_drops_them():
    rows = make_rows()
    for source in (rows + rows[::7], to_textless(rows) * 2):
        samples = read_samples(source)
        assert samples.table.height == len(source) and "--drop-duplicates" in samples.notes[0]
    assert read_table(rows + rows[::7], drop_duplicates=True).equals(read_table(rows))
    assert not read_samples(to_textless(rows)).notes


def test_a_sample_number_may_appear_once_at_each_assigned_length():
    rows = number_rows(make_rows())
    assert read_table([row | {"requested_length": n} for n in (2, 4) for row in rows]).height == 2 * ROW_COUNT


def test_equal_texts_with_distinct_numbers_are_samples(tmp_path):
    rows = make_rows(model="m")
    assert read_table(number_rows(rows) + number_rows(rows[::-1])).height == 2 * ROW_COUNT
    assert read_table([row | {"response": [row["response"]] * 2} for row in rows]).height == 2 * ROW_COUNT
    files = {f"s{seed}": [row | {"seed": seed} for row in rows] for seed in range(2)}
    assert read_table(write_files(tmp_path, **files)).height == 2 * ROW_COUNT


def test_independent_runs_may_reuse_sample_numbers(tmp_path):
    files = {f"run{seed}": number_rows(make_rows(seed, repeat_rate=0.8, model="m")) for seed in range(3)}
    table = read_table(write_files(tmp_path, **files))
    assert table.height == 3 * ROW_COUNT
    assert "setting" not in table.columns


COLLISIONS = {
    "subject": lambda subject, number: {"subject": subject},
    "text": lambda subject, number: {"question": f"Problem {subject}.{number}"},
    "prompt": lambda subject, number: {"prompt": f"Problem {subject}.{number}", "gold": subject},
}


@pytest.mark.parametrize("evidence", COLLISIONS)
def test_ids_that_restart_are_different_questions(evidence):
    rows = [
        row | COLLISIONS[evidence](subject, row["question_id"])
        for subject in range(3)
        for row in make_rows(subject)
    ]
    assert read_table(rows)["question"].value_counts()["count"].to_list() == [SAMPLE_COUNT] * 90


def test_gold_answers_that_vary_at_random_are_an_error():
    rng = random.Random(0)
    with pytest.raises(CotlenError, match="differ in gold"):
        read_samples([row | {"gold": rng.randint(1, 3)} for row in make_rows()])


def test_a_field_that_describes_the_outcome_splits_nothing():
    samples = read_samples(
        [r | {"category": "{7}" in r["response"], "bin": count_steps(r)} for r in make_rows()]
    )
    table = samples.table
    assert not samples.suspicions
    assert table["question"].n_unique() == QUESTION_COUNT
    assert "setting" not in table.columns


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"temperature": 0.6}, {"temperature": 1.4}),
        ({"top_p": 0.9}, {"top_p": None}),
        ({"sampling_params": {"top_k": 20}}, {"sampling_params": {"top_k": 50}}),
        ({"system_prompt": "Be brief."}, {"system_prompt": "Be thorough."}),
        ({"prompt": "Solve it."}, {"prompt": "Think, then solve it."}),
        ({"checkpoint": 100}, {"checkpoint": 200}),
        ({"temperature": 0.6, "max_tokens": 900}, {"temperature": 1, "max_tokens": 4000}),
    ],
    ids=str,
)
def test_settings_that_vary_are_strata(first, second):
    table = read_table(make_rows(0, **first) + make_rows(1, **second))
    assert table["setting"].rle().struct.field("len").to_list() == [ROW_COUNT] * 2
    assert table["question"].n_unique() == QUESTION_COUNT
    assert "budget" not in table.columns
    assert read_table(table)["setting"].equals(table["setting"])


@pytest.mark.parametrize("spelling", ["0.60", "0,6", "０．６"])
def test_settings_that_do_not_vary_within_a_model_are_omitted(spelling):
    rows = make_rows(0, model="a", temperature=0.6) + make_rows(1, model="a", temperature=spelling)
    assert "setting" not in read_table(rows + make_rows(2, model="b", temperature=1)).columns


@pytest.mark.parametrize("field", ["variant", "file"])
def test_an_unknown_setting_withholds_the_verdict_that_it_creates(tmp_path, field):
    files = {"a": make_rows(steps=(3, 8), model="m"), "b": make_rows(1, steps=(9, 16), model="m")}
    for row in files["b"][::2]:
        row["response"] = row["response"].replace("{7}", "{8}")
    source = [row | {field: name} for name, rows in files.items() for row in rows]
    if field == "file":
        source = write_files(tmp_path, **files)
    assert f"--setting {field}" in analyze(source).models[0]["verdict"]
    assert analyze(source, setting=field).models[0]["shape"] == "none"
    assert analyze(source, setting="none").models[0]["shape"] == "falling"
    grouped = analyze(source, by="model")
    assert grouped.models[0]["by"]["groups"][0]["shape"] == "unknown"
    assert any(f"--setting {field}" in note for note in grouped.notes)


@pytest.mark.parametrize(
    ("fields", "column", "expected"),
    [
        ({"reasoning": {"max_tokens": 512}}, "budget", 512),
        ({"reasoning": {"effort": "low"}}, "reasoning_effort", "low"),
        ({"timings": {"prompt_n": 5, "predicted_n": 77}}, "tokens", 77),
        ({"stop_type": "limit"}, "truncated", True),
        ({"was_cut_off": True}, "truncated", True),
    ],
    ids=str,
)
def test_the_request_fields_of_servers_are_read(fields, column, expected):
    assert read_table(make_rows(**fields))[column].unique().to_list() == [expected]


@pytest.mark.parametrize("fields", [{"gen_len": 80}, {"finished": False}, {"incomplete": True}], ids=str)
def test_a_field_that_resembles_a_count_or_a_flag_is_named(fields):
    assert f"No role was found for {next(iter(fields))!r}" in read_samples(make_rows(**fields)).notes[0]


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("finished", False),
        ("hit_eos", False),
        ("not_finished", True),
        ("incomplete", True),
        ("cut_before_eos", True),
    ],
)
def test_a_named_flag_of_completion_is_the_opposite_of_truncation(field, expected):
    assert read_table(make_rows(**{field: True}), truncated=field)["truncated"].unique().to_list() == [
        expected
    ]


@pytest.mark.parametrize("unlimited", [-1, None, "none", "inf", math.inf])
@pytest.mark.parametrize("field", ["thinking_budget", "max_tokens"])
def test_budgets_are_assigned_and_are_not_settings(field, unlimited):
    table = read_table(make_rows(0, **{field: 512}) + make_rows(1, **{field: unlimited}))
    assert table["budget"].to_list() == [512] * ROW_COUNT + [math.inf] * ROW_COUNT
    assert "setting" not in table.columns


def test_what_follows_from_the_assignment_is_not_a_setting(tmp_path):
    files = {
        effort: make_rows(
            steps=(size, 2 * size), effort=effort, max_tokens=999 * size, system=effort, model="m"
        )
        for effort, size in (("Low", 3), ("High", 9))
    }
    table = read_table(write_files(tmp_path, **files))
    assert set(table["reasoning_effort"]) == {"low", "high"}
    assert not {"setting", "budget"} & set(table.columns)


def apply_limit(rows, separator, limit):
    """The rows with each response cut to `limit` units, and whether each was cut."""
    units = [row["response"].split(separator) if separator else row["response"] for row in rows]
    cut_rows = [row | {"response": separator.join(x[:limit])} for row, x in zip(rows, units, strict=True)]
    return cut_rows, [len(x) > limit for x in units]


@pytest.mark.parametrize(("separator", "limit"), [("\n", 11), (" ", 85), ("", 470)])
def test_a_limit_on_the_text_is_found_without_a_finish_reason(separator, limit):
    rows, expected = apply_limit(make_rows(), separator, limit)
    table = read_table(rows).with_columns(expected=pl.Series(expected))
    assert table.filter("expected")["truncated"].all()
    assert table.filter("truncated")["length"].min() == table["length"].max()
    assert not read_table([row | {"finish_reason": "stop"} for row in rows])["truncated"].any()


def test_a_token_limit_is_found_from_the_text_alone():
    rng, rows = random.Random(0), make_rows(steps=(3, 30))
    limits = [rng.randint(900, 1100) for _ in rows]  # a token has no fixed number of characters
    cut_rows = [row | {"response": row["response"][:n]} for row, n in zip(rows, limits, strict=True)]
    expected = ["\\boxed{" not in row["response"] or "}" not in row["response"] for row in cut_rows]
    assert (read_table(cut_rows)["truncated"] != pl.Series(expected)).sum() <= 2 < sum(expected) / 10


@pytest.mark.parametrize("limit", [700, 980])
def test_a_token_limit_is_found_for_each_dataset(limit):
    rng = random.Random(0)
    rows = [
        {"dataset": name, "id": index // 8, "tokens": min(rng.randint(50, 1000), maximum), "correct": True}
        for name, maximum in (("a", limit), ("b", 2000))
        for index in range(400)
    ]
    expected = [row["dataset"] == "a" and row["tokens"] >= limit - 1 for row in rows]
    assert read_table(rows)["truncated"].to_list() == expected


@pytest.mark.parametrize("field", [None, "requested_length", "budget"])
def test_few_or_assigned_lengths_are_not_truncated(field):
    rng = random.Random(0)
    choices = [2, 3, 4, 6, *[12] * 9] if field is None else [*range(2, 20), *[64] * 9]
    lengths = rng.choices(choices, k=400)
    rows = [
        {"id": index // 8, "tokens": length, "correct": length < 12} | ({field: length} if field else {})
        for index, length in enumerate(lengths)
    ]
    assert not read_table(rows)["truncated"].any()


@pytest.mark.parametrize("seed", range(5))
def test_unlimited_responses_are_not_truncated(seed):
    assert not read_table(make_rows(seed))["truncated"].any()


def make_thinking_rows(opening, closing, cut_rate):
    rng, rows = random.Random(2), make_rows(model="m")
    expected = [rng.random() < cut_rate for _ in rows]
    for row, is_cut in zip(rows, expected, strict=True):
        thinking = opening + "Let me see.\n" * rng.randint(1, 9) + row["response"]
        row["response"] = thinking + "\nWait." * 150 if is_cut else f"{thinking}\n{closing}\n\\boxed{{7}}"
    return rows, expected


@pytest.mark.parametrize("cut_rate", [0.25, 0.7])
@pytest.mark.parametrize(
    ("opening", "closing"),
    [("<think>\n", "</think>"), ("<thinking>", "</thinking>"), ("[THINK]", "[/THINK]")],
)
def test_thinking_opened_by_the_template_reads_as_with_its_marker(tmp_path, opening, closing, cut_rate):
    rows, expected = make_thinking_rows("", closing, cut_rate)
    table = read_table(rows, assume_truncated=True)
    assert table["truncated"].to_list() == table["answer"].is_null().to_list() == expected
    assert table.equals(read_table(make_thinking_rows(opening, closing, cut_rate)[0]))
    stated_rows = [row | {"truncated": is_cut} for row, is_cut in zip(rows, expected, strict=True)]
    assert table.equals(read_table(stated_rows))
    samples = read_samples(rows)  # a guess changes no grade
    assert samples.table["truncated"].to_list() == expected and samples.table["answer"].null_count() == 0
    assert "--assume-truncated" in samples.notes[0]
    assert not read_table(rows, assume_truncated=False)["truncated"].any()


def test_responses_without_thinking_keep_their_answers(tmp_path):
    thinking_rows, _ = make_thinking_rows("", "</think>", 0)
    assert not read_table(make_rows(1, model="m") + thinking_rows[:3])["truncated"].any()
    write_files(tmp_path, on=thinking_rows, off=make_rows(1, model="m"), other=make_rows(model="other"))
    assert not read_table(tmp_path)["truncated"].any()


def make_hidden_rows(make_fields):
    counts = random.Random(0).sample(range(300, 5000), ROW_COUNT)
    return [row | make_fields(n) for row, n in zip(make_rows(steps=(1, 1)), counts, strict=True)], counts


@pytest.mark.parametrize(
    "make_fields",
    [
        lambda n: {"tokens": n},
        lambda n: {"reasoning_tokens": n},
        lambda n: {"tokens": 10, "reasoning_tokens": n - 10},
        lambda n: {"tokens": n, "reasoning": "A summary.\nOf two lines."},
        lambda n: {
            "usage": {"completion_tokens": n, "completion_tokens_details": {"reasoning_tokens": n - 9}}
        },
    ],
)
def test_hidden_thinking_is_measured_in_tokens(make_fields):
    rows, counts = make_hidden_rows(make_fields)
    table = read_table(rows)
    assert table["length"].to_list() == counts
    assert set(table["unit"]) == {"tokens"}
    assert not {"length_unknown", "steps"} & set(table.columns)
    assert read_table(rows, length="words")["length_unknown"].all()


@pytest.mark.parametrize("opening", ["<think>", None])
def test_stripped_thinking_without_token_counts_has_no_length(opening):
    rows = make_rows(steps=(1, 1), model="stripped", thinking_stripped=opening is None)
    if opening is not None:  # only the truncated responses keep their thinking
        rows[::5] = [row | {"response": opening + "Let me see\n" * 99} for row in rows[::5]]
    table = read_table(rows + make_rows(model="visible"))
    assert table["length_unknown"].to_list() == [True] * ROW_COUNT + [False] * ROW_COUNT
    assert read_table(table)["length_unknown"].equals(table["length_unknown"])


def test_repeated_lines_are_not_hidden_thinking():
    rng = random.Random(0)
    rows = [
        {
            "model": index % 20,
            "id": index // 100,
            "response": "step\n" * rng.randint(1, 25),
            "correct": index % 3 == 0,
        }
        for index in range(2000)
    ]
    table = read_table(rows)
    assert table.height == 2000 and "length_unknown" not in table and not table["truncated"].any()


@pytest.mark.parametrize(("line", "tokens"), [("12 + 345 = 357", 13), ("两数相加得七", 12), ("Add them.", 4)])
def test_visible_thinking_is_measured_in_steps(line, tokens):
    fields = {"reasoning": f"{line}\n" * 200, "reasoning_tokens": 200 * tokens, "tokens": 200 * tokens + 9}
    table = read_table(make_rows(steps=(1, 1), finish_reason="stop", **fields))
    assert set(table["length"]) == {201}
    assert "tokens" in table.columns


@pytest.mark.parametrize(("name", "row_count"), [("models", 53_179), ("exams", 59_657)])
@pytest.mark.slow
def test_real_repetitions_are_kept_without_sample_numbers(shared_data, name, row_count):
    frame = pl.read_parquet(shared_data / "renze-guven" / f"{name}.parquet").drop("sample", "temperature")
    assert read_table(frame, kind="choice").height == row_count


@pytest.mark.parametrize("scale", [1e13, 1e25])
def test_large_lengths_are_read_unchanged(scale):
    rows = [row | {"length": row["length"] * scale} for row in to_textless(make_rows())]
    assert read_table(rows)["length"].to_list() == [row["length"] for row in rows]
