import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import torch
from typer.main import get_command

from cotlen import doctor, sampling, store
from cotlen.cli import app, main
from cotlen.cli.options import format_integers, parse_integers


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    """Run a command line. Return its exit status or error message, and its standard output."""

    def run_command(line):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["cotlen", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().out

    return run_command


def test_help_imports_no_numerical_library():
    code = "import sys, cotlen.cli; cotlen.cli.app(['--help'], standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split()
    assert "cotlen.cli.train" in modules
    assert not {"numpy", "polars", "torch", "scipy"} & set(modules)


@pytest.mark.parametrize("name", get_command(app).commands)
def test_every_lazy_default_resolves(run_cli, name):
    status, stdout = run_cli(f"{name} --help")
    assert status == 0 and "LazyDefault" not in stdout and "dynamic" not in stdout


def test_options_take_their_defaults_from_the_settings(run_cli, monkeypatch):
    calls = []
    monkeypatch.setattr(sampling, "sample", lambda *arguments: calls.append(arguments) or 0)
    monkeypatch.setattr(sampling.Decoding.__init__, "__defaults__", (0.7, 0.5, 77))
    run_cli("sample --model m --dataset sum-2")
    [(settings, _, engine_config, *_)] = calls
    assert settings == sampling.Sampling("m", "sum-2", decoding=sampling.Decoding(0.7, 0.5, 77))
    assert engine_config == sampling.Machinery()
    assert "[default: 77]" in run_cli("sample --help")[1]


@pytest.mark.parametrize(
    ("text", "values"), [("8", (8,)), ("3..6", (3, 4, 5, 6)), ("2,4,8", (2, 4, 8)), ("2,1", (2, 1))]
)
def test_integer_lists_parse_and_format(text, values):
    assert parse_integers(text, "--steps") == values
    assert format_integers(values) == text


@pytest.mark.parametrize(
    "options", ["", "--task triangle", "--recipe paper --steps 3 --batch 4", "--batch 7 --loops 2"]
)
def test_train_then_evaluate(run_cli, options, tmp_path):
    status, stdout = run_cli(f"train --profile smoke {options}")
    assert (status, stdout.strip()) == (0, str(store.list_run_directories()[0]))
    status, stdout = run_cli("evaluate -T 5..6 -t 1,3 --questions 9 --json --out rows.parquet")
    cells = json.loads(stdout)
    assert [(cell["difficulty"], cell["step_size"], cell["chains"]) for cell in cells] == [
        (5, 1, 9),
        (5, 3, 9),
        (6, 1, 9),
        (6, 3, 9),
    ]
    assert pl.read_parquet(tmp_path / "rows.parquet")["correct"].mean() == pytest.approx(
        sum(cell["accuracy"] for cell in cells) / 4
    )
    assert "accuracy" in run_cli("evaluate -t free --questions 3 --temperature 1 --samples 2")[1]


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("train --max-step 0", "step size t must be 1 or more"),
        ("train --context 50", "more than the context of 50"),
        ("train --width 30", "not a multiple"),
        ("train --steps 0", "steps must be above 0"),
        ("train --profile desktop", "unknown profile 'desktop'"),
        ("evaluate", "run `cotlen train` first"),
        ("run scaling --profile huge", "unknown profile"),
        ("run everything", "unknown study"),
        ("run scaling --profile smoke --record", "not recorded"),
        ("claims --profile x", "unknown profile"),
        ("book --profile x", "unknown profile"),
        ("book -p colour red scaling", "no parameter 'colour' in 04_scaling"),
        ("book -p seed", "takes a name and a value"),
        ("book nowhere", "no chapter 'nowhere'"),
        ("bench nothing", "unknown benchmark"),
        ("run scaling --sbatch a=b", "requires --slurm"),
        ("rl leetcode --engine embedded", "verl only"),
        ("rl --dry-run", "go with --engine verl"),
        ("rl --updates 0", "1 or more"),
        ("rl llm --algorithm ppo", "Dr. GRPO only"),
        ("sample --model m --dataset nothing", "unknown dataset"),
        ("sample --model m --dataset sum-2 --temperature 0", "all alike"),
        ("sample --model m --dataset sum-2 --out a.csv", ".jsonl"),
        ("sample --model m --dataset sum-2 --engine server", "--server"),
        ("fetch nothing", "unknown data"),
        *(
            pytest.param(
                line, "no CUDA device", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has CUDA")
            )
            for line in ("train --device cuda", "run scaling --profile gpu")
        ),
    ],
)
def test_an_invalid_setting_gives_a_one_line_error_and_writes_nothing(
    run_cli, line, expected_message, tmp_path
):
    message, _ = run_cli(line)
    assert expected_message in message
    assert "\n" not in message
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("-t 0", "must be in 1..4"),
        ("-T 30", "more than the context"),
        ("-T x", "takes integers"),
        ("--samples 3", "greedy"),
    ],
)
def test_an_invalid_grid_gives_an_error(run_cli, options, expected_message):
    run_cli("train --profile smoke --steps 1")
    assert expected_message in run_cli(f"evaluate --questions 5 {options}")[0]


def test_a_benchmark_runs_without_the_store(run_cli, empty_store):
    rows = json.loads(run_cli("bench rl --quick --functions --json")[1])
    assert [row["target"] for row in rows] == [3]
    assert all(row["ratio"] > 0 and row["name"] and row["baseline"] and row["peak_mb"] for row in rows)
    assert not empty_store.exists()


def test_a_dry_run_lists_the_papers_runs_and_executes_none(run_cli, empty_store):
    rows = json.loads(run_cli("run scaling best_length --profile paper --dry-run --json")[1])
    scaling_rows = [row for row in rows if row["study"] == "scaling"]
    assert (len(scaling_rows), len(rows), scaling_rows[0]["model"]) == (7, 11, "9x576")
    assert not any(row["done"] for row in rows) and not empty_store.exists()


def test_rl_prints_its_history_and_plots_it(run_cli, empty_store):
    rows = json.loads(run_cli("rl --profile smoke --algorithm grpo --updates 2 --json")[1])
    assert [row["update"] for row in rows] == [0, 1] and all(0 <= row["reward"] <= 1 for row in rows)
    assert "Share of chains" in next(empty_store.glob("rl/*/figure.svg")).read_text()


def test_sample_names_its_file_after_the_model_and_dataset(run_cli, tiny_llm, tmp_path):
    status, stdout = run_cli(
        f"sample --model {tiny_llm} --dataset triangle-3 --questions 2 --samples 2 --engine transformers"
    )
    assert status == 0 and stdout.strip().endswith("-triangle-3.jsonl")
    assert len((tmp_path / stdout.strip()).read_text().splitlines()) == 4


def test_the_doctors_check_of_the_fast_path_can_fail(tiny_run, monkeypatch):
    assert doctor.check_fast_path(tiny_run)["ready"]
    gelu = torch.nn.functional.gelu
    monkeypatch.setattr(
        torch.nn.functional, "gelu", lambda x: -gelu(x) if x.dtype == torch.bfloat16 else gelu(x)
    )
    assert not doctor.check_fast_path(tiny_run)["ready"]


def test_evaluate_reports_a_damaged_newest_run_instead_of_using_an_older_one(run_cli):
    run_cli("train --profile smoke --steps 1")
    weights_path = Path(run_cli("train --profile smoke --steps 2")[1].strip()) / "model.safetensors"
    weights_path.unlink()
    for line in ("evaluate --questions 2 --json", "train --profile smoke --steps 2"):
        message, stdout = run_cli(line)
        assert message.startswith(f"cotlen: {weights_path} is missing") and stdout == ""


def test_evaluate_never_overwrites_or_partially_writes_its_output(run_cli, tmp_path):
    run_cli("train --profile smoke --steps 1")
    run_cli("evaluate --questions 2 --out first.parquet")
    previous = (tmp_path / "first.parquet").read_bytes()
    assert "must be a new" in run_cli("evaluate --questions 3 --out first.parquet")[0]
    assert (tmp_path / "first.parquet").read_bytes() == previous

    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    command = [sys.executable, "-B", "-c", f"from cotlen.cli import main; {limit}; main()"]
    arguments = ["evaluate", "--questions", "2", "--out", "second.parquet"]
    process = subprocess.run(command + arguments, capture_output=True, text=True)
    assert process.returncode == 1 and process.stderr.endswith("File too large: 'second.parquet'\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first.parquet", "home"]
