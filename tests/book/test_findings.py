"""The scorecard of the recorded tables, and the README's findings, which must agree with it.

A finding cites its claims in a comment, as `<!-- ID: VERDICT; ID: VERDICT -->`.
"""

import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cotlen.book.evidence import combine_verdicts
from cotlen.claims import CLAIMS, describe_scale
from cotlen.cli import app

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
FINDINGS = re.findall(r"(?ms)^- .*?(?=^- |\Z)", README.partition("## Findings")[2].partition("\n## ")[0])
CITATION = re.compile(r"<!-- (.*?) -->")
# A number that is not part of a name, with its percent sign and its interval.
FIGURE = re.compile(r"(?<![\w.-])(-?\d+(?:[.,]\d+)*%?)(?: points| times)?( \[.*?\])?")


def list_disagreements(finding, rows):
    """Return the verdicts and figures of `finding` that the rows of its cited claims do not have."""
    disagreements = []
    figures = set()
    for citation in CITATION.search(finding)[1].split("; "):
        claim_id, verdict = citation.split(": ")
        claim_rows = [row for row in rows if row["id"] == claim_id]
        if combine_verdicts(claim_rows)[0] != verdict:
            disagreements.append(citation)
        for row in claim_rows:
            text = " ".join([row["ours"], row["observed"], re.sub(r"-(?=\d+M)", " ", describe_scale(row))])
            figures.update(FIGURE.findall(text))
    stated = FIGURE.findall(" ".join(CITATION.sub("", finding).split()))
    return disagreements + ["".join(figure) for figure in stated if figure not in figures]


def test_the_scorecard_has_every_claim_and_the_readme_agrees_with_it():
    """Both checks share one test, because the scorecard is expensive to compute."""
    rows = json.loads(CliRunner().invoke(app, "claims --json").stdout)
    assert {row["id"] for row in rows} == {claim.id for claim in CLAIMS}
    for row in rows:
        assert {"id", "source", "verdict", "estimate", "interval", "profile", "seeds"} <= row.keys()
        assert (row["verdict"] == "not run") == bool(row["command"])
        if row["scale"].startswith("GPT-2") and row["profile"] == "laptop":
            assert len(row["seeds"]) >= 3
            assert row["interval"][0] <= row["estimate"] <= row["interval"][1]

    cited_findings = list(filter(CITATION.search, FINDINGS))
    assert all(f"{claim.id}: " in "".join(cited_findings) for claim in CLAIMS if claim.is_headline)
    for finding in cited_findings:
        assert list_disagreements(finding, rows) == [], finding


@pytest.mark.parametrize(
    ("finding", "expected"),
    [
        ("It loses 8% [6, 9] on 12 seeds of GPT-2. <!-- a: reproduced -->", []),
        ("It loses 7% [6, 9] on 13 seeds. <!-- a: reproduced -->", ["7% [6, 9]", "13"]),
        ("It loses 8% [6, 10]. <!-- a: reproduced -->", ["8% [6, 10]"]),
        ("It loses 8%. <!-- a: inconclusive -->", ["a: inconclusive", "8%"]),
    ],
)
def test_a_changed_verdict_figure_or_interval_is_a_disagreement(finding, expected):
    row = {"id": "a", "verdict": "reproduced", "is_valid": True, "profile": "laptop"}
    row |= {"ours": "A loss of 8% [6, 9].", "observed": "", "scale": "12 seeds"}
    assert list_disagreements(finding, [row]) == expected
