"""How a study's findings are joined to its claims, and the manual's example of a new study."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from cotlen import claims, results
from cotlen.errors import CotlenError
from cotlen.stats.verdicts import Finding
from cotlen.stats.wording import format_sentence
from cotlen.studies import SETUPS, reasoning, rl, scaling
from cotlen.studies.registry import STUDIES_BY_NAME

ROOT = Path(__file__).parents[2]


def test_every_wording_shows_the_estimate():
    study_claims = [claim for study in STUDIES_BY_NAME.values() for claim in study.claims]
    for claim in {*claims.CLAIMS, *study_claims}:
        first, second = (format_sentence(claim.wording, value, (0.25, 2)) for value in (0.5, 1))
        assert first != second, claim.id


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (rl.SHORTENS, "From a long start"),
        (rl.LENGTHENS, "From a short start"),
        (reasoning.INVERTED_U, "Accuracy at the best limit on thinking"),
        (replace(reasoning.INVERTED_U, measure="another measure"), "Accuracy at the best middle length"),
    ],
)
def test_the_measure_selects_among_the_wordings_of_a_claim(claim, expected):
    (row,) = claims.build_scorecard_rows([Finding(claim.id, "reproduced", claim.measure, 0.2, (0.1, 0.3))])
    assert row["ours"].startswith(expected)


def test_a_finding_without_a_claim_is_refused():
    with pytest.raises(CotlenError, match="add dropout-helps to"):
        claims.build_scorecard_rows([Finding("dropout-helps", "reproduced")])


def test_a_row_has_the_chapter_and_the_observer_of_its_own_study():
    (row,) = claims.build_study_rows(results.read_recorded("budget", "laptop"))
    assert (row["id"], row["chapter"]) == (scaling.INVERTED_U.id, "09_checks")
    assert row["observed"].startswith("One law in difficulty")


def test_best_lengths_are_observed_in_steps():
    result = results.read_recorded("scaling", "laptop")
    samples = result.select_samples(SETUPS["laptop"].base.size, (15, 18)).filter(pl.col("seed") <= 102)
    doublings = (3 * pl.col("requested_length") / pl.col("difficulty")).log(2)  # 0 at a step size of 3
    result = replace(result, samples=samples.with_columns(correct=0.9 - 0.1 * doublings**2))
    assert (
        scaling.describe_best_lengths(result) == "Best lengths of 5.0 and 6.0 steps, for 15 and 18 additions."
    )
    assert scaling.describe_best_steps(result) == "Best step sizes of 3.0 and 3.0, for 15 and 18 additions."
    assert "90% at the best length in between, and 65% with 18 steps" in scaling.describe_peak(result)


@pytest.mark.slow
def test_the_study_in_the_manual_runs_as_one_new_module(tmp_path):
    section = (ROOT / "book/manual/architecture.md").read_text().partition("## Adding a study")[2]
    module_path = re.search(r"`(cotlen/studies/\w+\.py)`", section)[1]
    command = re.search(r"`(cotlen run .*? smoke)`", section)[1]
    shutil.copytree(ROOT / "cotlen", tmp_path / "cotlen")
    (tmp_path / module_path).write_text(re.search(r"(?s)```py\n(.*?)```", section)[1])
    arguments = [sys.executable, "-m", *command.split()]
    output = subprocess.check_output(arguments, cwd=tmp_path, env=os.environ | {"COLUMNS": "110"}, text=True)
    assert "Dropout raises accuracy" in output and "INCONCLUSIVE" in output
    assert re.search(r"With dropout, accuracy is [\d.]+ points", output)
