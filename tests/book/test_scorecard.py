"""The scorecard's sentences, its HTML and its terminal layout."""

import re
from dataclasses import replace
from html import unescape
from itertools import combinations_with_replacement

import pytest

from cotlen import claims
from cotlen.book.evidence import combine_verdicts, list_llm_evidence, summarize_llms
from cotlen.book.scorecard import render_claims, render_headlines, render_overview, render_part_verdicts
from cotlen.cli.claims import print_scorecard
from cotlen.stats.estimates import Estimate
from cotlen.stats.verdicts import WIDE_INTERVAL, Criterion, Evidence, Finding, evaluate_claim
from cotlen.stats.wording import format_quantity, format_sentence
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
UNRUN = Finding("u-arithmetic", "not run", scale="GPT-2 6x384", command="cotlen run scaling")
LLM_SHAPE = Finding(
    "u-llms", "inconclusive", "by length requested", scale="Smol", profile="laptop", is_valid=False
)
NO_FALL = replace(LLM_SHAPE, id="best-beats-longest", estimate=0.01, interval=(-0.03, 0.05))
FALL = replace(NO_FALL, estimate=0.07, interval=(0.03, 0.11))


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


@pytest.mark.parametrize(
    ("quantity", "unit", "decimals", "expected"),
    [
        (0.11, "points", None, "11 points"),
        (0.0026, "points", None, "0.26 points"),
        (0.01, "points", 0, "1 point"),
        (-0.0001, "points", 1, "0.0 points"),
        (Estimate(0.95, 0.86, 1.04), "percent", None, "95% [86, 100]"),
        (Estimate(0.06, -0.04, 0.16), "percent", 0, "6% [0, 16]"),
        (Estimate(0.67, 0.14, 1.2), "points", None, "67 points [14, 100]"),
        (Estimate(1.0, 1.0, 1.0), "percent", None, "100% (no interval)"),
        (Estimate(1029.4, 768.6, 1378.6), "times", None, "1,029 times [769, 1,379]"),
        ({"estimate": 8, "interval": [5, 15]}, "lines", None, "8 lines [5, 15]"),
        ({"estimate": None, "interval": None}, "lines", None, "not estimable"),
        (float("nan"), "times", None, "not estimable"),
        (None, "points", None, "not estimable"),
    ],
)
def test_a_quantity_has_its_unit_and_an_interval_within_its_range(quantity, unit, decimals, expected):
    assert format_quantity(quantity, unit, decimals) == expected


@pytest.mark.parametrize(("null", "expected"), [(0, "(75% as large)"), (1, "(50% as large)"), (3, "too")])
def test_a_control_is_given_relative_to_the_effect(null, expected):
    control = ("the control", Estimate(1.5, 1.4, 1.6) if null < 3 else Estimate(4, 3.5, 4.5))
    evidence = Evidence("LLM", "laptop", ())
    finding = evaluate_claim("a", "", Estimate(2, 0, 5), Criterion(null + 0.1, null), evidence, (), control)
    assert finding.reason.endswith(expected)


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
    (verdict,) = find_verdicts(render_overview(rows))
    assert find_verdicts(render_claims(rows, True)) == [verdict]
    assert f"&nbsp;{verdict}</b> on our GPT-2s" in render_part_verdicts(rows)["Figure 1a"]
    front_text = extract_text(render_headlines(rows + claims.build_scorecard_rows([LLM_SHAPE])))
    assert ("What held" in front_text) == ("Yes." in front_text) == (verdict == "reproduced")
    assert ("What did not" in front_text) == ("No." in front_text) == (verdict == "not reproduced")
    if verdict == "reproduced":
        assert REPRODUCED in findings and not {REFUTED, WIDE} & set(findings)
    if verdict == "not reproduced":
        assert REFUTED in findings and not {REPRODUCED, WIDE} & set(findings)


def test_a_card_folds_the_tests_that_its_verdict_does_not_rest_on():
    html = render_claims(claims.build_scorecard_rows([INVALID, REPRODUCED, UNRUN]), True)
    shown, folded = map(extract_text, html.split("<details>"))
    assert "20 points [10, 30] above" in shown and "2-layer, 64-wide" in shown and "at chance" not in shown
    assert "2 more tests" in folded and "at chance" in folded and "not run the paper's GPT-2 6x384" in folded


def test_a_claim_has_one_verdict_for_each_kind_of_model():
    findings = [REFUTED, REFUTED, replace(REPRODUCED, scale="Llama"), replace(INVALID, scale="Qwen")]
    rows = claims.build_scorecard_rows([*findings, replace(WIDE, scale="Qwen3")])
    rows[-1]["chapter"] = "18_reasoning_models"
    expected = ["not reproduced", "reproduced", "inconclusive"]
    assert find_verdicts(render_claims(rows, True)) == find_verdicts(render_overview(rows)) == expected
    assert re.findall("</b> on ([^,:]+)", render_part_verdicts(rows)["Figure 1a"]) == [
        "our GPT-2s",
        "chat LLMs",
        "reasoning models",
    ]


@pytest.mark.parametrize(("assigned", "expected"), [(NO_FALL, "none of 2"), (FALL, "1 of 2")])
def test_the_answer_on_llms_separates_assigned_lengths_from_observed_ones(assigned, expected):
    budget = replace(NO_FALL, id="u-llms", measure="at the best budget", scale="Qwen3")
    observed = replace(FALL, measure="by observed length", scale="GPT-4")
    rows = claims.build_scorecard_rows([LLM_SHAPE, assigned, budget, observed])
    assert re.findall(r"\w+ of \d", summarize_llms(rows)) == [expected, "1 of 1"]
    assert summarize_llms(rows).endswith("is inconclusive.")
    assert re.findall(r"(?m)^- \*\*(\w+).*?\*\* \*(.*?):", list_llm_evidence(rows)) == [
        ("Steps", "Smol"),
        ("Thinking", "Qwen3"),
        ("Lengths", "GPT-4"),
    ]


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
