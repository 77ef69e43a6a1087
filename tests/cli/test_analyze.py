import json
import shlex
import subprocess
import sys

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from cotlen.cli.analyze import analyze
from cotlen.errors import CotlenError
from cotlen.stats.calibration import simulate


@pytest.fixture
def run_analyze(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate("round peak at 9").write_csv("samples.csv")
    app = typer.Typer()
    app.command()(analyze)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_the_default_is_a_verdict_and_a_report(run_analyze, tmp_path):
    assert "Overthinking" in run_analyze("samples.csv")
    assert "Overthinking" in (tmp_path / "cotlen-report.html").read_text()


def test_json_mode_prints_only_json(run_analyze, tmp_path):
    (model,) = json.loads(run_analyze("samples.csv", "--json", "--report", "page.html"))["models"]
    table = pl.read_csv("samples.csv")
    assert (model["model"], model["questions"], model["samples"]) == ("round peak at 9", 200, 6000)
    assert (model["mean_steps"], model["accuracy"]) == pytest.approx(
        (table["length"].mean(), table["correct"].mean())
    )
    assert model["best_length"]["interval"][0] <= 9 <= model["best_length"]["interval"][1]
    assert model["length_effect"]["p_value"] < 0.05 and model["inverted_u"]["p_value"] < 0.05
    assert [path.name for path in tmp_path.glob("*.html")] == ["page.html"]


def test_the_report_never_replaces_an_input(run_analyze, tmp_path):
    original = (tmp_path / "samples.csv").read_bytes()
    with pytest.raises(CotlenError, match=r"must end in \.html"):
        run_analyze("samples.csv", "--report", "samples.csv")
    assert (tmp_path / "samples.csv").read_bytes() == original


def test_model_names_are_escaped_in_the_terminal(run_analyze):
    assert "[/bold]\\x1b[2J:smile:" in run_analyze(
        "samples.csv", "--no-report", "--model-name", "[/bold]\x1b[2J:smile:"
    )


@pytest.mark.parametrize(
    ("field_names", "extra_fields"),
    [
        (("q", "it's $text", "k"), {}),
        (("question", "first try", "gold"), {"judge": "It seems right to me."}),
    ],
)
def test_the_command_in_an_error_works(run_analyze, tmp_path, field_names, extra_fields):
    rows = [
        dict(
            zip(
                field_names,
                (f"What is {n} and one?", f"Add one.\nThe answer is {n + 1 + n % 2}.", n + 1),
                strict=True,
            )
        )
        for n in range(2, 8)
    ]
    (tmp_path / "my run.json").write_text(json.dumps([row | extra_fields for row in rows]))
    with pytest.raises(CotlenError) as error:
        run_analyze("my run.json", "--json", "--model-name", "a b")
    command = shlex.split(str(error.value).rpartition("Try: ")[2])
    assert command[:2] == ["cotlen", "analyze"]
    (model,) = json.loads(run_analyze(*command[2:]))["models"]
    assert (model["model"], model["questions"], model["accuracy"]) == ("a b", 6, 0.5)


def test_the_field_mapping_is_shown(run_analyze, tmp_path):
    (tmp_path / "a.csv").write_text("qid,response,gold,gen_tokens\n1,#### 4,4,9\n")
    expected = "Fields of a.csv: question=qid, response=response, gold=gold, tokens=gen_tokens (inferred)."
    assert expected in run_analyze("a.csv")
    assert expected in (tmp_path / "cotlen-report.html").read_text()
    (mapping,) = json.loads(run_analyze("a.csv", "--json", "--tokens", "gen_tokens"))["field_mappings"]
    assert (mapping["fields"]["tokens"], mapping["origins"]["tokens"]) == ("gen_tokens", "flag")


def test_gold_file_is_joined(run_analyze, tmp_path):
    (tmp_path / "a.csv").write_text("id,response\n1,#### 4\n2,#### 5\n")
    (tmp_path / "gold.csv").write_text("id,key\n2,6\n1,4\n")
    (model,) = json.loads(run_analyze("a.csv", "--json", "--gold-file", "gold.csv", "--gold", "key"))[
        "models"
    ]
    assert model["accuracy"] == 0.5


def test_analysis_imports_only_the_libraries_that_it_needs(run_analyze):
    code = (
        "import sys, cotlen.cli.analyze\n"
        "print({'numpy', 'polars'} & set(sys.modules))\n"
        "cotlen.analyze('samples.csv').save_html('page.html')\n"
        "print({'torch', 'IPython', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["set()", "set()"]
