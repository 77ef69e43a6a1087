"""Does outcome reward move a policy to its best length (Figure 4), from either side?"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from cotlen.jobs.rl import RlJob
from cotlen.jobs.training import TrainJob
from cotlen.rl.settings import PolicyOptimizationConfig, Start, TaskRun
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate, Floats, estimate_over_seeds
from cotlen.stats.verdicts import Criterion, Finding
from cotlen.studies.base import Study, StudyResult, format_numbers
from cotlen.studies.conditions import Condition, StepChoice
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import SETUPS
from cotlen.studies.validity import check_peak
from cotlen.theory import integrate_gradient_flow

FINDS_BEST_LENGTH = Claim(
    "ppo-finds-best-length",
    source="Figure 4",
    statement="Reinforcement learning settles on the best length",
    paper="PPO settles on 5 steps, which is the most accurate length, on sums of 24 additions.",
    chapter="13_rl",
    short="Does rewarding right answers lead to the best length, if the choice of length learns faster than "
    "the rest?",
    wording="The lengths that training settles on were {:points} less accurate than the best.",
    is_headline=True,
)
SHORTENS = Claim(
    "rl-calibrates",
    source="Section 3.2",
    statement="Reinforcement learning shortens chains that are too long, and lengthens ones too short",
    paper="Shown only from a mixed start: chains of about 5, 12 and 24 steps become chains of 5.",
    chapter="13_rl",
    short="If the choice of length learns faster, does reward shorten long chains and lengthen short ones?",
    wording="From a long start, chains become {:times} shorter.",
    measure="factor by which the geometric mean length falls",
)
LENGTHENS = replace(
    SHORTENS,
    wording="From a short start, chains become {:times} longer.",
    measure="factor by which the geometric mean length rises",
)

SMALL_LOSS = Criterion(-1, null=-1, largest=0.05, bounds=(0, 1))  # of accuracy, against the best length
LENGTH_RATIO = Criterion(2**0.25, null=1)  # the smallest change in mean log2 length that counts is 0.25

PAPER_DIFFICULTY = 24  # the only setting that the paper gives for its PPO run
# With the pilot's loss of 0.02 (SD 0.025), 10 seeds put the interval under `SMALL_LOSS` with 90% power.
LAPTOP_SEEDS = tuple(range(101, 111))
BASELINE_QUESTIONS = 1000  # per cell on a laptop, since noise inflates the accuracy of the best length
MAX_FORCED_QUESTIONS = 300  # per cell, after RL

_GPU_CONFIG = PolicyOptimizationConfig(updates=200, questions=128, minibatches=4, learning_rate=5e-6)
_CONFIGS = {
    "smoke": PolicyOptimizationConfig(updates=3, questions=2, group_size=4),
    "laptop": PolicyOptimizationConfig(),
    "gpu": _GPU_CONFIG,
    "paper": _GPU_CONFIG,
}


@dataclass(frozen=True)
class InitialPolicy(Condition):
    """A policy before RL. `start` is the length that it prefers."""

    start: Start

    @property
    def label(self) -> str:
        return f"{self.start} start"


@dataclass(frozen=True)
class Arm(Condition):
    """The policy that `algorithm` trains from `start`. Its own rows are the training history."""

    algorithm: Literal["ppo", "grpo"]
    start: Start = "mixed"
    has_uniform_rate: bool = False  # whether the control tokens have the learning rate of the other weights

    @property
    def label(self) -> str:
        name = self.algorithm.upper() + (" with one learning rate" if self.has_uniform_rate else "")
        return name if self.start == "mixed" else f"{name} from {self.start}"

    @property
    def description(self) -> str:
        if self.has_uniform_rate:
            return self.label
        factor = TaskRun.control_token_lr_multiplier
        return f"{self.label}, with {factor:g} times the learning rate for the choice of length"

    @property
    def initial_policy(self) -> InitialPolicy:
        return InitialPolicy(self.start)


type Policy = InitialPolicy | Arm


@dataclass(frozen=True)
class Evaluation(Condition):
    """The chains that `policy` samples on test questions."""

    policy: Policy
    step_choice: StepChoice

    @property
    def label(self) -> str:
        return f"{self.policy}, {self.step_choice}"


MIXED_START = InitialPolicy("mixed")
PPO = Arm("ppo")
GRPO = Arm("grpo")
PPO_FROM_LONG = Arm("ppo", "long")
PPO_FROM_SHORT = Arm("ppo", "short")
PPO_UNIFORM_RATE = Arm("ppo", has_uniform_rate=True)
ARMS = (PPO, GRPO, PPO_FROM_LONG, PPO_FROM_SHORT, PPO_UNIFORM_RATE)
BASELINE = Evaluation(MIXED_START, StepChoice.FORCED)  # A(N) before RL, which defines the best length


def create_run(profile: Profile, seed: int, start: Start = "mixed") -> TaskRun:
    """Return the settings of a PPO run at `profile`, from the base model of `seed` biased towards `start`."""
    setup = SETUPS[profile]
    difficulty = PAPER_DIFFICULTY if PAPER_DIFFICULTY in setup.difficulties else setup.difficulties[-1]
    return TaskRun(replace(setup.base, seed=seed), difficulty, _CONFIGS[profile], start=start)


def _get_seeds(profile: Profile) -> tuple[int, ...]:
    return LAPTOP_SEEDS if profile == "laptop" else SETUPS[profile].seeds


def build_jobs(profile: Profile) -> list[TrainJob]:
    """Train the base models, and evaluate them at the temperature of the rollouts."""
    jobs = []
    for seed in _get_seeds(profile):
        run = create_run(profile, seed)
        forced_grid = SETUPS[profile].build_grid(difficulties=(run.difficulty,), temperature=1.0)
        free_grid = replace(forced_grid, step_sizes=())
        if profile == "laptop":
            forced_grid = replace(forced_grid, questions=BASELINE_QUESTIONS)
        jobs.append(TrainJob(BASELINE.label, run.base, forced_grid))
        jobs.append(TrainJob(Evaluation(MIXED_START, StepChoice.FREE).label, run.base, free_grid))
    return jobs


def _build_evaluation_jobs(profile: Profile, policy: Policy, run: TaskRun) -> list[RlJob]:
    free_grid = SETUPS[profile].build_grid(difficulties=(run.difficulty,), step_sizes=(), temperature=1.0)
    question_count = min(free_grid.questions, MAX_FORCED_QUESTIONS)
    forced_grid = replace(free_grid, step_sizes=run.base.task.step_sizes, questions=question_count)
    return [
        RlJob(Evaluation(policy, StepChoice.FREE).label, run, free_grid),
        RlJob(Evaluation(policy, StepChoice.FORCED).label, run, forced_grid),
    ]


def build_dependent_jobs(profile: Profile, samples: pl.DataFrame) -> list[RlJob]:
    """Train and evaluate each arm. These jobs need the base models' checkpoints, but not their `samples`."""
    jobs = []
    for arm in ARMS:
        for seed in _get_seeds(profile):
            run = create_run(profile, seed, arm.start)
            run = replace(run, tuning=replace(run.tuning, algorithm=arm.algorithm))
            if arm.has_uniform_rate:
                run = replace(run, control_token_lr_multiplier=1.0)
            jobs.append(RlJob(arm.label, run))
            jobs += _build_evaluation_jobs(profile, arm, run)
            if arm.initial_policy != MIXED_START:
                initial_run = replace(run, tuning=PolicyOptimizationConfig(updates=0))
                jobs += _build_evaluation_jobs(profile, arm.initial_policy, initial_run)
    return jobs


def compute_forced_accuracies(result: StudyResult, policy: Policy) -> Floats:
    """Return A(t), the accuracy of `policy` at each forced step size: (seeds, step sizes)."""
    return result.cells(Evaluation(policy, StepChoice.FORCED)).values.mean(axis=-1)[:, 0]


def compute_step_fractions(result: StudyResult, policy: Policy) -> Floats:
    """Return the fraction of the free chains of `policy` at each step size: (seeds, step sizes)."""
    step_sizes = SETUPS[result.profile].base.task.step_sizes
    fractions = ((pl.col("step_size") == t).fill_null(False).mean().alias(str(t)) for t in step_sizes)
    rows = result.select_samples(Evaluation(policy, StepChoice.FREE))
    return rows.group_by("seed").agg(fractions).sort("seed").drop("seed").to_numpy()


def get_chain_lengths(result: StudyResult) -> np.ndarray:
    """Return the chain length N for each step size."""
    return result.cells(BASELINE).lengths[0]


def find_best_lengths(result: StudyResult) -> np.ndarray:
    """Return each seed's most accurate length before RL."""
    return get_chain_lengths(result)[compute_forced_accuracies(result, MIXED_START).argmax(axis=1)]


def find_modal_lengths(result: StudyResult, arm: Arm) -> np.ndarray:
    """Return each seed's most frequent length after training with `arm`."""
    chain_lengths = get_chain_lengths(result)
    is_same_length = chain_lengths[:, None] == chain_lengths  # (step sizes, step sizes)
    return chain_lengths[(compute_step_fractions(result, arm) @ is_same_length).argmax(axis=1)]


def _compute_best_length_fractions(result: StudyResult, policy: Policy) -> Floats:
    is_best = get_chain_lengths(result) == find_best_lengths(result)[:, None]  # (seeds, step sizes)
    return np.where(is_best, compute_step_fractions(result, policy), 0).sum(axis=1)


def estimate_best_length_fraction(result: StudyResult, policy: Policy) -> Estimate:
    """Estimate the fraction of the free chains of `policy` that have the best length."""
    return estimate_over_seeds(_compute_best_length_fractions(result, policy))


def find_settled_seeds(result: StudyResult, arm: Arm) -> np.ndarray:
    """Return, for each seed, whether over half of its chains have the best length after training with `arm`."""
    return _compute_best_length_fractions(result, arm) > 0.5


def compute_accuracy_losses(result: StudyResult, policy: Policy) -> Floats:
    """Return each seed's best accuracy before RL, minus that of the lengths that `policy` chooses.

    A length's accuracy is that of its best step size, and a chain with no step size counts as wrong.
    """
    accuracies = compute_forced_accuracies(result, MIXED_START)
    chain_lengths = get_chain_lengths(result)
    length_accuracies = np.where(chain_lengths[:, None] == chain_lengths, accuracies[:, None], 0).max(axis=-1)
    return accuracies.max(axis=1) - (compute_step_fractions(result, policy) * length_accuracies).sum(axis=1)


def estimate_accuracy(result: StudyResult, policy: Policy) -> Estimate:
    """Estimate the accuracy of the free chains of `policy`."""
    return result.cells(Evaluation(policy, StepChoice.FREE)).estimate_statistic(
        lambda means: means[..., 0, 0]
    )


def decompose_gain(result: StudyResult, arm: Arm) -> tuple[Estimate, Estimate]:
    """Split the reward gain of `arm` into a part from its choice of step size and a part from changes in A(t)."""
    initial_fractions = compute_step_fractions(result, arm.initial_policy)
    final_fractions = compute_step_fractions(result, arm)
    initial_accuracies = compute_forced_accuracies(result, arm.initial_policy)
    choice_gain = ((final_fractions - initial_fractions) * initial_accuracies).sum(axis=1)
    accuracy_gain = (final_fractions * (compute_forced_accuracies(result, arm) - initial_accuracies)).sum(
        axis=1
    )
    return estimate_over_seeds(choice_gain), estimate_over_seeds(accuracy_gain)


def _compute_mean_log_length(result: StudyResult, policy: Policy) -> Floats:
    fractions = compute_step_fractions(result, policy)
    return fractions @ np.log2(get_chain_lengths(result)) / np.maximum(fractions.sum(axis=1), 1e-9)


def compute_log_length_change(result: StudyResult, arm: Arm) -> Floats:
    """Return each seed's change in the mean of log2 N during training with `arm`."""
    return _compute_mean_log_length(result, arm) - _compute_mean_log_length(result, arm.initial_policy)


def fit_bandit(result: StudyResult, arm: Arm) -> tuple[Floats, float]:
    """Fit Corollary 4.4's gradient flow, on each seed's A(t) before RL, to the training history of `arm`.

    The only fitted parameter is the time step: the flow's time per update. Returns the fractions of chains
    (updates, step sizes) that the flow predicts, averaged over seeds, and that time step.
    """
    step_sizes = SETUPS[result.profile].base.task.step_sizes
    history = result.select_samples(arm).group_by("update").agg(pl.mean(f"t{t}") for t in step_sizes)
    observed = history.sort("update").drop("update").to_numpy()  # (updates, step sizes)

    # The flow never leaves a probability of 0, so the initial fractions are smoothed.
    smoothed = compute_step_fractions(result, arm.initial_policy) + 1e-3
    initial_fractions = smoothed / smoothed.sum(axis=1, keepdims=True)
    time_steps = np.geomspace(0.01, 30, 60)
    times, time_indices = np.unique(np.outer(time_steps, np.arange(len(observed))), return_inverse=True)
    flow = integrate_gradient_flow(
        compute_forced_accuracies(result, arm.initial_policy), times, start=initial_fractions
    )
    predicted = flow.mean(axis=1)[time_indices.reshape(len(time_steps), -1)]
    best_index = int(((predicted - observed) ** 2).sum(axis=(1, 2)).argmin())
    return predicted[best_index], float(time_steps[best_index])


def evaluate_claims(result: StudyResult) -> list[Finding]:
    limitations = check_peak("the model before RL", result.cells(BASELINE))
    findings = []
    for arm in (PPO, GRPO):
        loss = estimate_over_seeds(compute_accuracy_losses(result, arm))
        measure = "accuracy of the best length minus that of the chosen lengths"
        findings.append(
            result.evaluate_claim(FINDS_BEST_LENGTH.id, measure, loss, SMALL_LOSS, [arm], limitations)
        )
    for arm, sign, claim in ((PPO_FROM_LONG, -1, SHORTENS), (PPO_FROM_SHORT, 1, LENGTHENS)):
        ratio = estimate_over_seeds(sign * compute_log_length_change(result, arm)).transform(math.exp2)
        findings.append(
            result.evaluate_claim(claim.id, claim.measure, ratio, LENGTH_RATIO, [arm], limitations)
        )
    return findings


def describe_final_lengths(result: StudyResult) -> str:
    """Give the lengths that the seeds choose most often after PPO, and their best lengths before it."""
    final, best = (
        format_numbers(np.unique(lengths), "d", "or")
        for lengths in (find_modal_lengths(result, PPO), find_best_lengths(result))
    )
    run = create_run(result.profile, seed=0)
    settled, settled_unaided = (find_settled_seeds(result, arm) for arm in (PPO, PPO_UNIFORM_RATE))
    return (
        f"On sums of {run.difficulty} additions, reward leads to chains of {final} steps, where the most accurate "
        f"length was {best}. Of {len(settled)} models, {settled.sum()} settle on their best length when the choice "
        f"of length has {run.control_token_lr_multiplier:g} times the learning rate of the other weights. With one "
        f"rate for all, as in the paper, {settled_unaided.sum()} do in our {run.tuning.updates} updates."
    )


STUDY = Study(
    build_jobs,
    evaluate_claims,
    build_dependent_jobs,
    claims=(FINDS_BEST_LENGTH, SHORTENS, LENGTHENS),
    observers={FINDS_BEST_LENGTH: describe_final_lengths},
)
