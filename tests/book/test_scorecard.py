"""The scorecard's sentences, its HTML and its terminal layout."""

import re
from dataclasses import replace
from html import unescape
from itertools import combinations_with_replacement

import pytest

from cotlen import claims
from cotlen.book.scorecard import combine_verdicts, render_claims, render_headlines, render_overview
from cotlen.cli.claims import print_scorecard
from cotlen.stats.verdicts import WIDE_INTERVAL, Finding
from cotlen.stats.wording import format_sentence
from cotlen.theory import statements

REPRODUCED = Finding(
    "u-arithmetic",
    "reproduced",
    "peak accuracy minus that of the closer end",
    0.2,
    (0.1, 0.3),
    "GPT-2 2x64",
    "laptop",
)
REFUTED = replace(REPRODUCED, verdict="not reproduced", estimate=-0.2, interval=(-0.3, -0.1))
INVALID = replace(REPRODUCED, verdict="inconclusive", reason="the model is at chance", is_valid=False)
WIDE = replace(REPRODUCED, verdict="inconclusive", interval=(-0.1, 0.5), reason=WIDE_INTERVAL)
UNRUN = Finding("u-arithmetic", "not run", scale="Qwen", command="cotlen run llms")


def find_verdicts(html):
    return [name.replace("-", " ") for name in re.findall(r'class="verdict ([\w-]+)"', html)]


def extract_text(html):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<.*?>", " ", html)).split())


@pytest.mark.parametrize(
    ("template", "value", "interval", "expected"),
    [
        ("{:points:above:below} it", 0.233, (0.206, 0.26), "23 points [21, 26] above it"),
        ("{:points:above:below}", -0.16, (-0.21, -0.02), "16 points [2, 21] below"),
        (
            "{:points:above:below} it.",
            -0.16,
            (-0.21, 0.02),
            "16 points below it. The interval runs from 21 below to 2 above.",
        ),
        (
            "{:points:above:below}.",
            0.004,
            (-0.002, 0.009),
            "0.4 points above. The interval runs from 0.2 below to 0.9 above.",
        ),
        ("{:points}", 0.012, (-0.028, 0.052), "1.2 points [-2.8, 5.2]"),
        ("{:times}", 2.17, (0.96, 4.9), "2.17 times [0.96, 4.90]"),
        ("{:points}", 0.075, (-0.003, 0.153), "7.5 points [-0.3, 15.3]"),
        ("{:percent}", 0.553, (0, 1), "55% [0, 100]"),
        ("by {:doubling}", 1, (0, 2), "by 2.0 [1.0, 4.0]"),
        ("{:times}", 418.3, (284.0, 616.1), "418 times [284, 616]"),
        (
            "{:steps:longer:shorter}.",
            0.0,
            (-2.5, 1.0),
            "0.0 steps longer. The interval runs from 2.5 shorter to 1.0 longer.",
        ),
        ("{}", -0.0012, None, "-0.0012"),
    ],
)
def test_an_estimate_is_worded_in_its_unit(template, value, interval, expected):
    assert format_sentence(template, value, interval) == expected


def test_a_corrected_theorem_gives_the_printed_and_the_corrected_form():
    text = extract_text(render_claims(claims.build_scorecard_rows([statements.check_theorem_4_2()]), False))
    assert text.index("W₋₁(-(1 - T/(Ce)))") < text.index("corrected") < text.index("W₋₁(-(1 - T/C)/e)")
    assert "Misprint" in text and "no real value in 100%" in text


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ([REPRODUCED, REPRODUCED], ("reproduced", 2)),
        ([REPRODUCED, INVALID, UNRUN], ("reproduced", 1)),
        ([REPRODUCED, WIDE], ("inconclusive", 2)),
        ([REPRODUCED, REFUTED], ("inconclusive", 2)),
        ([INVALID], ("inconclusive", 1)),
        ([UNRUN], ("not run", 1)),
    ],
)
def test_a_summary_says_no_more_than_its_rows(findings, expected):
    verdict, deciding_rows = combine_verdicts(claims.build_scorecard_rows(findings))
    assert (verdict, len(deciding_rows)) == expected


@pytest.mark.parametrize(
    "findings", list(combinations_with_replacement([REPRODUCED, REFUTED, INVALID, WIDE, UNRUN], 2))
)
def test_the_front_page_never_contradicts_the_scorecard(findings):
    rows = claims.build_scorecard_rows(findings)
    (verdict,) = find_verdicts(render_headlines(rows))
    assert [verdict] == find_verdicts(render_overview(rows))
    assert find_verdicts(render_claims(rows, True)) == [finding.verdict for finding in findings]
    if verdict == "reproduced":
        assert REPRODUCED in findings and not {REFUTED, WIDE} & set(findings)
    if verdict == "not reproduced":
        assert REFUTED in findings and not {REPRODUCED, WIDE} & set(findings)


def test_a_headline_names_its_scale_and_the_tests_set_aside():
    text = extract_text(render_headlines(claims.build_scorecard_rows([INVALID, REPRODUCED, UNRUN])))
    for expected in ("20 points [10, 30] above", "2-layer, 64-wide", "at chance", "not run the paper's Qwen"):
        assert expected in text


def test_a_model_name_stays_text():
    assert "<i>" not in render_claims(claims.build_scorecard_rows([replace(REPRODUCED, scale="<i>")]), True)


def test_the_terminal_layout_keeps_words_whole_in_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    rows = claims.build_scorecard_rows([REPRODUCED, INVALID, *claims.list_unrun_findings()])
    print_scorecard(rows)
    output = capsys.readouterr().out
    assert max(map(len, output.splitlines())) <= 80
    for row in rows:
        for key in ("statement", "paper", "ours", "reason", "command"):
            assert (row[key] or "") in " ".join(output.split())
