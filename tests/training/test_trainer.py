from dataclasses import replace
from functools import partial

import pytest
import torch

from cotlen.errors import CotlenError
from cotlen.model.network import create_grouped_attention
from cotlen.tasks import Arithmetic
from cotlen.tasks.chains import Role
from cotlen.training import trainer as module
from cotlen.training.batches import build_block
from cotlen.training.execution import ExecutionMode
from cotlen.training.initialization import create_model
from cotlen.training.settings import PAPER_RECIPE, Lessons, Recipe, Run, Size
from cotlen.training.soap import Soap, compute_cholesky_qr
from cotlen.training.trainer import Trainer

SMALL = Run(
    Arithmetic(1, 5, 3),
    Size(2, 16, 2),
    Recipe(steps=60, batch_size=8, bucket_count=2, warmup_steps=5, curriculum=0),
)


def compute_flat_gradient(trainer):
    trainer.step(build_block(trainer.run, 0)[0], 0)
    return torch.cat([p.grad.flatten().cpu() for p in trainer.model.parameters()])


def test_a_packed_batch_gives_each_example_the_logits_it_has_alone():
    model, batch = create_model(SMALL), build_block(SMALL, 0)[0]
    (tokens, positions), output_indices = torch.from_numpy(batch.inputs), torch.from_numpy(batch.scored[0])
    lengths = [length for rows, length in batch.buckets for _ in range(rows)]
    expected = torch.cat([model.logits(example[None])[0] for example in tokens.split(lengths)])
    torch.testing.assert_close(
        model(tokens, positions, create_grouped_attention(batch.buckets), output_indices),
        expected[output_indices],
    )


def test_training_teaches_the_sum_of_two_numbers(tiny_model, tiny_run):
    ids = tiny_run.task.ids
    sums = torch.tensor(
        [
            [ids["+"], a, b, ids["<GO>"], ids["<1>"], ids["+"], a, b, ids["="]]
            for a in range(10)
            for b in range(10)
        ]
    )
    assert (tiny_model.logits(sums)[:, -1].argmax(-1) == (sums[:, 1] + sums[:, 2]) % 10).float().mean() > 0.5


@pytest.mark.parametrize("recipe", [SMALL.recipe, replace(PAPER_RECIPE, steps=60, batch_size=4)])
def test_a_restored_trainer_ends_with_the_same_bits(recipe):
    run = replace(SMALL, recipe=recipe)
    uninterrupted, resumed = Trainer(run), Trainer(run)
    blocks = uninterrupted.iterate_training()
    next(blocks)
    resumed.load_state_dict({name: tensor.clone() for name, tensor in uninterrupted.state_dict().items()})
    assert list(blocks) == list(resumed.iterate_training()) == [60]
    for name, tensor in uninterrupted.model.state_dict().items():
        assert torch.equal(tensor, resumed.model.state_dict()[name]), name


def test_a_step_never_reads_a_value_back(monkeypatch):
    """Tensors on the meta device have no values, so any read that would stall a GPU raises here."""
    monkeypatch.setattr(module, "create_model", lambda run: create_model(run).to("meta"))
    trainer = Trainer(SMALL)
    trainer.optimizers.adamw.param_groups[0]["fused"] = None  # there is no fused kernel for meta
    trainer.step(build_block(SMALL, 0)[0], 0)
    assert all(p.grad.is_meta for p in trainer.model.parameters())
    with pytest.raises(RuntimeError):
        trainer.role_totals[0, 0].item()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_precision_gives_nearly_the_same_gradient(dtype):
    run = replace(SMALL, recipe=replace(SMALL.recipe, max_gradient_norm=1e9))
    trainer = Trainer(run, ExecutionMode(dtype))
    trainer.loss_scale = trainer.loss_scale and 256.0
    expected = compute_flat_gradient(Trainer(run))
    assert 0 < (compute_flat_gradient(trainer) - expected).norm() / expected.norm() < 0.05


def test_a_float16_overflow_skips_the_update_and_halves_the_loss_scale():
    trainer = Trainer(SMALL, ExecutionMode(torch.float16))
    trainer.loss_scale = 2.0**40
    trainer.step(build_block(SMALL, 0)[0], 0)
    assert trainer.loss_scale == 2.0**39
    torch.testing.assert_close(trainer.model.state_dict(), create_model(SMALL).state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("optimizer", "name", "value"),
    [
        ("soap", "answer_weight", 1.0),
        ("soap", "max_gradient_norm", 1e-3),
        ("soap", "decay_fraction", 1.0),
        ("soap", "adamw_betas", (0.5, 0.5)),
        ("soap", "soap_betas", (0.5, 0.5)),
        ("soap", "soap_covariance_decay", 0.1),
        ("soap", "soap_update_clip", 0.1),
        ("soap", "embedding_lr_multiplier", 2.0),
        ("soap", "query_key_lr_multiplier", 2.0),
        ("soap", "mlp_lr_multiplier", 2.0),
        ("adamw", "weight_decay", 0.5),
    ],
)
def test_each_hyperparameter_changes_the_weights(optimizer, name, value):
    def train_weights(**changes):
        recipe = replace(SMALL.recipe, steps=6, warmup_steps=1, optimizer=optimizer, **changes)
        trainer = Trainer(replace(SMALL, recipe=recipe))
        list(trainer.iterate_training())
        return torch.nn.utils.parameters_to_vector(trainer.model.parameters())

    assert not torch.equal(train_weights(), train_weights(**{name: value}))


@pytest.mark.slow
def test_compiled_layers_give_the_same_gradient_for_any_number_of_tokens(monkeypatch):
    """Only CUDA compiles in real runs, so this traces both passes without generating C++ for the CPU."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    compiled, eager = Trainer(SMALL, ExecutionMode(compile_layers=True)), Trainer(SMALL)
    torch.testing.assert_close(
        compute_flat_gradient(compiled), compute_flat_gradient(eager), atol=1e-5, rtol=1e-3
    )
    with torch.compiler.set_stance("fail_on_recompile"):
        for step, batch in enumerate(build_block(SMALL, 0)[1:6], 1):
            compiled.step(batch, step)


@pytest.mark.parametrize("train_on_errors", [True, False])
def test_injected_errors_affect_the_gradient_only_if_they_are_trained_on(train_on_errors):
    run = replace(SMALL, lessons=Lessons(error_rate=0.5, train_on_errors=train_on_errors))
    batch = build_block(run, 0)[0]
    scored = batch.scored.copy()
    is_error = scored[2] == Role.INJECTED_ERROR
    scored[1, is_error] = (scored[1, is_error] + 1) % 10
    trainers = Trainer(run), Trainer(run)
    trainers[0].compute_gradients(batch)
    trainers[1].compute_gradients(replace(batch, scored=scored))
    assert is_error.any()
    assert torch.equal(*(trainer.model.wte.weight.grad for trainer in trainers)) != train_on_errors


def test_soap_solves_a_badly_conditioned_problem_that_adam_does_not():
    generator = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(8, 8, generator=generator)).Q
    scales, target = torch.logspace(0, -3, 8)[:, None] * rotation, torch.randn(8, 8, generator=generator)

    def measure_distance(create_optimizer):
        weight = torch.zeros(8, 8, requires_grad=True)
        optimizer = create_optimizer(weight)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 300)
        for _ in range(300):
            weight.grad = scales.T @ scales @ (weight.detach() - target)
            optimizer.step()
            scheduler.step()
        return (weight - target).norm()

    def create_soap(weight):
        settings = {"betas": (0.85, 0.95), "covariance_decay": 0.9, "update_clip": 2}
        return Soap(
            [weight], lr=0.05, tile_size=8, lr_multipliers=[[1]], precondition_frequency=1, **settings
        )

    assert measure_distance(create_soap) < measure_distance(lambda w: torch.optim.Adam([w], 0.05)) / 3


def test_cholesky_gives_the_q_of_qr_up_to_signs():
    matrices = torch.randn(3, 8, 8, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    q, r = torch.linalg.qr(matrices)
    torch.testing.assert_close(compute_cholesky_qr(matrices), q * r.diagonal(dim1=1, dim2=2).sign()[:, None])


def test_the_papers_schedule_warms_up_and_ends_at_a_tenth():
    assert [PAPER_RECIPE.get_lr_multiplier(step) for step in (24, 50, 12_525, 25_000)] == pytest.approx(
        [0.5, 1, 0.55, 0.1]
    )


def test_a_chain_longer_than_the_context_is_refused():
    with pytest.raises(CotlenError, match="longest chain has 144 tokens"):
        Run(size=Size(context=64))


def test_the_linear_schedule_warms_up_holds_and_decays_to_zero():
    recipe = Recipe(steps=1000, warmup_steps=100)
    multipliers = [recipe.get_lr_multiplier(step) for step in (49, 99, 400, 700, 1000)]
    assert multipliers == pytest.approx([0.5, 1, 1, 0.5, 0])


def test_shifted_position_embeddings_are_equidistant_across_the_wraparound():
    embeddings = create_model(replace(SMALL, lessons=Lessons(shift_positions=True))).wpe.weight.detach()
    distances = (embeddings - embeddings.roll(1, 0)).norm(dim=1)
    assert distances.min() > 0.999 * distances.max() > 0
