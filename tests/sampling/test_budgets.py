import json
from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from typer.testing import CliRunner

import cotlen
from cotlen.bench.budgets import sample_budgets_separately, sample_sweep
from cotlen.cli import app
from cotlen.errors import CotlenError
from cotlen.sampling import Decoding, Machinery, Sampling, sample
from cotlen.sampling.engines.chat_tokenizer import ChatTokenizer
from cotlen.sampling.engines.local import LocalEngine
from cotlen.sampling.engines.protocol import Prefix, Request
from cotlen.sampling.forcing.generator import TokenGenerator

LOCAL = Machinery("transformers")
SHAPE = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
ARCHITECTURES = {
    "llama": {},
    "mistral": {"sliding_window": 5},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}
REQUESTS = [Request([{"role": "user", "content": "3 4 " + "5 " * (seed % 4)}], seed) for seed in range(12)]


@pytest.fixture
def sampling(tiny_llm):
    settings = {"budgets": (2, 5, 12), "answer_cue": "7 7", "answer_tokens": 4}
    return Sampling(tiny_llm, "sum-2", questions=3, samples=4, decoding=Decoding(max_tokens=12), **settings)


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "responses.jsonl"


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def generate_responses(engine, requests, sampling):
    return TokenGenerator(engine, sampling).generate_responses(requests)


def create_engine(architecture, tiny_llm):
    torch.manual_seed(1)
    options = SHAPE | ARCHITECTURES[architecture] | {"eos_token_id": 0, "bos_token_id": 1, "pad_token_id": 1}
    config = AutoConfig.for_model(
        architecture, vocab_size=12, initializer_range=0.3, num_key_value_heads=2, **options
    )
    return LocalEngine(
        AutoModelForCausalLM.from_config(config).eval(), AutoTokenizer.from_pretrained(tiny_llm)
    )


@pytest.mark.parametrize("waits", [0, 2])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_forced_answer_equals_greedy_decoding_from_a_fresh_prompt(architecture, waits, tiny_llm, sampling):
    engine = create_engine(architecture, tiny_llm)
    outcomes = dict(generate_responses(engine, REQUESTS, replace(sampling, waits=waits)))
    engine.model.set_attn_implementation("eager")
    answers = []
    for index, (*responses, unlimited) in outcomes.items():
        trace = unlimited.completion.response.split()
        for response in (response for response in responses if response.forced):
            prefix = " ".join(trace[: response.budget]) + " 7 7"
            tokens = [
                *ChatTokenizer(engine.tokenizer).encode_prompt(REQUESTS[index]),
                *engine.tokenizer.encode(prefix),
            ]
            answer = []
            while len(answer) < 4 and 0 not in answer:
                logits = engine.model(torch.tensor([tokens + answer]), use_cache=False).logits
                answer.append(logits[0, -1].argmax().item())
            assert (
                response.completion.response
                == f"{prefix} {engine.tokenizer.decode(answer, skip_special_tokens=True)}".strip()
            )
            assert response.completion.tokens == response.budget + len(answer)
            answers.append(tuple(answer))
    assert len(answers) > 15 and len(set(answers)) > 2


def test_answers_reuse_the_cache_of_the_trace(tiny_llm, sampling):
    engine = create_engine("llama", tiny_llm)
    engine.eos_token_ids = set()
    widths = []
    engine.model.register_forward_pre_hook(lambda _, arguments: widths.append(arguments[0].shape[1]))
    list(generate_responses(engine, REQUESTS[:1], sampling))
    # The prompt with a probe of 6 tokens, a trace of 12, and then at each budget the cue with 3 more steps. At the
    # largest, the trace's last token is not yet cached.
    assert widths == [3, *[1] * 5, *[1] * 12, 3, 1, 1, 1, 2, 1, 1, 1, 2, 1, 1, 1]


def test_a_sweep_equals_a_run_per_budget(tiny_llm, sampling):
    engine = LocalEngine.load(tiny_llm)
    sweep, separate = (
        {
            key: (completion.response, completion.tokens)
            for key, completion in function(engine, sampling).items()
        }
        for function in (sample_sweep, sample_budgets_separately)
    )
    assert len(sweep) == 36 and sweep == separate


def test_every_trace_has_every_budget_and_an_unlimited_row(sampling, output_path, tmp_path):
    assert sample(sampling, output_path, LOCAL) == 48
    plain_sampling = replace(sampling, budgets=(), system="", prompt=sampling.prompt_template)
    sample(plain_sampling, tmp_path / "plain.jsonl", LOCAL)
    traces = defaultdict(dict)
    for row in read_rows(output_path):
        (message,) = row["prompt"]  # a system prompt would replace a reasoning model's own
        assert row["requested_length"] is None and message["content"].endswith("inside \\boxed{}.")
        traces[row["question_id"], row["sample"]][row["budget"]] = row
    plain_rows = read_rows(tmp_path / "plain.jsonl")
    assert {row["finish_reason"] for row in plain_rows} == {"stop", "length"}
    for plain in plain_rows:
        rows = traces[plain["question_id"], plain["sample"]]
        assert list(rows) == [2, 5, 12, None]
        for budget, row in rows.items():
            is_cut = budget is not None and (plain["tokens"] > budget or plain["finish_reason"] == "length")
            assert row["forced"] is is_cut
            if not is_cut:
                assert all(row[name] == plain[name] for name in ("response", "tokens", "finish_reason"))
    budgets = cotlen.read_samples(output_path).table["budget"].to_list()
    assert sorted(budgets) == sorted([2, 5, 12, float("inf")] * 12)


@pytest.mark.parametrize(("line_count", "added_count"), [(1, 48), (4, 44), (7, 44), (47, 4)])
def test_a_rerun_replaces_a_trace_with_missing_budgets(sampling, output_path, line_count, added_count):
    def read_responses():
        return sorted(
            (r["question_id"], r["sample"], r["budget"] or 0, r["response"]) for r in read_rows(output_path)
        )

    sample(sampling, output_path, LOCAL)
    expected = read_responses()
    lines = output_path.read_bytes().splitlines(keepends=True)
    output_path.write_bytes(b"".join(lines[:line_count]) + lines[line_count][:30])
    assert sample(sampling, output_path, LOCAL) == added_count
    assert read_responses() == expected
    assert sample(replace(sampling, budgets=(12, 2, 5, 5)), output_path, LOCAL) == 0


@pytest.mark.parametrize(
    "change",
    [{"budgets": ()}, {"budgets": (2,)}, {"waits": 1}, {"answer_cue": "1"}, {"request_fields": {"top_k": 1}}],
)
def test_a_file_refuses_other_settings(sampling, output_path, change):
    sampling = replace(sampling, system="", questions=1, samples=1)
    sample(sampling, output_path, LOCAL)
    content = output_path.read_bytes()
    with pytest.raises(CotlenError, match=f"was sampled with {next(iter(change))}"):
        sample(replace(sampling, **change), output_path, LOCAL)
    assert output_path.read_bytes() == content


def test_a_budget_beyond_the_context_repeats_the_truncated_trace(tiny_llm, sampling):
    engine = LocalEngine.load(tiny_llm)
    engine.eos_token_ids = set()
    request = Request([{"role": "user", "content": "1 " * 150}], 0)  # 9 tokens of the context are free
    ((_, responses),) = generate_responses(engine, [request], replace(sampling, budgets=(2, 5, 8, 12)))
    assert [(r.forced, r.completion.tokens) for r in responses] == [(True, 6), (True, 7), *[(False, 9)] * 3]


def test_every_question_gets_every_forced_step_count_and_a_rerun_adds_the_missing(sampling, output_path):
    sampling = replace(
        sampling, budgets=(), forced_steps=(1, 3), step_tokens=3, samples=2, decoding=Decoding(max_tokens=90)
    )
    assert sample(sampling, output_path, LOCAL) == 12
    lines = output_path.read_text().splitlines(keepends=True)
    output_path.write_text("".join(lines[:7]))
    assert sample(sampling, output_path, LOCAL) == 5
    rows = read_rows(output_path)
    assert sorted(row["response"] for row in rows) == sorted(json.loads(line)["response"] for line in lines)
    assert len({row["seed"] for row in rows}) == 12 and all(row["forced"] for row in rows)
    (model,) = cotlen.analyze(output_path).models
    assert (model["questions"], model["samples"], model["basis"]) == (3, 12, "requested_length")


def test_a_file_keeps_its_precision(sampling, output_path):
    sample(replace(sampling, samples=1), output_path, Machinery(precision="int8"))
    assert {row["settings"]["precision"] for row in read_rows(output_path)} == {"int8"}
    with pytest.raises(CotlenError, match="sampled with precision 'int8', not None"):
        sample(sampling, output_path, LOCAL)


@pytest.fixture
def effort_llm(tiny_llm, tmp_path):
    """A copy of `tiny_llm` whose chat template knows two effort levels."""
    tokenizer = AutoTokenizer.from_pretrained(tiny_llm)
    tokenizer.chat_template += "{{ '9 9 9' if reasoning_effort == 'high' else '1' }} {{ suffix }}"
    tokenizer.save_pretrained(tmp_path / "model")
    AutoModelForCausalLM.from_pretrained(tiny_llm).save_pretrained(tmp_path / "model")
    return str(tmp_path / "model")


def test_efforts_and_template_arguments_reach_the_chat_template(effort_llm, output_path):
    arguments = [
        "sample",
        "--model",
        effort_llm,
        "--dataset=sum-2",
        "--questions=2",
        "--samples=3",
        "--max-tokens=12",
    ]
    arguments += ["--engine=transformers", "--out", str(output_path), "--reasoning-effort", "Low, high"]
    arguments += ["--request-field", 'chat_template_kwargs={"suffix": "5 5"}']
    summary = CliRunner().invoke(app, arguments).output
    rows = read_rows(output_path)
    assert f"({sum(row['tokens'] for row in rows)} tokens, " in summary
    assert sorted(row["reasoning_effort"] for row in rows) == ["high"] * 6 + ["low"] * 6
    engine = LocalEngine.load(effort_llm)
    for row in rows:
        assert row["requested_length"] is None and "budget" not in row
        text = "".join(f"{message['content']} 0 " for message in row["prompt"])
        prompt = engine.tokenizer.encode(
            text + {"low": "1 5 5", "high": "9 9 9 5 5"}[row["reasoning_effort"]]
        )
        (expected,) = engine.continue_prefixes([Prefix(tuple(prompt), row["seed"], Decoding(max_tokens=12))])
        assert row["logprob"] == pytest.approx(fmean(expected.logprobs), abs=1e-4)
    assert "Added 0" in CliRunner().invoke(app, arguments).output


def test_an_effort_that_the_template_ignores_is_refused(sampling, effort_llm, output_path):
    for model, efforts in [
        (sampling.model, ("low",)),
        (sampling.model, ("low", "high")),
        (effort_llm, ("low", "medium")),
    ]:
        with pytest.raises(CotlenError, match="ignores reasoning_effort"):
            sample(replace(sampling, model=model, reasoning_efforts=efforts), output_path, LOCAL)
    assert not output_path.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--budgets=0,4"], "--budgets takes"),
        (["--budgets=2k"], "--budgets takes"),
        (["--budgets="], "--budgets takes"),
        (["--native-budgets"], "needs budgets"),
        (["--native-budgets", "--budgets=4"], "needs --server"),
        (["--forced-steps=0,2"], "forced_steps must be"),
        (["--forced-steps=2", "--budgets=4"], "cannot be combined"),
        (["--end-of-thinking=x"], "applies only to"),
        (["--tokenizer=x"], "only to a server"),
        (["--budgets=4", "--request-field=thinking_token_budget=9"], "cannot override thinking_token_budget"),
        (["--waits=-1"], "waits must be"),
        (["--reasoning-effort=low,,high"], "level names"),
        (["--request-field=top_k"], "NAME=VALUE"),
        (["--request-field=a={'b': 1}"], "not valid JSON"),
        (["--request-field=a=NaN"], "JSON values"),
        (["--request-field=Temperature=0"], "cannot override Temperature"),
        (["--request-field=n_predict=9"], "cannot override n_predict"),
        (
            ['--request-field=chat_template_kwargs={"reasoning_effort": "low"}'],
            "cannot override reasoning_effort",
        ),
        (["--request-field=top_k=20"], "takes only the request field"),
    ],
)
def test_an_invalid_option_is_named(options, message, output_path):
    arguments = ["sample", "--model=none", "--dataset=sum-2", "--engine=transformers", f"--out={output_path}"]
    result = CliRunner().invoke(app, [*arguments, *options])
    assert result.exit_code and message in f"{result.output}{result.exception}"
    assert not output_path.exists()


def test_the_default_token_limit_covers_the_largest_budget(monkeypatch, output_path):
    limits = []
    monkeypatch.setattr(
        "cotlen.sampling.sample", lambda settings, *_: limits.append(settings.decoding.max_tokens) or 0
    )
    for budgets in ("512", "512,32768"):
        CliRunner().invoke(
            app, ["sample", "--model=m", "--dataset=sum-2", f"--out={output_path}", "--budgets", budgets]
        )
    assert limits == [8192, 32768]
