"""The training loop, the same for a CPU and for CUDA."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from time import perf_counter, process_time
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from cotlen.errors import require
from cotlen.model.devices import describe_device
from cotlen.model.network import GPT, Attention, create_grouped_attention
from cotlen.tasks.chains import Role
from cotlen.training.batches import STEPS_PER_BLOCK, Batch, build_block, prefetch_batches
from cotlen.training.cuda_graph import CudaGraphRunner
from cotlen.training.execution import ExecutionMode, select_execution_mode
from cotlen.training.initialization import create_model
from cotlen.training.optimizers import Optimizers
from cotlen.training.settings import Run
from cotlen.utils.machine import require_device

_INITIAL_LOSS_SCALE = 2.0**16  # for float16; halved at each overflow


class HistoryRecord(NamedTuple):
    """The totals at the end of a block of steps, and the block's mean losses per token."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    subquestion_loss: float = math.nan
    subanswer_loss: float = math.nan


@contextmanager
def limit_threads(run: Run) -> Iterator[None]:
    """Limit torch to one thread if `run` is small, so that its weights do not depend on the core count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1 if run.is_single_threaded else thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


class Trainer:
    """A model with its optimizers and history.

    `mode` defaults to the fastest that the device supports. `base_model` is the trained model of `run.base`.
    """

    def __init__(self, run: Run, mode: ExecutionMode | None = None, base_model: GPT | None = None) -> None:
        require_device(run.device)
        require(
            (base_model is None) == (run.base is None),
            "base_model and run.fine_tuning must be given together",
        )
        self.run = run
        self.mode = mode or select_execution_mode(run, describe_device(run.device))
        self.model = create_model(run)
        self.base_model = base_model
        if base_model is not None:
            self.model.load_state_dict(base_model.state_dict())
        self.optimizers = Optimizers(self.model, run.recipe)
        self.history: list[HistoryRecord] = []
        weights = {
            Role.PROMPT: 0,
            Role.SUBANSWER: run.recipe.answer_weight,
            Role.INJECTED_ERROR: run.lessons.train_on_errors,
        }
        device = self.model.device
        self.role_weights = torch.tensor([float(weights.get(role, 1)) for role in Role], device=device)
        self.role_totals = torch.zeros(2, len(Role), device=device)  # summed loss and token count
        self.loss_scale = _INITIAL_LOSS_SCALE if self.mode.dtype == torch.float16 else None
        self.gradient_norm = torch.zeros((), device=device)  # of the last batch, before clipping
        self.graph_runner = self._create_graph_runner()
        if self.mode.compile_layers:
            self._compile_layers()

    def _create_graph_runner(self) -> CudaGraphRunner | None:
        return CudaGraphRunner(self.run.context) if self.mode.use_cuda_graph else None

    def _compile_layers(self) -> None:
        """Compile on a full-length batch, since the kernels are tuned to the first shape that they see."""
        self.model.is_compiled = True
        run = replace(self.run, recipe=replace(self.run.recipe, steps=1, curriculum=0.0))
        with self._fork_rng():
            self.compute_gradients(build_block(run, 0)[0])
        self.graph_runner = self._create_graph_runner()  # its buffers start small again
        self.role_totals.zero_()

    def _fork_rng(self) -> AbstractContextManager[None]:
        return torch.random.fork_rng(devices=[0] if self.run.device == "cuda" else [])

    def iterate_training(self) -> Iterator[int]:
        """Train to the end, yielding the number of steps done after each block."""
        run = self.run
        indices = range(len(self.history), math.ceil(run.recipe.steps / STEPS_PER_BLOCK))
        blocks = (
            prefetch_batches(run, indices) if run.device == "cuda" else (build_block(run, i) for i in indices)
        )
        for index in indices:
            wall_start, cpu_start = perf_counter(), process_time()
            batches = next(blocks)
            self.model.train()
            with limit_threads(run), self._fork_rng():
                torch.manual_seed(hash((run.seed, index)))  # for dropout
                for step, batch in enumerate(batches, index * STEPS_PER_BLOCK):
                    self.step(batch, step)
            losses = (self.role_totals[0] / self.role_totals[1]).tolist()  # synchronizes with the device
            self.role_totals.zero_()
            require(math.isfinite(losses[Role.SUBANSWER]), "training diverged: lower the learning rate")
            previous = self.history[-1] if self.history else HistoryRecord()
            record = HistoryRecord(
                step=previous.step + len(batches),
                tokens=previous.tokens + sum(batch.inputs.shape[1] for batch in batches),
                seconds=previous.seconds + perf_counter() - wall_start,
                cpu_seconds=previous.cpu_seconds + process_time() - cpu_start,
                subquestion_loss=losses[Role.SUBQUESTION],
                subanswer_loss=losses[Role.SUBANSWER],
            )
            self.history.append(record)
            yield record.step

    def step(self, batch: Batch, step: int) -> None:
        """Update number `step`. Only float16 synchronizes with the device, to skip an overflowed gradient."""
        self.compute_gradients(batch)
        if self.loss_scale and not self.gradient_norm.isfinite():
            self.loss_scale /= 2
        else:
            self.optimizers.step(step)

    def compute_gradients(self, batch: Batch) -> None:
        """Store the batch's clipped gradient in the parameters, and add its losses to `role_totals`."""
        if self.graph_runner:
            self.graph_runner(self.forward_backward, batch)
        else:
            attention = create_grouped_attention(batch.buckets, self.run.recipe.dropout)
            self.forward_backward(self._to_device(batch.inputs), self._to_device(batch.scored), attention)

    def forward_backward(self, inputs: Tensor, scored: Tensor, attention: Attention) -> None:
        """`compute_gradients` on the arrays of a `Batch`, once they are on the device."""
        tokens, positions = inputs.long()
        scored_indices, targets, roles = scored.long()

        def compute_logits(model: GPT) -> Tensor:
            with torch.autocast(self.run.device, self.mode.dtype, enabled=self.mode.dtype != torch.float32):
                return model(tokens, positions, attention, scored_indices).float()

        logits = compute_logits(self.model)
        losses = objectives = F.cross_entropy(logits, targets, reduction="none")
        if self.base_model is not None and self.run.fine_tuning:
            with torch.no_grad():
                base_probabilities = compute_logits(self.base_model).softmax(-1)
            is_trained = (roles == Role.SUBANSWER) == (self.run.fine_tuning.skill == "adding")
            objectives = losses.where(
                is_trained, F.cross_entropy(logits, base_probabilities, reduction="none")
            )
        weights = self.role_weights[roles]
        loss = objectives @ weights / weights.sum()
        self.model.zero_grad()
        parameters = list(self.model.parameters())
        if self.loss_scale:
            (loss * self.loss_scale).backward()
            torch._foreach_div_([p.grad for p in parameters if p.grad is not None], self.loss_scale)
        else:
            loss.backward()
        self.gradient_norm = torch.nn.utils.clip_grad_norm_(parameters, self.run.recipe.max_gradient_norm)
        self.role_totals.index_add_(1, roles, torch.stack([losses.detach(), torch.ones_like(weights)]))

    def _to_device(self, array: NDArray[np.int32]) -> Tensor:
        tensor = torch.from_numpy(array)
        if self.run.device == "cuda":
            tensor = tensor.pin_memory()
        return tensor.to(self.model.device, non_blocking=True)

    def state_dict(self) -> dict[str, Tensor]:
        """Weights, optimizer state and history, as named tensors."""
        history = torch.tensor(self.history, dtype=torch.float64)
        return {"history": history} | self.model.state_dict() | self.optimizers.state_dict()

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        rows = state["history"].tolist()
        self.history = [HistoryRecord(int(step), int(tokens), *rest) for step, tokens, *rest in rows]
        for name, tensor in self.model.state_dict().items():
            tensor.copy_(state[name])
        self.optimizers.load_state_dict(state)
