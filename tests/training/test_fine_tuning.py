from dataclasses import replace

import pytest
import torch

from cotlen import store
from cotlen.errors import CotlenError
from cotlen.tasks.chains import Role
from cotlen.training.batches import build_block
from cotlen.training.keys import compute_run_key
from cotlen.training.settings import FineTuning
from cotlen.training.trainer import Trainer


def create_run(base, skill, **changes):
    recipe = replace(base.recipe, steps=2, **changes)
    return replace(base, recipe=recipe, fine_tuning=FineTuning(skill, base.recipe))


@pytest.mark.parametrize("skill", ["adding", "copying"])
@pytest.mark.parametrize("role", [Role.SUBANSWER, Role.SUBQUESTION])
def test_only_the_targets_of_the_chosen_skill_reach_the_gradient(tiny_run, tiny_model, skill, role):
    run = create_run(tiny_run, skill)
    batch = build_block(run, 0)[0]
    scored = batch.scored.copy()
    scored[1, scored[2] == role] = 0
    trainers = [Trainer(run, base_model=tiny_model) for _ in range(2)]
    trainers[0].compute_gradients(batch)
    trainers[1].compute_gradients(replace(batch, scored=scored))
    is_trained = (role == Role.SUBANSWER) == (skill == "adding")
    assert torch.equal(*(trainer.model.wte.weight.grad for trainer in trainers)) != is_trained


def test_the_other_skill_is_pulled_back_to_the_base_model(tiny_run, tiny_model):
    run = create_run(tiny_run, "adding", max_gradient_norm=1e9)
    batch = build_block(run, 0)[0]
    batch = replace(batch, scored=batch.scored[:, batch.scored[2] != Role.SUBANSWER])
    trainer = Trainer(run, base_model=tiny_model)
    trainer.compute_gradients(batch)
    assert trainer.gradient_norm < 1e-4
    trainer.model.ln_f.weight.data *= 0.5
    trainer.compute_gradients(batch)
    assert trainer.gradient_norm > 1e-2


def test_the_store_trains_the_base_first_and_reads_the_settings_back(tiny_run):
    base = replace(tiny_run, recipe=replace(tiny_run.recipe, steps=20))
    run = create_run(base, "copying", learning_rate=1e-9, soap_learning_rate=1e-9)
    directory = store.train(run)
    assert store.list_run_directories() == [store.get_run_directory(base), directory]
    assert store.find_run(directory.name) == (directory, run)
    torch.testing.assert_close(store.model(run).state_dict(), store.model(base).state_dict())


def test_the_key_depends_on_the_skill_and_on_the_base(tiny_run):
    run = create_run(tiny_run, "adding")
    other_base = FineTuning("adding", replace(tiny_run.recipe, steps=7))
    variants = [run, create_run(tiny_run, "copying"), replace(run, fine_tuning=other_base)]
    assert len(set(map(compute_run_key, [*variants, replace(run, fine_tuning=None)]))) == 4


def test_fine_tuning_never_starts_from_random_weights(tiny_run):
    with pytest.raises(CotlenError, match="base_model"):
        Trainer(create_run(tiny_run, "adding"))
    with pytest.raises(CotlenError, match="adding or copying, got 'both'"):
        create_run(tiny_run, "both")
