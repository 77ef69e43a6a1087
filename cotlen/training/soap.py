"""SOAP (Vyas et al., arXiv 2409.11321): Adam in the eigenbases of each gradient's two covariance matrices.

Weights are split into tiles of at most `tile_size` rows and columns. Tiles of one shape form a bucket, so a few
batched matrix products update every layer at once.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

_EPSILON = 1e-10
BucketState = dict[str, Tensor]  # each tensor's first axis runs over the bucket's tiles


@contextmanager
def _allow_tf32() -> Iterator[None]:
    """On CUDA, multiply with a 10-bit mantissa, which suffices for the direction of an update."""
    matmul = torch.backends.cuda.matmul
    previous_precision = matmul.fp32_precision
    matmul.fp32_precision = "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = previous_precision


class Soap(torch.optim.Optimizer):
    """Like `torch.optim.LBFGS`, it takes one parameter group and keeps all state under its first parameter.

    Args:
        params: The weight matrices.
        lr: The learning rate, which a scheduler may change.
        tile_size: The largest side of a tile.
        lr_multipliers: For each matrix, one multiplier for all its tiles or one for each tile.
        precondition_frequency: Steps between updates of the eigenbases.
        betas: Decay rates of the first and second moments.
        covariance_decay: Decay rate of the two covariance matrices.
        update_clip: Bound on each rotated coordinate of the normalised update.
    """

    def __init__(
        self,
        params: Sequence[Tensor],
        *,
        lr: float,
        tile_size: int,
        lr_multipliers: Sequence[Sequence[float]],
        precondition_frequency: int,
        betas: tuple[float, float],
        covariance_decay: float,
        update_clip: float,
    ) -> None:
        defaults = {
            "lr": lr,
            "precondition_frequency": precondition_frequency,
            "betas": betas,
            "covariance_decay": covariance_decay,
            "update_clip": update_clip,
        }
        super().__init__(list(params), defaults)
        self.tile_size = tile_size
        self.tiles = self._split_tiles([weight.detach() for weight in params])
        tile_lrs = [
            lr * multiplier
            for weight, multipliers in zip(params, lr_multipliers, strict=True)
            for multiplier in list(multipliers) * (len(self._split_tiles([weight])) // len(multipliers))
        ]
        indices_by_shape: dict[torch.Size, list[int]] = defaultdict(list)
        for index, tile in enumerate(self.tiles):
            indices_by_shape[tile.shape].append(index)
        self.bucket_indices = list(indices_by_shape.values())
        buckets = [
            _create_bucket_state(self.tiles[indices[0]], [tile_lrs[index] for index in indices])
            for indices in self.bucket_indices
        ]
        self.state[params[0]] = {"step": 0, "buckets": buckets}

    @property
    def shared_state(self) -> dict:
        """`step`, the number of updates so far, and `buckets`, a `BucketState` for each tile shape."""
        return self.state[self.param_groups[0]["params"][0]]

    def _split_tiles(self, matrices: Sequence[Tensor]) -> list[Tensor]:
        return [
            tile
            for matrix in matrices
            for rows in matrix.split(self.tile_size)
            for tile in rows.split(self.tile_size, 1)
        ]

    @torch.no_grad()
    @_allow_tf32()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        beta1, beta2 = group["betas"]
        step = self.shared_state["step"]
        bias_correction = (1 - beta2 ** (step + 1)) ** 0.5 / (1 - beta1 ** (step + 1))
        gradients = self._split_tiles([weight.grad for weight in group["params"]])
        for indices, state in zip(self.bucket_indices, self.shared_state["buckets"], strict=True):
            gradient = torch.stack([gradients[index] for index in indices])  # (tiles, rows, columns)
            state["exp_avg"].lerp_(gradient, 1 - beta1)
            state["left"].baddbmm_(gradient, gradient.mT, beta=group["covariance_decay"])
            state["right"].baddbmm_(gradient.mT, gradient, beta=group["covariance_decay"])
            if step % group["precondition_frequency"] == 0:
                _update_eigenbasis(state, "left", axis=1)
                _update_eigenbasis(state, "right", axis=2)
            left, right = state["left_basis"], state["right_basis"]
            state["exp_avg_sq"].lerp_((left.mT @ gradient @ right).square_(), 1 - beta2)
            update = (left.mT @ state["exp_avg"] @ right).div_(state["exp_avg_sq"].sqrt().add_(_EPSILON))
            # After a change of basis `exp_avg_sq` is stale, so the ratio is unbounded without the clip.
            update.mul_(bias_correction).clamp_(-group["update_clip"], group["update_clip"])
            update.mul_(state["initial_lr"])
            torch._foreach_add_(
                [self.tiles[index] for index in indices],
                (left @ update @ right.mT).unbind(),
                alpha=-group["lr"] / self.defaults["lr"],
            )
        self.shared_state["step"] = step + 1


def _create_bucket_state(tile: Tensor, learning_rates: list[float]) -> BucketState:
    """The initial state of a bucket with one tile shaped like `tile` for each learning rate."""
    tile_count = len(learning_rates)
    rows, columns = tile.shape
    return {
        "initial_lr": tile.new_tensor(learning_rates)[:, None, None],
        "exp_avg": tile.new_zeros(tile_count, rows, columns),
        "exp_avg_sq": tile.new_zeros(tile_count, rows, columns),  # in the rotated space
        "left": tile.new_zeros(tile_count, rows, rows),  # covariances
        "right": tile.new_zeros(tile_count, columns, columns),
        "left_basis": torch.eye(rows).to(tile).repeat(tile_count, 1, 1),
        "right_basis": torch.eye(columns).to(tile).repeat(tile_count, 1, 1),
    }


def _update_eigenbasis(state: BucketState, side: str, axis: int) -> None:
    """One step of orthogonal iteration towards a covariance's eigenvectors, by descending eigenvalue."""
    basis = state[f"{side}_basis"]
    product = _regularize_covariance(state[side]) @ basis.double() if basis.is_cuda else state[side] @ basis
    order = (product * basis).sum(1).argsort(dim=1, descending=True, stable=True)
    state["exp_avg_sq"].copy_(state["exp_avg_sq"].take_along_dim(order.unsqueeze(3 - axis), axis))
    product = product.take_along_dim(order[:, None], 2)
    basis.copy_(compute_cholesky_qr(product) if basis.is_cuda else torch.linalg.qr(product).Q)


def _regularize_covariance(covariances: Tensor) -> Tensor:
    """A float64 copy with a multiple of the identity added: full rank, with the same eigenvectors."""
    regularized = covariances.double()
    diagonals = regularized.diagonal(dim1=1, dim2=2)
    diagonals += 1e-5 * diagonals.sum(1, keepdim=True) + 1e-30
    return regularized


def compute_cholesky_qr(matrices: Tensor) -> Tensor:
    """The Q factor of well-conditioned `matrices`. On CUDA this is batched, and `torch.linalg.qr` is not."""
    lower = torch.linalg.cholesky_ex(matrices.mT @ matrices).L
    return torch.linalg.solve_triangular(lower.mT, matrices, upper=True, left=False)
