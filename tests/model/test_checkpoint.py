from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

from cotlen.model import checkpoint
from cotlen.model.network import GPT
from cotlen.studies import loops
from cotlen.tasks import Arithmetic, Triangle
from cotlen.tasks.chains import build_prompts, build_reference_chains
from cotlen.training.initialization import create_model
from cotlen.training.settings import Run, Size


@pytest.mark.parametrize("loop_count", [1, 2])
def test_a_checkpoint_gives_the_same_logits_in_transformers_and_cotlen(
    tiny_run, tiny_model, tmp_path, loop_count
):
    size = replace(tiny_run.size, loops=loop_count)
    model = GPT(size, len(tiny_run.task.vocabulary), tiny_run.context).eval()
    model.load_state_dict(tiny_model.state_dict())
    checkpoint.save_checkpoint(model, tiny_run.task, tmp_path)
    transformers_model, report = GPT2LMHeadModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    tokens = torch.randint(13, (4, 20), generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(transformers_model(tokens).logits, model.logits(tokens), atol=1e-4, rtol=1e-4)
    assert torch.equal(checkpoint.load_checkpoint(tmp_path, size).logits(tokens), model.logits(tokens))


@pytest.mark.parametrize("task", [Arithmetic(), Arithmetic(spaces=True), Triangle(low=1, high=99)])
def test_the_tokenizer_and_chat_template_match_the_task_tokens(task, tmp_path):
    checkpoint.save_checkpoint(create_model(Run(task, Size(1, 8, 1))), task, tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    question = task.questions(np.random.default_rng(0), 5, 1)
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": task.text(question[0])}], add_generation_prompt=True
    )
    assert chat["input_ids"] == build_prompts(task, question)[0].tolist()
    chain = build_reference_chains(task, question, 2).tokens[0].tolist()
    assert tokenizer(tokenizer.decode(chain))["input_ids"] == chain
    assert (len(tokenizer), tokenizer.eos_token_id) == (len(task.vocabulary), chain[-1])


def test_the_papers_looped_model_has_four_million_parameters_whatever_its_loops():
    for size in loops.list_model_sizes("paper"):
        model = GPT(size, 30, 10)
        assert (
            sum(p.numel() for n, p in model.named_parameters() if not n.startswith(("wte", "wpe"))) - 2 * 576
            == 3_988_800
        )  # excluding the final layer norm
