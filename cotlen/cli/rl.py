"""`cotlen rl`: one run of reinforcement learning."""

from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from cotlen.cli.options import DEFAULT_PROFILE, AsJson, ProfileOption, get_lazy_default
from cotlen.cli.output import print_table, warn_if_stalled
from cotlen.studies.profiles import parse_profile
from cotlen.utils.files import write_atomically

if TYPE_CHECKING:
    import polars as pl

    from cotlen.rl.settings import LlmRun, TaskRun

_MAX_TABLE_ROWS = 10
_get_recipe_default = partial(get_lazy_default, "cotlen.rl.recipes:RecipeOptions")


def rl(
    recipe: Annotated[
        Literal["synthetic", "llm", "leetcode"],
        Argument(help="synthetic is Figure 4, leetcode is Figure 2c, and llm is a small-scale Figure 2c."),
    ] = _get_recipe_default("recipe"),
    engine: Annotated[
        Literal["embedded", "verl"] | None, Option(help="Default: verl for leetcode, else embedded.")
    ] = None,
    algorithm: Annotated[
        Literal["ppo", "grpo", "dr-grpo"] | None, Option(help="Default: ppo for synthetic.")
    ] = None,
    profile: ProfileOption = DEFAULT_PROFILE,
    start: Annotated[
        Literal["mixed", "long", "short"],
        Option(help="The chain lengths that the initial policy is biased to."),
    ] = _get_recipe_default("start"),
    updates: Annotated[int | None, Option(help="The number of policy updates.")] = None,
    rate: Annotated[float | None, Option(help="The learning rate.")] = None,
    penalty: Annotated[
        Literal["linear", "correct-only", "overlong", "target", "cosine"] | None,
        Option(help="A length penalty, which is subtracted from the reward."),
    ] = None,
    penalty_strength: Annotated[
        float, Option(help="The penalty's coefficient: the most that it subtracts.")
    ] = 0.0,
    penalty_tokens: Annotated[
        int | None, Option(help="The length at which overlong starts, or at which target aims.")
    ] = None,
    reward: Annotated[
        str | None, Option(help="FILE.py:NAME of a function that replaces the reward of 0 or 1.")
    ] = None,
    seed: Annotated[int, Option(help="The random seed.")] = _get_recipe_default("seed"),
    model: Annotated[
        str | None, Option(help="For llm and leetcode: a Hugging Face model id or a directory.")
    ] = None,
    file: Annotated[
        Path | None, Option(help="For leetcode: local training problems, instead of the Hub's.")
    ] = None,
    test_file: Annotated[
        Path | None, Option(help="Local validation problems. Default: those of --file.")
    ] = None,
    gpus: Annotated[
        int | None, Option(help="For verl: the number of GPUs. Default: 1, or 8 for leetcode.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="For verl: write the job and stop before launching.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train a policy with final-answer rewards, and report its response length. An interrupted run resumes."""
    from cotlen import store
    from cotlen.rl import jobs, recipes
    from cotlen.rl.settings import TaskRun
    from cotlen.rl.shaping import RewardConfig
    from cotlen.rl.verl import job as verl_job
    from cotlen.studies.single_run import build_rl_run
    from cotlen.utils.progress import show_progress

    reward_config = RewardConfig(penalty, penalty_strength, penalty_tokens)
    if reward:
        reward_config = reward_config.with_function(reward)
    options = recipes.RecipeOptions(
        recipe,
        engine,
        algorithm,
        start,
        updates,
        rate,
        seed,
        model,
        file,
        test_file,
        gpus,
        dry_run,
        reward_config,
    )
    run = build_rl_run(parse_profile(profile), options)
    if run and not options.uses_verl:
        with show_progress("Training") as on_progress:
            directory = jobs.learn(run, on_progress)
        if isinstance(run, TaskRun):
            warn_if_stalled(store.get_run_directory(run.base), run.base)
        return _print_report(directory, jobs.history(directory), run, as_json)

    directory, notes = recipes.prepare_verl_job(run, options)
    for note in notes:
        typer.echo(note, err=True)
    if dry_run:
        typer.echo(f"Wrote the job. It would run:\n{verl_job.format_command(directory)}", err=True)
        return typer.echo(directory)
    verl_job.launch_job(directory)
    _print_report(directory, verl_job.read_history(directory), run, as_json)


def _print_report(
    directory: Path, history: "pl.DataFrame", run: "TaskRun | LlmRun | None", as_json: bool
) -> None:
    from cotlen.plots import rl

    figure = rl.plot_training_overview(history, getattr(run, "difficulty", None))
    figure_path = directory / "figure.svg"
    with write_atomically(figure_path) as temporary_path:
        figure.savefig(temporary_path, format="svg")
    if as_json:
        return typer.echo(history.write_json())
    columns = [name for name in ("update", "reward", "accuracy", "tokens") if name in history]
    windows = history.select(columns).iter_slices(ceil(len(history) / _MAX_TABLE_ROWS))
    print_table(
        [window.mean().row(0, named=True) | {"update": int(window["update"][-1]) + 1} for window in windows]
    )
    typer.echo(figure_path)
