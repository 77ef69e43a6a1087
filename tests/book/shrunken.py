"""Installed as `sitecustomize` in a test's processes: every profile keeps its tasks and grids, on tiny models."""

from dataclasses import replace

from cotlen import store
from cotlen.rl.settings import InitialBiasConfig, PolicyOptimizationConfig, TaskRun
from cotlen.training.settings import Grid, Run, Size


class NamedSize(Size):
    def __str__(self):
        return vars(self).get("name") or super().__str__()


def shrink_size(size):
    """Return a tiny size with the name of `size`, because studies identify models by name."""
    small_size = NamedSize(1, 8, 1, min(size.loops, 2))
    vars(small_size)["name"] = str(size)
    return small_size


def override_fields(dataclass_type, get_overrides):
    """Apply `get_overrides(instance)` to each new `dataclass_type` before its validation."""
    validate = dataclass_type.__post_init__

    def shrink(self):
        overrides = get_overrides(self)
        assert overrides.keys() <= vars(self).keys(), (
            f"{dataclass_type.__name__} lacks one of {list(overrides)}"
        )
        vars(self).update(overrides)
        validate(self)

    dataclass_type.__post_init__ = shrink


override_fields(
    Run,
    lambda run: {
        "size": shrink_size(run.size),
        "recipe": replace(run.recipe, steps=2, batch_size=run.recipe.bucket_count),
        "device": "cpu",
    },
)
override_fields(Grid, lambda grid: {"questions": 2})
override_fields(
    PolicyOptimizationConfig,
    lambda config: {"updates": min(config.updates, 2), "questions": 1, "group_size": 4},
)
override_fields(TaskRun, lambda _: {"bias": InitialBiasConfig(steps=1, question_count=1)})
original_run_with_checkpoints = store.run_with_checkpoints


def run_with_short_decoding(*args, **kwargs):
    """An untrained model never ends its chain, so it is stopped after three tokens."""
    from cotlen.decode import generation

    def write_short_chain(decoder, cache, tokens, prompt_lengths, eos_token, *_, **__):
        tokens[range(len(tokens)), (prompt_lengths + 2).clamp(max=decoder.context - 1)] = eos_token
        for offset in (1, 0):
            tokens[range(len(tokens)), (prompt_lengths + offset).clamp(max=decoder.context - 2)] = 1

    generation.decode_until_eos = write_short_chain
    return original_run_with_checkpoints(*args, **kwargs)


store.run_with_checkpoints = run_with_short_decoding
