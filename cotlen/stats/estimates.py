"""The estimate type, its 95% t interval and its formatter; and estimates over seeds and questions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import stdtrit

from cotlen.errors import require

Floats = NDArray[np.float64]
_RESAMPLE_COUNT = 400


def compute_t_interval(value: Any, standard_error: Any, degrees_of_freedom: Any) -> tuple[Any, Any]:
    """Return the limits of the 95% Student's t interval. The arguments are scalars or arrays that broadcast.

    `degrees_of_freedom` below 1 is treated as 1.
    """
    half_width = stdtrit(np.maximum(degrees_of_freedom, 1), 0.975) * standard_error
    return value - half_width, value + half_width


def format_interval(
    value: float, low: float, high: float, spec: str = ".2f", template: str = "{value} [{low}, {high}]"
) -> str:
    """Format the three numbers with the format specification `spec`, and substitute them into `template`."""
    return template.format(value=format(value, spec), low=format(low, spec), high=format(high, spec))


@dataclass(frozen=True)
class Estimate:
    """A point estimate `value` with its 95% interval `low..high`. The fields are scalars or equal-shaped arrays.

    `variance` is None unless the interval is a t interval.
    """

    value: Any
    low: Any
    high: Any
    variance: Any = None
    # The sum, over the components of `variance`, of the squared component over its degrees of freedom.
    satterthwaite_denominator: Any = None

    @staticmethod
    def from_variance(value: Any, variance: Any, satterthwaite_denominator: Any) -> "Estimate":
        """Build a t interval for a sum of variance components, with Satterthwaite's degrees of freedom."""
        degrees_of_freedom = np.minimum(variance**2 / np.maximum(satterthwaite_denominator, 1e-300), 1e6)
        low, high = compute_t_interval(value, np.sqrt(variance), degrees_of_freedom)
        return Estimate(value, low, high, variance, satterthwaite_denominator)

    @staticmethod
    def from_dict(entry: Mapping[str, Any] | None) -> "Estimate | None":
        """Parse the keys `estimate` and `interval` of a summary's `entry`. Return None if it has no interval."""
        return Estimate(entry["estimate"], *entry["interval"]) if entry and entry["interval"] else None

    def to_dict(self) -> dict[str, Any]:
        """Return a scalar estimate under the JSON keys `estimate`, `se` (for a t interval) and `interval`."""
        entry: dict[str, Any] = {"estimate": float(self.value)}
        if self.variance is not None:
            entry["se"] = float(np.sqrt(self.variance))
        return entry | {"interval": [float(self.low), float(self.high)]}

    @property
    def interval(self) -> tuple[Any, Any]:
        """The limits of the 95% interval."""
        return self.low, self.high

    @property
    def has_width(self) -> bool:
        """Whether the interval of a scalar estimate is wider than rounding error."""
        return bool(self.high - self.low > 1e-9)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Subtract two independent t estimates. Shared questions make the interval conservative."""
        return Estimate.from_variance(
            self.value - other.value,
            self.variance + other.variance,
            self.satterthwaite_denominator + other.satterthwaite_denominator,
        )

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(*(None if array is None else array[index] for array in vars(self).values()))

    def transform(self, function: Callable[[float], float]) -> "Estimate":
        """Apply a monotonic `function`, such as a change of unit, to a scalar estimate and both limits."""
        low, high = sorted([function(float(self.low)), function(float(self.high))])
        return Estimate(function(float(self.value)), low, high)

    def clip_interval(self, minimum: Any = 0.0, maximum: Any = 1.0) -> tuple[Floats, Floats, Floats]:
        """Return the value, and both limits clipped to `minimum..maximum`."""
        return self.value, np.clip(self.low, minimum, maximum), np.clip(self.high, minimum, maximum)


def estimate_minimum(*estimates: Estimate) -> Estimate:
    """Return the smallest of scalar `estimates`, with the lowest of their lower limits.

    Its interval lies above a threshold only if all of theirs do, so it needs no correction for multiple tests.
    """
    smallest = min(estimates, key=lambda estimate: estimate.value)
    low = min(estimate.low for estimate in estimates)
    return smallest if low == smallest.low else Estimate(smallest.value, low, smallest.high)


def estimate_mean(values: Floats) -> Estimate | None:
    """Return the mean of independent `values` with its t interval, or None for fewer than two."""
    return estimate_over_seeds(values) if len(values) > 1 else None


def estimate_over_seeds(values: Floats) -> Estimate:
    """Return the mean of `values` (seeds, ...) over independent runs, with its t interval."""
    values = np.asarray(values, np.float64)
    seed_count = len(values)
    variance = values.var(axis=0, ddof=1) / seed_count if seed_count > 1 else np.zeros_like(values[0])
    return Estimate.from_variance(values.mean(axis=0), variance, variance**2 / max(seed_count - 1, 1))


@dataclass(frozen=True)
class GridOutcomes:
    """One model's outcomes on a grid of difficulties and step sizes."""

    values: Floats  # (seeds, difficulties, step sizes, questions)
    difficulties: NDArray[np.int64]
    step_sizes: NDArray[np.int64]
    lengths: NDArray[
        np.int64
    ]  # (difficulties, step sizes) steps in the reference chain; 0 if the model chose

    @staticmethod
    def from_samples(samples: pl.DataFrame, column: str | pl.Expr = "correct") -> "GridOutcomes":
        """Arrange `column` of one model's `samples` on the grid. Freely chosen step sizes form a single cell."""
        step_size = pl.when(pl.col("requested_length").is_not_null()).then("step_size").otherwise(0)
        seed = "seed" if "seed" in samples.columns else pl.lit(0)
        length = pl.col("requested_length").fill_null(0)
        rows = samples.select(
            "difficulty", "question", seed=seed, step_size=step_size, value=column, length=length
        )
        axes = ["seed", "difficulty", "step_size", "question"]
        rows = rows.group_by(axes).agg(pl.col("value").mean(), pl.col("length").first()).sort(axes)
        levels = {axis: rows[axis].unique().sort().to_numpy().astype(np.int64) for axis in axes}
        shape = tuple(map(len, levels.values()))
        require(
            0 < len(rows) == np.prod(shape),
            f"every seed needs every question of every cell, but {len(rows)} of {np.prod(shape)} have samples",
        )
        values = rows["value"].to_numpy().reshape(shape).astype(np.float64)
        lengths = rows["length"].to_numpy().reshape(shape)[0, :, :, 0].astype(np.int64)
        return GridOutcomes(values, levels["difficulty"], levels["step_size"], lengths)

    @property
    def is_canonical_step(self) -> NDArray[np.bool_]:
        """A mask (difficulties, step sizes) of the smallest step size for each length, whose steps are most even."""
        return np.diff(self.lengths, axis=1, prepend=-1) != 0

    @property
    def is_interior_step(self) -> NDArray[np.bool_]:
        """`is_canonical_step`, without the longest chain and the shortest."""
        lengths = self.lengths
        return self.is_canonical_step & (lengths < lengths[:, :1]) & (lengths > lengths[:, -1:])

    @property
    def end_step_indices(self) -> NDArray[np.intp]:
        """The step-size indices (difficulties, 2) of the shortest chain and of the longest."""
        shortest = (self.lengths == self.lengths[:, -1:]).argmax(axis=1)
        return np.column_stack([shortest, np.zeros_like(shortest)])

    def find_best_step_indices(self, accuracy: Floats | None = None) -> NDArray[np.intp]:
        """Return each difficulty's index of the canonical step size with the highest `accuracy`.

        `accuracy` is (difficulties, step sizes), and by default the mean over seeds and questions.
        """
        means = self.values.mean(axis=(0, 3)) if accuracy is None else accuracy
        return np.where(self.is_canonical_step, means, -np.inf).argmax(axis=1)

    def estimate_statistic(self, statistic: Callable[[Floats], Floats] = lambda means: means) -> Estimate:
        """Estimate `statistic`, a function of the cell means (..., difficulties, step sizes).

        It is computed for each seed and averaged. The variance is that of the average over seeds plus its
        bootstrap variance over questions, since a bootstrap over three seeds would be far too narrow.
        """
        _, difficulty_count, _, question_count = self.values.shape
        probabilities = np.full(question_count, 1 / question_count)
        rng = np.random.default_rng(0)
        counts = rng.multinomial(question_count, probabilities, (difficulty_count, _RESAMPLE_COUNT))
        totals = self.values @ counts.swapaxes(1, 2).astype(np.float64)
        resampled = (
            np.moveaxis(totals, -1, 0) / question_count
        )  # (resamples, seeds, difficulties, step sizes)
        question_variance = statistic(resampled).mean(axis=1).var(axis=0, ddof=1)
        over_seeds = estimate_over_seeds(statistic(self.values.mean(axis=-1)))
        denominator = over_seeds.satterthwaite_denominator + question_variance**2 / max(question_count - 1, 1)
        return Estimate.from_variance(over_seeds.value, over_seeds.variance + question_variance, denominator)

    def estimate_difference(self, other: "GridOutcomes", statistic: Callable[[Floats], Floats]) -> Estimate:
        """Estimate `statistic` minus that of `other`, which has the same seeds and questions, paired by both."""
        joined = replace(self, values=np.concatenate([self.values, other.values], axis=2))
        return joined.estimate_statistic(
            lambda means: np.subtract(*map(statistic, np.split(means, 2, axis=-1)))
        )

    def select_difficulties(self, indices: Sequence[int]) -> "GridOutcomes":
        """Return the outcomes at the difficulties that have these `indices`."""
        rows = list(indices)
        return replace(
            self,
            values=self.values[:, rows],
            difficulties=self.difficulties[rows],
            lengths=self.lengths[rows],
        )
