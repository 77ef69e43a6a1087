from dataclasses import replace

import numpy as np
import pytest
import torch

from cotlen.model.network import create_grouped_attention
from cotlen.tasks import Arithmetic
from cotlen.training.batches import build_block
from cotlen.training.cuda_graph import pad_batch
from cotlen.training.settings import Recipe, Run, Size
from cotlen.training.trainer import Trainer

RUN = Run(Arithmetic(1, 9, 3), Size(2, 32, 2), Recipe(steps=50, batch_size=8, bucket_count=4, curriculum=0))


def get_flat_gradient(trainer):
    return torch.cat([p.grad.flatten().cpu() for p in trainer.model.parameters()])


@pytest.mark.parametrize("spare", [0, 1, 300])
def test_padding_leaves_the_gradient_alone(spare):
    trainer, batch = Trainer(RUN), build_block(RUN, 0)[0]
    trainer.compute_gradients(batch)
    expected = get_flat_gradient(trainer)
    tokens, scored = np.array([batch.inputs.shape[1], batch.scored.shape[1]]) + spare
    inputs, targets, edges = arrays = pad_batch(batch, tokens, scored, RUN.context)
    assert [array.dtype for array in arrays] == [np.int32] * 3  # flash attention takes no other
    assert edges[-1] == tokens and np.diff(edges).max() <= RUN.context
    attention = create_grouped_attention([(1, length) for length in np.diff(edges).tolist() if length])
    trainer.forward_backward(torch.from_numpy(inputs), torch.from_numpy(targets), attention)
    torch.testing.assert_close(get_flat_gradient(trainer), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_replayed_graph_gives_each_batch_the_gradient_of_the_cpu():
    cpu_trainer, cuda_trainer = Trainer(RUN), Trainer(replace(RUN, device="cuda"))
    for batch in build_block(RUN, 0)[:12]:
        cpu_trainer.compute_gradients(batch)
        cuda_trainer.compute_gradients(batch)
        assert (
            torch.cosine_similarity(get_flat_gradient(cuda_trainer), get_flat_gradient(cpu_trainer), dim=0)
            > 0.99
        )
    assert cuda_trainer.graph_runner.graph
