"""The files of known tools: small invented ones, and real ones where the public data is at hand."""

import json
import zipfile

import polars as pl
import pytest

from cotlen import read_samples
from cotlen.data.readers import read_batches
from cotlen.data.readers.fields import Fields
from cotlen.errors import CotlenError


def write_records(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_rows(source, **options):
    return read_samples(source, **options).table.select("model", "dataset", "length", "correct").rows()


def test_lm_eval_reads_one_filter_and_the_model_beside_it(tmp_path):
    row = {"doc_id": 0, "doc": {}, "target": "2 + 2\n#### 4", "resps": [["Add.\n#### 4", "#### 5"]]}
    write_records(
        tmp_path / "samples_gsm8k_cot_2025-01-02T03-04-05.6.jsonl",
        row | {"filter": "a"},
        row | {"filter": "b"},
    )
    write_records(tmp_path / "results_2025-01-02T03-04-05.6.json", {"model_name": "org/m"})
    assert (
        read_rows(tmp_path)
        == read_rows(tmp_path.iterdir())
        == [("org/m", "gsm8k_cot", 2, True), ("org/m", "gsm8k_cot", 1, False)]
    )
    assert "only 'a' is read" in read_samples(tmp_path).notes[-1]


def test_lm_eval_log_likelihoods_are_not_read_as_responses(tmp_path):
    path = write_records(
        tmp_path / "samples.jsonl", {"doc_id": 0, "target": "1", "resps": [[["-2.0", "False"]]] * 2}
    )
    with pytest.raises(CotlenError, match=r"line 1: .*log-likelihood"):
        read_samples(path)


def test_inspect_counts_reasoning_parts_epochs_and_failures(tmp_path):
    parts = [{"type": "reasoning", "reasoning": "a\nANSWER: A"}, {"type": "text", "text": "ANSWER: B"}]
    outputs = [
        {"choices": [{"message": {"role": "assistant", "content": parts}, "stop_reason": "stop"}]},
        {"choices": [{"message": {"role": "assistant", "content": "Well"}, "stop_reason": "max_tokens"}]},
        {"choices": []},
    ]
    samples = [{"id": 1, "epoch": n, "target": "B", "output": out} for n, out in enumerate(outputs)]
    path = write_records(
        tmp_path / "log.json", {"status": "success", "eval": {"model": "m", "task": "t"}, "samples": samples}
    )
    assert read_rows(path) == [("m", "t", 3, True), ("m", "t", 1, False)]
    assert read_samples(path).table["truncated"].to_list() == [False, True]


def test_qwen_math_takes_model_and_dataset_from_its_directories(tmp_path):
    name = "test_cot_-1_seed0_t0.7_s0_e-1"
    for dataset, gold in [("aime", "1"), ("amc", "2")]:
        directory = tmp_path / "m" / "math_eval" / dataset
        write_records(
            directory / f"{name}.jsonl",
            {"idx": 0, "gt": gold, "code": ["\\boxed{1}"], "score": [gold == "1"]},
        )
        write_records(directory / f"{name}_cot_metrics.json", {"acc": 1})
    assert read_rows(tmp_path) == [("m", "aime", 1, True), ("m", "amc", 1, False)]


def test_verl_keeps_steps_apart_and_a_shaped_reward_is_no_grade(tmp_path):
    for step in (1, 2):
        row = {"input": "2 + 2?", "output": f"#### {2 * step}", "gts": "4", "score": 0.1 * step, "step": step}
        write_records(tmp_path / "run" / f"{step}.jsonl", row)
    assert read_rows(tmp_path) == [("run", "step 1", 1, False), ("run", "step 2", 1, True)]
    assert [row[0] for row in read_rows(tmp_path, model="step")] == ["1", "2"]
    old = write_records(tmp_path / "old" / "3.jsonl", {"input": "q", "output": "x", "score": -1.0, "step": 3})
    assert read_rows(old) == [("old", "step 3", 1, False)]


def test_the_authors_files_are_one_question_each(tmp_path):
    for n in (0, 1):
        write_records(
            tmp_path / "math" / "m" / f"{n}.json",
            {"problem": f"p{n}", "answer": str(n), "samples": ["\\boxed{1}"]},
        )
    replies = ["The correct choice is Option 2: Ann.", "Option 1 is the best."]
    write_records(
        tmp_path / "wino" / "m" / "q.json",
        {"item": {"sentence": "s"}, "ground_truth": "2", "samples": replies},
    )
    assert read_rows(tmp_path) == [
        ("m", "math", 1, False),
        ("m", "math", 1, True),
        ("m", "wino", 1, True),
        ("m", "wino", 1, False),
    ]


def select(source, *columns, **options):
    return read_samples(source, **options).table.select(columns).rows()


def read_roles(source, *roles):
    """Return the values that the reader passes on for `roles`, one tuple per sample."""
    return [
        row
        for _, batch in read_batches(source, Fields(), [])
        for row in zip(*(batch.read_column(role) for role in roles), strict=True)
    ]


def build_choice(content, stop_reason="stop"):
    return {"message": {"role": "assistant", "content": content}, "stop_reason": stop_reason}


def write_eval(path, samples, header_name="header.json", compression=zipfile.ZIP_DEFLATED):
    header = {
        "eval": {"model": "m", "task": "t"},
        "plan": {"config": {"temperature": 0.6, "max_tokens": 900}},
    }
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr(header_name, json.dumps(header))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
    return path


INSPECT_SAMPLES = [
    {
        "id": 1,
        "epoch": 1,
        "target": "4",
        "output": {
            "choices": [build_choice("Add.\nANSWER: 4"), build_choice("ANSWER: 5")],
            "usage": {"output_tokens": 12},
        },
        "scores": {"match": {"value": "C"}},
    },
    {"id": 1, "epoch": 2, "target": "4", "output": {"choices": []}, "error": {"message": "timeout"}},
]


@pytest.mark.parametrize("header_name", ["header.json", "_journal/start.json"])
@pytest.mark.parametrize("compression", ["ZIP_DEFLATED", "ZIP_ZSTANDARD"])
def test_inspect_archives_give_every_choice(tmp_path, header_name, compression):
    if not hasattr(zipfile, compression):
        pytest.skip("Zstandard needs Python 3.14")
    write_eval(tmp_path / "log.eval", INSPECT_SAMPLES, header_name, getattr(zipfile, compression))
    assert read_rows(tmp_path) == [("m", "t", 2, True), ("m", "t", 1, False)]
    assert read_roles(tmp_path, "error", "temperature", "max_tokens", "usage") == [
        (None, "0.6", 900, None),  # the usage is the sum over both choices
        (None, "0.6", 900, None),
        ("timeout", "0.6", 900, None),
    ]


def test_an_unsupported_compression_names_the_python_version(tmp_path, monkeypatch):
    path = write_eval(tmp_path / "my log.eval", INSPECT_SAMPLES)

    def read_unsupported(archive, name):
        raise NotImplementedError("That compression method is not supported")

    monkeypatch.setattr(zipfile.ZipFile, "read", read_unsupported)
    with pytest.raises(CotlenError, match=r"Python 3\.14.*inspect log convert .*my log\.eval'"):
        read_samples(path)


@pytest.mark.parametrize(("total_tokens", "expected"), [(510, 500), (910, 900)])
def test_hidden_reasoning_is_in_the_token_count(tmp_path, total_tokens, expected):
    usage = {"input_tokens": 10, "output_tokens": 500, "reasoning_tokens": 400, "total_tokens": total_tokens}
    output = {"choices": [build_choice("ANSWER: 4")], "usage": usage}
    path = write_eval(tmp_path / "log.eval", [{"id": 1, "epoch": 1, "target": "4", "output": output}])
    assert select(path, "length", "unit") == [(expected, "tokens")]


@pytest.mark.parametrize(
    ("model_args", "expected"),
    [
        ("pretrained=m,think_end_token=</think>", True),
        ({"think_end_token": 7}, True),
        ("pretrained=m", None),
    ],
)
def test_lm_eval_reports_stripped_thinking_and_settings(tmp_path, model_args, expected):
    arguments = {"gen_args_0": {"arg_1": {"temperature": 0.6, "max_gen_toks": 64}}}
    row = {"doc_id": 0, "target": "4", "resps": [["4"]], "arguments": arguments}
    write_records(tmp_path / "samples_t_2025-01-02T03-04-05.6.jsonl", row)
    write_records(tmp_path / "results_2025-01-02T03-04-05.6.json", {"config": {"model_args": model_args}})
    assert read_roles(tmp_path, "thinking_stripped", "temperature", "max_tokens") == [(expected, "0.6", 64)]


@pytest.mark.parametrize("layout", ["nested", "flat"])
def test_lighteval_details(tmp_path, layout):
    responses = ["Add.\nAnswer: B", "Answer: A"]
    row = {
        "example": "q",
        "full_prompt": "q",
        "predictions": str([responses]),
        "gold": "['B']",
        "metrics": "{}",
    }
    if layout == "nested":
        row = {
            "doc": {"query": "q", "choices": [" A", " B"], "gold_index": 1},
            "model_response": {"text": responses, "output_tokens": [[5, 6, 7, 8, 2], [7, 9, 2, 2, 2]]},
            "metric": {"pass@1": 0.5},
        }
    date = "2025-01-02T03-04-05.6"
    directory = tmp_path / "details" / "org" / "m" / date
    directory.mkdir(parents=True)
    pl.DataFrame([row]).write_parquet(directory / f"details_gpqa_{date}.parquet")
    config = {"model_config": {"generation_parameters": {"temperature": 0.6}}}
    write_records(tmp_path / "results" / "org" / "m" / f"results_{date}.json", {"config_general": config})
    assert read_rows(tmp_path) == [("org/m", "gpqa", 2, True), ("org/m", "gpqa", 1, False)]
    token_counts = [5, 3] if layout == "nested" else [None, None]
    assert read_roles(tmp_path, "tokens", "temperature") == [(count, "0.6") for count in token_counts]


@pytest.mark.parametrize(
    "record",
    [
        {"doc": {"query": "q", "choices": ["a"], "gold_index": 0}, "model_response": {"logprobs": [-1.0]}},
        {"full_prompt": "q", "predictions": "[(-1.0, False)]", "gold": "['a']", "metrics": "{}"},
        {"0": {"label: A": {"PPL": 1.5}, "prediction": "A", "gold": "A"}},
    ],
)
def test_tasks_without_generation_are_refused(tmp_path, record):
    with pytest.raises(CotlenError, match="has no responses"):
        read_samples(write_records(tmp_path / "details.json", record))


def test_opencompass_joins_shards_and_repeats(tmp_path):
    def build_row(prediction):
        return {"origin_prompt": [{"role": "HUMAN", "prompt": "q"}], "prediction": prediction, "gold": "4"}

    directory = tmp_path / "predictions" / "m"
    write_records(directory / "gsm_0.json", {"0": build_row("\\boxed{4}"), "1": build_row("\\boxed{4}")})
    write_records(directory / "gsm_1.json", {"0": build_row("Add.\n\\boxed{5}")})
    write_records(directory / "aime_2024.json", {"0": build_row(["\\boxed{4}", "\\boxed{6}"])})
    write_records(tmp_path / "results" / "m" / "gsm.json", {"accuracy": 66.7})
    write_records(tmp_path / "summary" / "summary_1.csv", "dataset")
    assert select(tmp_path, "model", "dataset", "sample", "correct") == [
        ("m", "aime_2024", 0, True),
        ("m", "aime_2024", 1, False),
        ("m", "gsm", 0, True),
        ("m", "gsm", 1, True),
        ("m", "gsm", 2, False),
    ]


def test_nemo_skills_seed_files_are_one_model_with_full_generations(tmp_path):
    directory = tmp_path / "m" / "eval-results" / "aime"
    for seed, answer in enumerate([4, 4, 5]):
        final = f"\\boxed{{{answer}}}"
        row = {"problem": "q", "expected_answer": "4", "generation": final, "symbolic_correct": answer == 4}
        write_records(
            directory / f"output-rs{seed}.jsonl", row | {"_full_generation": f"a\nb\n</think>{final}"}
        )
    write_records(directory / "metrics.json", {"aime": {"pass@1": {}}})
    assert read_rows(tmp_path) == [("m", "aime", 3, True), ("m", "aime", 3, True), ("m", "aime", 3, False)]


def test_nemo_skills_files_without_text_are_aligned_by_row(tmp_path):
    for seed in (0, 1):
        rows = [{"num_generated_tokens": 10 * index + seed + 1, "symbolic_correct": True} for index in (0, 1)]
        write_records(tmp_path / f"output-rs{seed}.jsonl", *rows)
    assert select(tmp_path, "question", "length", "unit") == [
        ("0", 1, "tokens"),
        ("1", 11, "tokens"),
        ("0", 2, "tokens"),
        ("1", 12, "tokens"),
    ]


def test_nemo_gym_reads_reasoning_items_limits_and_failures(tmp_path):
    reasoning = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a\nb"}]}
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "#### 4"}]}
    responses = [
        None,
        {"model": "m", "output": [reasoning, message], "status": "completed"},
        {"model": "m", "output": [reasoning], "incomplete_details": {"reason": "max_output_tokens"}},
    ]
    request = {"input": [{"role": "user", "content": "q"}], "reasoning": {"effort": "low"}, "top_p": 0.9}
    row = {"responses_create_params": request, "expected_answer": "4"}
    path = write_records(tmp_path / "run.jsonl", *(row | {"response": response} for response in responses))
    write_records(tmp_path / "run_materialized_inputs.jsonl", row)
    assert select(tmp_path, "model", "length", "correct", "truncated") == [
        ("m", 3, True, False),
        ("m", 2, False, True),
    ]
    assert read_roles(path, "reasoning_effort", "top_p") == [("low", "0.9")] * 3


def test_evalscope_joins_reviews_and_predictions(tmp_path):
    reviews, predictions = [], []
    for index, answer in enumerate([4, 5]):
        content = [{"type": "reasoning", "reasoning": "a\nb"}, {"type": "text", "text": f"#### {answer}"}]
        predictions.insert(0, {"index": index, "model_output": {"choices": [build_choice(content)]}})
        score = {"value": {"acc": float(answer == 4)}, "prediction": f"#### {answer}"}
        reviews.append({"index": index, "target": ["4"], "sample_score": {"score": score, "group_id": 0}})
    paths = [
        write_records(tmp_path / "reviews" / "m" / "gsm8k_main.jsonl", *reviews),
        write_records(tmp_path / "predictions" / "m" / "gsm8k_main.jsonl", *predictions),
    ]
    write_records(tmp_path / "reports" / "m" / "gsm8k.json", {"score": 0.5})
    for source in (tmp_path, paths, *paths):
        assert sorted(read_rows(source)) == [("m", "gsm8k_main", 3, False), ("m", "gsm8k_main", 3, True)]
    assert select(tmp_path, "question", "file_correct") == [("0", True), ("0", False)]


@pytest.mark.parametrize(
    "extra",
    [
        {"usage": {"output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 5}}, "temperature": 0.7},
        {"usage.completion_tokens": 9, "usage.reasoning_tokens": 5, "settings": {"temperature": 0.7}},
        {"tokens": 9, "n_tokens": 11, "thinking_tokens": 5, "temp": 1, "temperature": 0.7},
    ],
)
def test_metadata_is_found_in_nested_fields_and_is_never_ambiguous(extra):
    records = [{"question": "q", "response": "#### 4", "gold": 4} | extra]
    assert select(records, "tokens", "unit") == [(9, "tokens")]  # the 5 reasoning tokens have no text
    assert read_roles(records, "temperature") == [("0.7",)]


@pytest.mark.parametrize(
    ("pattern", "samples", "steps", "correct"),
    [
        ("qwen25-math/*.gz", 800, 16_448, 728),
        ("zeroeval-math-l5/*-3B-*", 721, 20_454, None),
        ("zeroeval-math-l5/*-7B-*", 721, 16_924, None),
        ("zeroeval-math-l5/*-32B-*", 721, 8_040, None),
        ("zeroeval-math-l5/*-72B-*", 721, 6_881, None),
        ("formats/lm-eval", 10, 29, 0),
        ("formats/inspect/*qwen*", 3, 26, 1),
        ("formats/inspect/*sonnet*", 5, 34, 5),
        ("formats/qwen25-math-eval/amc23", 40, 1_716, 17),
        ("formats/qwen25-math-eval/sat_math", 32, 683, 30),
    ],
)
def test_real_files_need_no_flags(shared_data, pattern, samples, steps, correct):
    table = read_samples(shared_data.glob(pattern)).table
    assert (table.height, table["length"].sum()) == (samples, steps)
    if correct is not None:
        assert table["file_correct"].sum() == correct
        assert table.filter(pl.col("file_correct") != pl.col("our_correct")).height <= samples / 500
