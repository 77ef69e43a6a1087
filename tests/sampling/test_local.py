import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, TopPLogitsWarper

from cotlen.errors import CotlenError
from cotlen.sampling.engines.local import LocalEngine, sample_top_p
from cotlen.sampling.engines.protocol import Decoding, Request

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


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_padded_batch_scores_its_responses_as_an_uncached_pass_over_each_does(architecture, tiny_llm):
    engine = create_engine(architecture, tiny_llm)
    prompts = PROMPTS * 4
    outputs = dict(engine.generate_continuations(prompts, range(len(prompts)), Decoding(3.0, 1.0, 70)))
    assert (
        len({len(output.tokens) for output in outputs.values()}) > 4
    )  # so rows left the batch at many points
    engine.model.set_attn_implementation("eager")
    for i, prompt in enumerate(prompts):
        tokens = outputs[i].tokens
        logits = engine.model(torch.tensor([[*prompt, *tokens]]), use_cache=False).logits[
            0, len(prompt) - 1 : -1
        ]
        assert logits.log_softmax(-1)[range(len(tokens)), tokens].mean().item() == pytest.approx(
            outputs[i].logprob, abs=1e-4
        )
        assert outputs[i].ended == (tokens[-1] == 0) and 0 not in tokens[:-1]


def test_a_long_greedy_response_equals_generates(tiny_llm):
    engine = create_engine("llama", tiny_llm)
    engine.eos_token_ids = set()
    outputs = dict(engine.generate_continuations(PROMPTS, range(6), Decoding(0, 1, 120)))
    engine.model.set_attn_implementation("eager")
    expected = engine.model.generate(
        torch.tensor([PROMPTS[1]]), max_new_tokens=120, do_sample=False, eos_token_id=None
    )
    assert outputs[1].tokens == expected[0, 4:].tolist()


def test_a_response_depends_on_its_seed_and_not_on_its_batch(tiny_llm):
    unbatched, batched = (
        dict(
            create_engine("llama", tiny_llm, batch_size).generate_continuations(
                PROMPTS, range(6), Decoding(2.0, 0.9, 20)
            )
        )
        for batch_size in (1, 6)
    )
    assert [unbatched[i].tokens for i in range(6)] == [batched[i].tokens for i in range(6)]
    assert unbatched[1].tokens != unbatched[2].tokens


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


def test_a_response_stops_at_the_end_of_the_context(tiny_llm):
    engine = LocalEngine.load(tiny_llm)
    engine.eos_token_ids = set()
    ((_, completion),) = engine.generate_completions(
        [Request([{"role": "user", "content": "1 " * 150}], 0)], Decoding()
    )
    assert (completion.tokens, completion.finish_reason) == (9, "length")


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
    token_counts = []
    engine.model.register_forward_pre_hook(lambda _, inputs: token_counts.append(inputs[0].numel()))
    outputs = dict(engine.generate_continuations(prompts, range(len(prompts)), Decoding(1.0, 1.0, 1)))
    assert sorted(outputs) == list(range(len(prompts)))
    assert sum(token_counts) == 100 + 90 + len(prompts) * 3
