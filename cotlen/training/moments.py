"""Adam's state as named tensors, so that it can be stored without pickling."""

from torch import Tensor
from torch.optim import Optimizer


def get_adam_state(optimizer: Optimizer) -> dict[str, Tensor]:
    states = optimizer.state_dict()["state"].items()
    return {f"adamw.{i}.{name}": tensor for i, moments in states for name, tensor in moments.items()}


def load_adam_state(optimizer: Optimizer, state: dict[str, Tensor]) -> None:
    optimizer_state = optimizer.state_dict()
    for name, tensor in state.items():
        if name.startswith("adamw."):
            _, i, moment = name.split(".")
            optimizer_state["state"].setdefault(int(i), {})[moment] = tensor.clone()
    optimizer.load_state_dict(optimizer_state)
