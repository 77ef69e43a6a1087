"""The recipes of `cotlen rl`: which options combine, and the run or verl job that they describe."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from cotlen.errors import require
from cotlen.rl.settings import Algorithm, LlmRun, Start, TaskRun
from cotlen.rl.shaping import RewardConfig, build_reward_function

RecipeName = Literal["synthetic", "llm", "leetcode"]
Engine = Literal["embedded", "verl"]


@dataclass(frozen=True)
class RecipeOptions:
    """The options of `cotlen rl`. None selects the recipe's default."""

    recipe: RecipeName = "synthetic"
    engine: Engine | None = None
    algorithm: Algorithm | None = None
    start: Start = "mixed"
    updates: int | None = None
    rate: float | None = None
    seed: int = 0
    model: str | None = None
    file: Path | None = None
    test_file: Path | None = None
    gpus: int | None = None
    dry_run: bool = False
    reward: RewardConfig | None = None

    def __post_init__(self) -> None:
        if self.recipe == "leetcode":
            require(self.uses_verl, "leetcode runs on verl only; llm is its small embedded counterpart")
            require(
                self.updates is None and self.rate is None and not self.seed and self.algorithm != "ppo",
                "leetcode takes its settings from the paper's Table 7, except for the reward and dr-grpo",
            )
        else:
            require(not (self.file or self.test_file), "--file and --test-file go with leetcode")
        if self.recipe == "llm":
            require(
                not self.uses_verl, "llm runs embedded only; leetcode is its full-size counterpart on verl"
            )
        if self.recipe == "synthetic":
            require(not self.model, "--model goes with llm and leetcode")
        else:
            require(self.start == "mixed", "--start goes with synthetic")
        if not self.uses_verl:
            require(not self.dry_run and self.gpus is None, "--dry-run and --gpus go with --engine verl")
        for name, count in (("updates", self.updates), ("gpus", self.gpus)):
            require(count is None or count >= 1, f"--{name} must be 1 or more, got {count}")

    @property
    def uses_verl(self) -> bool:
        return self.engine == "verl" if self.engine else self.recipe == "leetcode"

    @property
    def gpu_count(self) -> int:
        return self.gpus or (8 if self.recipe == "leetcode" else 1)

    @property
    def tuning_overrides(self) -> dict[str, Any]:
        values = {
            "algorithm": self.algorithm,
            "updates": self.updates,
            "learning_rate": self.rate,
            "reward": self.reward,
        }
        return {name: value for name, value in values.items() if value is not None}


def apply_options(default_run: TaskRun | LlmRun, options: RecipeOptions) -> TaskRun | LlmRun:
    """Return a profile's `default_run` with the settings that `options` override."""
    run = replace(default_run, tuning=replace(default_run.tuning, **options.tuning_overrides))
    build_reward_function(run.tuning.reward, run.max_tokens)  # fails before a base model is trained
    if isinstance(run, TaskRun):
        return replace(run, start=options.start)
    return replace(run, model=options.model or run.model)


def prepare_verl_job(run: TaskRun | LlmRun | None, options: RecipeOptions) -> tuple[Path, list[str]]:
    """Write the verl job for `run` (None for leetcode), and return its directory and the notes for the user."""
    from cotlen.rl.verl import job as verl_job
    from cotlen.rl.verl import recipes as verl_recipes
    from cotlen.rl.verl.launcher import require_resources
    from cotlen.sampling.questions import download_hub_rows, read_file_rows

    if not options.dry_run:  # before the base model is trained or the dataset is downloaded
        require_resources(options.gpu_count)
    if isinstance(run, TaskRun):
        recipe = verl_recipes.build_synthetic_recipe(run)
    else:
        train_rows, test_rows = (
            read_file_rows(path)
            if path
            else download_hub_rows(verl_recipes.LEETCODE_DATASET, "default", split)
            for split, path in (("train", options.file), ("test", options.test_file or options.file))
        )
        model = options.model or verl_recipes.LEETCODE_MODEL
        recipe = verl_recipes.build_leetcode_recipe(train_rows, test_rows, model)
        recipe = verl_recipes.apply_objective(
            recipe, options.algorithm or "grpo", options.reward or RewardConfig()
        )
    return verl_job.write_job(recipe, options.gpu_count), recipe.notes
