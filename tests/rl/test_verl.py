"""The reward, recipes and logs of a verl job. These tests do not import verl."""

import json
import shutil

import polars as pl
import pytest

from cotlen.errors import CotlenError
from cotlen.plots import rl
from cotlen.rl.rewards import compute_score
from cotlen.rl.verl import job as verl_job
from cotlen.rl.verl import recipes as verl_recipes

PROBLEM = {
    "query": "Write double(n).",
    "prompt": "",
    "entry_point": "double",
    "test": "def check(candidate):\n    assert candidate(n = 2) == 4",
}
sandboxed = pytest.mark.skipif(not shutil.which("bwrap"), reason="no bubblewrap on PATH")


@pytest.mark.parametrize(
    ("response", "spaces", "score"),
    [
        ("<1> + 2 3 = 5", False, 1),
        ("<1>+ 2 3=5", True, 1),
        ("<1> + 5 3 = 8", False, 0),
        ("5 " * 10, False, 0),
        ("", False, 0),
    ],
)
def test_a_chain_is_rewarded_for_its_last_token_unless_it_was_truncated(response, spaces, score):
    assert compute_score("cotlen", response, "5", {"room": 10, "spaces": spaces}) == score


@sandboxed
def test_the_leetcode_recipe_has_table_7_and_reports_skipped_rows():
    rows = [(f"row {i}", PROBLEM) for i in range(300)] + [("row 300", PROBLEM | {"test": "x = 1"})]
    recipe = verl_recipes.build_leetcode_recipe(rows, rows[:1])
    names = ("optim.lr", "total_epochs", "rollout.n", "kl_loss_coef", "entropy_coeff", "train_batch_size")
    values = [next(v for k, v in recipe.settings.items() if k.endswith(name)) for name in names]
    assert values == [5e-7, 10, 16, 1e-3, 5e-3, 256]
    assert len(recipe.train) == 300 and recipe.notes[0].startswith("row 300 is skipped")


def test_logs_become_the_history_that_the_figures_take(tmp_path):
    def format_log_line(step, reward, metrics=None):
        return (
            json.dumps(
                {
                    "step": step,
                    "data": {"critic/score/mean": reward, "response_length/mean": 9} | (metrics or {}),
                }
            )
            + "\n"
        )

    with pytest.raises(CotlenError, match="no finished update"):
        verl_job.read_history(tmp_path)
    (tmp_path / "metrics-1.jsonl").write_text(
        '{"step": 0, "data": {}}\n' + format_log_line(1, 0.25) + format_log_line(2, 0.0) + '{"st'
    )
    (tmp_path / "metrics-2.jsonl").write_text(format_log_line(2, 0.5, {"actor/kl_loss": 0.125}))
    (tmp_path / "rollouts").mkdir()
    for step, outputs in ((1, ["<1> +", "<2> +", "<2> +", "7"]), (2, ["<2> +"])):
        pl.DataFrame({"output": outputs}).write_ndjson(tmp_path / "rollouts" / f"{step}.jsonl")
    history = verl_job.read_history(tmp_path)
    assert history.select("update", "reward", "t1", "t2").rows() == [(0, 0.25, 0.25, 0.5), (1, 0.5, 0, 1)]
    assert history["kl"].to_list() == [None, 0.125]
    assert rl.plot_training_overview(history, 4).axes[2].lines[0].get_ydata().tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("overrides.json", verl_job.read_overrides),
        ("metrics-1.jsonl", verl_job.read_history),
        ("rollouts/1.jsonl", verl_job.read_history),
    ],
)
def test_a_damaged_job_file_is_reported_by_name(tmp_path, name, read):
    (tmp_path / "rollouts").mkdir()
    (tmp_path / "metrics-1.jsonl").write_text('{"step": 1, "data": {"critic/score/mean": 1}}\n')
    (tmp_path / name).write_text("not JSON\n")
    with pytest.raises(CotlenError, match=f"{name} is damaged"):
        read(tmp_path)
