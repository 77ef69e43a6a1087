import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, TopPLogitsWarper

from cotlen.errors import CotlenError
from cotlen.sampling.engines import local, paged_batch
from cotlen.sampling.engines.cpu_linear import Float32Linear, Int8Linear, quantize_weights
from cotlen.sampling.engines.local import LocalEngine
from cotlen.sampling.engines.padded_batch import PaddedBatch
from cotlen.sampling.engines.protocol import Decoding, Prefix
from cotlen.sampling.engines.token_sampling import sample_top_p

SHAPE = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED_QUERY_SHAPE = SHAPE | {"num_key_value_heads": 2}
ARCHITECTURES = {
    "llama": GROUPED_QUERY_SHAPE,
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "mistral": GROUPED_QUERY_SHAPE | {"sliding_window": 5},
    "lfm2": GROUPED_QUERY_SHAPE | {"layer_types": ["conv", "full_attention"]},
}
PROMPTS = [(3, 4, 5, 6, 7, 8, 9), (3, 4, 5, 2), (3, 4, 5, 2), (3, 4, 9, 9, 9), (3, 4, 5), (3, 4, 7, 1, 1, 2)]


def create_engine(architecture, tiny_llm, batch_size=None):
    torch.manual_seed(1)
    special_tokens = {"eos_token_id": 0, "bos_token_id": 1, "pad_token_id": 1}
    config = AutoConfig.for_model(
        architecture, vocab_size=12, initializer_range=0.3, **special_tokens, **ARCHITECTURES[architecture]
    )
    return LocalEngine(
        AutoModelForCausalLM.from_config(config).eval(), AutoTokenizer.from_pretrained(tiny_llm), batch_size
    )


def continue_prompts(engine, prompts, decoding):
    return engine.continue_prefixes([Prefix(prompt, seed, decoding) for seed, prompt in enumerate(prompts)])


def compute_uncached_logprobs(model, prompt, tokens):
    logits = model(torch.tensor([[*prompt, *tokens]]), use_cache=False).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(tokens)), tokens].tolist()


def record_step_sizes(engine):
    token_counts = []
    engine.model.register_forward_pre_hook(lambda _, inputs: token_counts.append(inputs[0].numel()))
    return token_counts


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_batch_scores_its_responses_as_an_uncached_pass_over_each_does(architecture, tiny_llm):
    engine = create_engine(architecture, tiny_llm, batch_size=10)
    assert isinstance(engine.create_batch(), PaddedBatch) == (architecture == "lfm2")
    prompts = PROMPTS * 4
    outputs = continue_prompts(engine, prompts, Decoding(3.0, 1.0, 40))
    assert len({len(output.tokens) for output in outputs}) > 4  # so rows left and joined at many points
    engine.model.set_attn_implementation("eager")
    for prompt, output in zip(prompts, outputs, strict=True):
        expected = compute_uncached_logprobs(engine.model, prompt, output.tokens)
        assert output.logprobs == pytest.approx(expected, abs=1e-4)
        assert output.ended == (output.tokens[-1] == 0) and 0 not in output.tokens[:-1]


@pytest.mark.parametrize("batch_size", [1, 6, None])
def test_a_response_does_not_depend_on_its_batch_or_on_the_size_of_the_cache(
    tiny_llm, batch_size, monkeypatch
):
    def sample_tokens(engine):
        engine.eos_token_ids.clear()
        return [output.tokens for output in continue_prompts(engine, PROMPTS, Decoding(2.0, 0.9, 40))]

    expected = sample_tokens(create_engine("llama", tiny_llm))
    assert expected[1] != expected[2]
    monkeypatch.setattr(
        local, "_MAX_DEFAULT_SLOTS", 32
    )  # less than one row, so the pool grows or rows are swapped
    monkeypatch.setitem(paged_batch._MAX_PREFILL_TOKENS, "cpu", 3)
    swapped_rows = []
    swap_in = paged_batch.PagedBatch._swap_in
    monkeypatch.setattr(paged_batch.PagedBatch, "_swap_in", lambda *args: swapped_rows.append(swap_in(*args)))
    assert sample_tokens(create_engine("llama", tiny_llm, batch_size)) == expected
    assert bool(swapped_rows) == (batch_size is None)


def test_a_finished_row_is_yielded_and_replaced_at_once(tiny_llm):
    def generate_tokens(count):
        return (yield Prefix((3,), 0, Decoding(0, 1, count)))

    engine = create_engine("llama", tiny_llm, batch_size=2)
    engine.eos_token_ids.clear()
    step_sizes = record_step_sizes(engine)
    finish_steps = {
        index: len(step_sizes) for index, _ in engine.run_programs(map(generate_tokens, (9, 3, 3, 3)))
    }
    assert finish_steps == {1: 3, 2: 6, 0: 9, 3: 9} and step_sizes == [2] * 9


@given(st.integers(0, 99), st.sampled_from([0.3, 0.7, 0.95, 1.0]), st.sampled_from([0.6, 1.2]))
def test_top_p_draws_as_the_sorted_version_does(seed, top_p, temperature):
    logits = 2 * torch.randn(1, 8, generator=torch.Generator().manual_seed(seed))
    probabilities = TopPLogitsWarper(top_p)(None, logits / temperature).softmax(-1)[0]
    tokens = sample_top_p(
        logits.expand(3000, -1), Decoding(temperature, top_p), [np.random.default_rng(seed)] * 3000
    )
    frequencies = torch.bincount(tokens, minlength=8) / 3000
    assert (
        torch.allclose(frequencies, probabilities, atol=0.04) and (frequencies[probabilities == 0] == 0).all()
    )


def test_a_directory_with_no_model_raises_a_one_line_error(tmp_path):
    with pytest.raises(CotlenError, match="cannot load the model") as error:
        LocalEngine.load(str(tmp_path))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("counts", [(8, 8), (2, 8), (1, 8), (8, 2)])
def test_each_set_of_few_shot_examples_is_computed_once(tiny_llm, counts):
    engine = create_engine("llama", tiny_llm)
    prefixes = [(3,) * 100, (4,) * 90]
    prompts = [
        (*prefix, 2 + index, 5, 2)
        for prefix, count in zip(prefixes, counts, strict=True)
        for index in range(count)
    ]
    step_sizes = record_step_sizes(engine)
    assert len(continue_prompts(engine, prompts, Decoding(1.0, 1.0, 1))) == len(prompts)
    assert sum(step_sizes) == 100 + 90 + len(prompts) * 3


@given(st.integers(0, 99), st.sampled_from([1, 5, 40]), st.sampled_from([33, 96, 256]))
def test_packed_layers_equal_the_plain_one_even_with_an_outlier(seed, row_count, width):
    torch.manual_seed(seed)
    linear = torch.nn.Linear(width, 48)
    inputs = torch.randn(1, row_count, width) * torch.logspace(-2, 2, row_count)[:, None]
    inputs[..., 0] *= 30
    with torch.inference_mode():
        expected = linear(inputs)
        torch.testing.assert_close(Float32Linear(linear)(inputs), expected, atol=1e-2, rtol=1e-4)
        errors = (Int8Linear(linear)(inputs) - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert errors.max() < (0.05 if width == 33 else 0.025)  # an odd width has no rotation


@given(st.integers(0, 99))
def test_no_pair_of_8_bit_products_can_saturate(seed):
    weights = torch.randn(8, 64, generator=torch.Generator().manual_seed(seed)).abs()
    integers = quantize_weights(weights)[0].int()
    assert 126 * 255 <= 255 * (integers[:, ::2] + integers[:, 1::2]).max() < 2**15


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("int8", 0.1)])
def test_a_converted_model_scores_as_its_checkpoint_does(tiny_llm, precision, tolerance):
    engine = LocalEngine.load(tiny_llm, precision=precision)
    assert type(engine.model.lm_head) is {"float32": Float32Linear, "int8": Int8Linear}[precision]
    model = AutoModelForCausalLM.from_pretrained(tiny_llm)
    for prompt, output in zip(PROMPTS, continue_prompts(engine, PROMPTS, Decoding(1.0, 1.0, 9)), strict=True):
        expected = compute_uncached_logprobs(model, prompt, output.tokens)
        assert output.logprobs == pytest.approx(expected, abs=tolerance)


def test_the_sampler_limits_spinning_before_torch_is_imported():
    code = (
        "import os, sys, cotlen.sampling as s\n"
        "try: s.sample(s.Sampling('m', 'unknown'), 'unused.jsonl')\n"
        "except ValueError: print('torch' in sys.modules, 'GOMP_SPINCOUNT' in os.environ)"
    )
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "False True\n"
