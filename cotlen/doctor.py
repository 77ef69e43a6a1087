"""Environment checks: the available features, and each profile's estimated duration on this machine."""

import shutil
from dataclasses import replace
from importlib.util import find_spec
from typing import TypedDict

from loky import cpu_count

from cotlen import results
from cotlen.errors import CotlenError
from cotlen.jobs.training import estimate_chain_flops
from cotlen.studies import STUDIES
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import SETUPS
from cotlen.training.settings import Run
from cotlen.utils import machine
from cotlen.utils.extras import format_install_command

_FEATURE_REQUIREMENTS = {  # each feature's required modules, and the command that installs them
    "analyze, claims": ((), ""),
    "train, evaluate, run, rl, bench": (("torch", "transformers"), format_install_command("train")),
    "book": (("torch", "jupyter_book", "papermill"), format_install_command("book")),
    "sample from a server or the hub": (("openai", "datasets"), format_install_command("sample")),
    "sample with vLLM": (("vllm",), f"{format_install_command('vllm')}, on Python up to 3.14"),
    "rl --engine verl": (("verl", "vllm"), "micromamba create -f environment.yml"),
    "run --slurm": (("submitit",), format_install_command("slurm")),
}
MAX_RELATIVE_LOSS_ERROR = 0.02
MIN_GRADIENT_COSINE = 0.99


class CheckResult(TypedDict):
    """One row of `cotlen doctor --json`."""

    check: str
    ready: bool
    detail: str


def _create_result(check: str, ready: bool, detail: str = "") -> CheckResult:
    return {"check": check, "ready": ready, "detail": detail}


def check_features() -> list[CheckResult]:
    """Check each feature's optional dependencies, Slurm and the code sandbox."""
    rows = []
    for feature, (modules, install_command) in _FEATURE_REQUIREMENTS.items():
        ready = all(map(find_spec, modules))
        rows.append(_create_result(feature, ready, "" if ready else install_command))
    rows.append(_create_result("a Slurm cluster", bool(shutil.which("sbatch")), "needs sbatch on the PATH"))
    try:
        from cotlen.rl import sandbox

        return [*rows, _create_result("the code sandbox", sandbox.run_program("", "", ["1 + 1"]) == [2])]
    except CotlenError as error:
        return [*rows, _create_result("the code sandbox", False, str(error))]


def measure_training_flops(run: Run) -> float:
    """Measure the FLOP/s of training `run` on one core or GPU, counting FLOPs as `JobSpec.run_flops` does."""
    from cotlen.training.batches import STEPS_PER_BLOCK
    from cotlen.training.trainer import Trainer

    trainer = Trainer(replace(run, recipe=replace(run.recipe, steps=2 * STEPS_PER_BLOCK, curriculum=0.0)))
    list(trainer.iterate_training())
    seconds = trainer.history[1].seconds - trainer.history[0].seconds  # the first block is a warm-up
    return 3 * STEPS_PER_BLOCK * run.recipe.batch_size * estimate_chain_flops(run) / seconds


def estimate_duration(profile: Profile, worker_count: int) -> CheckResult:
    """Estimate the time of all controlled studies at `profile` on `worker_count` cores or GPUs."""
    runs = results.plan_runs(STUDIES, profile)
    seconds = sum(run["teraflops"] for run in runs) * 1e12 / measure_training_flops(SETUPS[profile].base)
    remaining_count = sum(not run["done"] for run in runs)
    minutes = seconds / min(worker_count, len(runs)) / 60
    detail = f"about {minutes:,.0f} minutes with an empty store; {remaining_count} of {len(runs)} runs left"
    return _create_result(f"the {profile} profile", True, detail)


def check_fast_path(run: Run) -> CheckResult:
    """Compare one batch in the fastest mode of `run.device` (bfloat16 on a CPU) with float32 on the CPU."""
    import torch

    from cotlen.training.batches import build_block
    from cotlen.training.execution import ExecutionMode
    from cotlen.training.trainer import Trainer

    run = replace(run, recipe=replace(run.recipe, steps=1, batch_size=16, bucket_count=16, curriculum=0.0))
    reference = Trainer(replace(run, device="cpu"))
    fast = Trainer(run, ExecutionMode(torch.bfloat16) if run.device == "cpu" else None)
    fast.model.load_state_dict(reference.model.state_dict())
    batch = build_block(run, 0)[0]
    for _ in range(2):  # so that the step below replays a captured graph
        fast.compute_gradients(batch)
    gradients = []
    losses = []
    for trainer in (reference, fast):
        trainer.step(batch, 0)
        gradients.append(
            torch.cat(
                [
                    weight.grad.flatten().cpu()
                    for weight in trainer.model.parameters()
                    if weight.grad is not None
                ]
            )
        )
        total_loss, total_weight = trainer.role_totals @ trainer.role_weights
        losses.append(float(total_loss / total_weight))
    loss_error = abs(losses[1] / losses[0] - 1)
    cosine = float(torch.cosine_similarity(gradients[0], gradients[1], 0))
    detail = f"the losses differ by {loss_error:.2%}, and the gradients have a cosine of {cosine:.4f}"
    is_close = loss_error < MAX_RELATIVE_LOSS_ERROR and cosine > MIN_GRADIENT_COSINE
    return _create_result("the fast path equals the plain one", is_close, detail)


def run_checks() -> list[CheckResult]:
    """Run every check that applies to this machine."""
    rows = [_create_result("CPU", True, machine.describe_hardware()), *check_features()]
    if not find_spec("torch"):
        return rows
    rows += [estimate_duration("laptop", cpu_count())]
    gpu_profiles: tuple[Profile, ...] = ("gpu", "paper")
    if not (gpus := machine.list_gpus()):
        return rows + [
            _create_result(f"the {profile} profile", False, "needs a CUDA GPU") for profile in gpu_profiles
        ]
    rows += [
        _create_result("GPU", True, f"{len(gpus)} x {machine.describe_hardware('cuda')}"),
        check_fast_path(SETUPS["gpu"].base),
    ]
    return rows + [estimate_duration(profile, len(gpus)) for profile in gpu_profiles]
