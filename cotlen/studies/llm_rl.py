"""Figure 2c in miniature: does GRPO shorten an instruction model's responses?"""

import operator
from dataclasses import replace

import polars as pl

from cotlen.jobs.rl import RlJob
from cotlen.rl.settings import LlmRun
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate, estimate_over_seeds
from cotlen.stats.verdicts import Criterion, Evidence, Finding, evaluate_claim
from cotlen.studies.base import Study, StudyResult
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import SETUPS

GRPO_SHORTENS = Claim(
    "grpo-shortens",
    source="Figure 2c; Table 7",
    statement="Training an LLM with GRPO can shorten its responses",
    paper="Responses get shorter as accuracy rises, for Qwen2.5-7B-Instruct on coding problems.",
    chapter="17_grpo",
    short="Can reinforcement learning shorten an LLM's responses?",
    wording="Finished responses get {:tokens:shorter:longer}.",
)

MODEL_NAME = "SmolLM2-135M"
TASK_DESCRIPTION = "adding three digits"
TOKEN_DECREASE = Criterion(3.0)  # the smallest fall in length that counts


def create_run(profile: Profile, seed: int) -> LlmRun:
    """Return the settings of the GRPO run with `seed` at `profile`."""
    # At temperature 1 the initial model solves 2% of these sums. At 0.5, a pilot's reward rose within 15 updates.
    run = LlmRun(dataset="sum-3", pool=500, max_tokens=192, layers=4, seed=seed, temperature=0.5)
    if profile == "smoke":
        config = replace(run.tuning, updates=2, questions=1, group_size=2)
        return replace(run, max_tokens=6, layers=1, tuning=config)
    if profile == "laptop":
        return replace(run, tuning=replace(run.tuning, updates=15))
    config = replace(run.tuning, questions=8, learning_rate=1e-5)
    return replace(run, max_tokens=256, layers=30, device="cuda", tuning=config)


def build_jobs(profile: Profile) -> list[RlJob]:
    return [RlJob(MODEL_NAME, create_run(profile, seed)) for seed in SETUPS[profile].seeds[:3]]


def estimate_change(result: StudyResult, column: str) -> Estimate:
    """Estimate the mean of `column` over the last fifth of the updates, minus that over the first fifth."""
    window = max(1, result.samples["update"].n_unique() // 5)
    values = pl.col(column)
    if column == "finished_tokens":  # an update with no finished response logs max_tokens here
        values = pl.when(pl.col("truncated") < 1).then(values)
    difference = (values.tail(window).mean() - values.head(window).mean()).alias(column)
    by_seed = result.samples.sort("update").group_by("seed").agg(difference)
    return estimate_over_seeds(by_seed[column].to_numpy())


def evaluate_claims(result: StudyResult) -> list[Finding]:
    """Truncated responses are excluded, since their length is the token limit and not the model's choice."""
    fall = estimate_change(result, "finished_tokens").transform(operator.neg)
    reward_rises = estimate_change(result, "reward").interval[0] > 0
    limitations = [None if reward_rises else "the reward did not rise, so the run shows no effect of reward"]
    seeds = result.get_seeds(MODEL_NAME)
    evidence = Evidence(
        f"{MODEL_NAME} ({TASK_DESCRIPTION}; {result.describe_seeds(MODEL_NAME)})",
        result.profile,
        seeds,
        len(seeds),
    )
    measure = "fall in tokens of a finished response, first fifth of training to last"
    return [evaluate_claim(GRPO_SHORTENS.id, measure, fall, TOKEN_DECREASE, evidence, limitations)]


STUDY = Study(
    build_jobs,
    evaluate_claims,
    claims=(GRPO_SHORTENS,),
    downloads="models",
    paper_models="Qwen2.5-7B on LeetCode-2K",
    paper_command="cotlen rl leetcode",
)
