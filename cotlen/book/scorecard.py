"""Scorecard rows as HTML that carries its own styles, so that it also renders in Jupyter."""

import re
from collections import defaultdict
from collections.abc import Sequence
from html import escape

from cotlen.book.paper_map import find_label, list_parts
from cotlen.claims import CLAIMS, Row, describe_reason, describe_scale, group_by_claim
from cotlen.stats.wording import join_words

# The symbol, the word and the border each distinguish the verdicts without color.
_SYMBOLS = {"reproduced": "✓", "not reproduced": "✗", "inconclusive": "?", "corrected": "✎", "not run": "○"}
_STYLE = re.sub(
    r"\s+",
    " ",
    """<style>
.scorecard { color: var(--pst-color-text-base, inherit); line-height: 1.45; overflow-wrap: anywhere;
  font-family: var(--pst-font-family-base, inherit); container-type: inline-size; }
.scorecard p { margin: 0 0 0.35rem !important; }
.scorecard .detail { font-size: 0.85em; color: var(--pst-color-text-muted, inherit); }
.scorecard .claim { margin-bottom: 0.9rem; padding: 0.6rem 0.8rem; border: 1px solid #8886; border-radius: 6px; }
.scorecard .sides { display: grid; gap: 0.3rem 1.2rem; font-size: 0.92em; }
@container (min-width: 520px) { .scorecard .sides { grid-template-columns: 1fr 2fr; } }
.scorecard .side-name { font-size: 0.75rem; letter-spacing: 0.06em; text-transform: uppercase; font-weight: 600; }
.scorecard .test + .test { padding-top: 0.35rem; border-top: 1px dotted #8888; }
.scorecard .summary { display: grid; grid-template-columns: 1fr auto; gap: 0 0.6rem; align-items: baseline;
  padding-top: 0.35rem; border-top: 1px solid #8884; }
.verdict { display: inline-block; padding: 0 0.45em; border: 2px solid; border-radius: 4px; white-space: nowrap;
  font-size: 0.8rem; font-weight: 600; }
.verdict.reproduced { color: white; background: #17692f; border-color: #17692f; border-radius: 1em; }
.verdict.not-reproduced { color: white; background: #a51d1d; border-color: #a51d1d; border-radius: 0; }
.verdict.inconclusive { color: #5c4200; background: #fff4cf; border-style: dashed; }
.verdict.corrected { color: #12427a; background: #e3efff; }
.verdict.not-run { color: #555; background: white; border-style: dotted; }
</style>""",
)


def combine_verdicts(rows: Sequence[Row]) -> tuple[str, list[Row]]:
    """Return the verdict on one claim's `rows`, and the rows that decide it.

    A row that was not run, or whose experiment could not have shown the effect, does not outvote the others.
    """
    run_rows = [row for row in rows if row["verdict"] != "not run"]
    valid_rows = [row for row in run_rows if row["is_valid"]]
    verdicts = {row["verdict"] for row in valid_rows}
    if not run_rows:
        return "not run", list(rows)
    return verdicts.pop() if len(verdicts) == 1 else "inconclusive", valid_rows or run_rows


def _render_verdict(verdict: str) -> str:
    symbol = f'<span aria-hidden="true">{_SYMBOLS[verdict]}</span>'
    return f'<span class="verdict {verdict.replace(" ", "-")}">{symbol} {verdict}</span>'


def _render_text(text: str) -> str:
    """Escape `text`, and prevent line breaks inside its intervals."""
    return re.sub(r"(\[-?[\d.]+,) ", r"\1&nbsp;", escape(text))


def _render_link(text: str, chapter: str, anchor: str = "") -> str:
    """Link to `chapter` by a path that is valid from both `book/` and `notebooks/`."""
    return f'<a href="../notebooks/{chapter}.html{anchor and f"#{anchor}"}">{escape(text)}</a>'


def _render_chapter_link(text: str, row: Row) -> str:
    """Link to the section of the chapter of `row` that treats its claim."""
    return _render_link(text, row["chapter"], find_label(row["chapter"], row["source"]))


def _render_card_link(row: Row) -> str:
    return _render_link(row["short"] or row["statement"], "30_scorecard", _get_anchor(row))


def _get_anchor(row: Row) -> str:
    return f"claim-{row['id']}"


def _wrap_blocks(blocks: Sequence[str]) -> str:
    return f'{_STYLE}<div class="scorecard">{"".join(blocks)}</div>'


def _render_test(row: Row, has_link: bool) -> str:
    detail = _render_text(f"On: {describe_scale(row)}. {describe_reason(row)}")
    if has_link:
        detail += " " + _render_chapter_link("This test has its own chapter.", row)
    result = f"{_render_verdict(row['verdict'])} {_render_text(row['ours'])}"
    return f'<div class="test"><p>{result}</p><p class="detail">{detail}</p></div>'


def render_claims(rows: Sequence[Row], linked: bool) -> str:
    """Return a card for each claim in `rows`, with the paper's result beside ours. `linked` links its chapter."""
    cards = []
    for claim_rows in group_by_claim(rows):
        first = claim_rows[0]
        title = _render_chapter_link(first["statement"], first) if linked else escape(first["statement"])
        attributes = f' id="{_get_anchor(first)}"' if linked else ""
        observations = dict.fromkeys(row["observed"] for row in claim_rows if row["observed"])
        tests = (_render_test(row, linked and row["chapter"] != first["chapter"]) for row in claim_rows)
        ours = "".join([*(f"<p>{escape(text)}</p>" for text in observations), *tests])
        cards.append(
            f'<div class="claim"{attributes}><p><b>{title}</b> ({escape(first["source"])})</p><div class="sides">'
            f'<div><p class="side-name">The paper</p><p>{escape(first["paper"])}</p></div>'
            f'<div><p class="side-name">Ours</p>{ours}</div></div></div>'
        )
    return _wrap_blocks(cards)


def _describe_other_tests(rows: Sequence[Row], deciding_rows: Sequence[Row]) -> str:
    """Return sentences on those of one claim's `rows` that did not count towards its verdict."""
    others = [row for row in rows if row not in deciding_rows]
    invalid_rows = [row for row in others if not row["command"]]
    sentences = []
    if len(invalid_rows) == 1:
        row = invalid_rows[0]
        sentences.append(f"One more test, on {describe_scale(row)}, is inconclusive: {row['reason']}.")
    elif invalid_rows:
        scales = join_words(list(dict.fromkeys(map(describe_scale, invalid_rows))))
        sentences.append(f"{len(invalid_rows)} more tests are inconclusive, on {scales}.")
    sentences += [f"We have not run the paper's {row['scale']}." for row in others if row["command"]]
    return " ".join(sentences)


def _render_test_count(verdict: str, deciding_rows: Sequence[Row], rows: Sequence[Row]) -> str:
    """Return a note on how many of a claim's `rows` support its `verdict`, unless all do."""
    if len(deciding_rows) == len(rows) or verdict == "inconclusive":
        return ""
    return f' <span class="detail">(in {len(deciding_rows)} of {len(rows)} tests)</span>'


def render_overview(rows: Sequence[Row]) -> str:
    """Return a line for each claim in `rows`, with its combined verdict and a link to its card."""
    lines = []
    for claim_rows in group_by_claim(rows):
        verdict, deciding_rows = combine_verdicts(claim_rows)
        link = _render_card_link(claim_rows[0]) + _render_test_count(verdict, deciding_rows, claim_rows)
        lines.append(f'<div class="summary"><p>{link}</p><p>{_render_verdict(verdict)}</p></div>')
    return _wrap_blocks(lines)


def render_part_verdicts(rows: Sequence[Row]) -> dict[str, str]:
    """Return, for each part of the paper, a line for each of its claims in `rows`, with its verdict and card."""
    lines: dict[str, str] = defaultdict(str)
    for claim_rows in group_by_claim(rows):
        verdict, _ = combine_verdicts(claim_rows)
        for part in list_parts(claim_rows[0]["source"]):
            lines[part] += f"<br><b>{_SYMBOLS[verdict]} {verdict}:</b> {_render_card_link(claim_rows[0])}"
    return dict(lines)


def select_headlines(rows: Sequence[Row]) -> list[Row]:
    """Return those of `rows` whose claims the front page shows."""
    headline_ids = {claim.id for claim in CLAIMS if claim.is_headline}
    return [row for row in rows if row["id"] in headline_ids]


def render_headlines(rows: Sequence[Row]) -> str:
    """Return the front page's findings: each headline claim in `rows`, with its verdict, result and caveats."""
    cards = []
    for claim_rows in group_by_claim(select_headlines(rows)):
        verdict, deciding_rows = combine_verdicts(claim_rows)
        row = next((row for row in deciding_rows if row["verdict"] == verdict), deciding_rows[0])
        caveats = [f"Measured on {describe_scale(row)}."]
        if len(deciding_rows) > 1:
            verdicts = [other["verdict"] for other in deciding_rows]
            counts = [f"{verdicts.count(name)} {name}" for name in dict.fromkeys(verdicts)]
            caveats.append(
                f"This is one of {len(deciding_rows)} tests, with the verdicts: {', '.join(counts)}."
            )
        caveats += [describe_reason(row), _describe_other_tests(claim_rows, deciding_rows)]
        question = _render_chapter_link(row["short"], row)
        cards.append(
            f'<div class="claim"><p><b>{question}</b></p>'
            f"<p>{_render_verdict(verdict)} {_render_text(row['observed'] or row['ours'])}</p>"
            f'<p class="detail">{_render_text(" ".join(filter(None, caveats)))}</p></div>'
        )
    return _wrap_blocks(cards)
