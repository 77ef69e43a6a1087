"""Scorecard rows as HTML that carries its own styles, so that it also renders in Jupyter."""

import re
from collections import defaultdict
from collections.abc import Sequence
from html import escape

from cotlen.book.evidence import (
    LLM_CHAPTER,
    LLM_CLAIM_ID,
    combine_verdicts,
    decide_kind_verdicts,
    group_by_model_kind,
    summarize_llms,
)
from cotlen.book.paper_map import find_label, list_parts
from cotlen.claims import CLAIMS, Row, describe_reason, describe_scale, group_by_claim
from cotlen.stats.wording import join_words

# The symbol, the word and the border each distinguish the verdicts without color.
_SYMBOLS = {"reproduced": "✓", "not reproduced": "✗", "inconclusive": "?", "corrected": "✎", "not run": "○"}
# The front page's heading for each verdict, and its answer to a claim's question.
_HEADLINE_TEXTS = {
    "reproduced": ("What held", "Yes"),
    "not reproduced": ("What did not hold", "No"),
    "inconclusive": ("Still open", "We cannot tell"),
    "not run": ("Not run", "We cannot tell"),
}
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
.scorecard summary { cursor: pointer; margin-bottom: 0.35rem; }
.scorecard details { margin: 0 !important; }
.scorecard .kind + .kind { padding-top: 0.35rem; border-top: 1px dotted #8888; }
.scorecard .summary { display: grid; grid-template-columns: 1fr auto; gap: 0 0.6rem; align-items: baseline;
  padding-top: 0.35rem; border-top: 1px solid #8884; }
.scorecard .summary > :last-child { text-align: right; }
@container (max-width: 519px) { .scorecard .summary { grid-template-columns: 1fr; } }
.verdict { display: inline-block; padding: 0 0.45em; border: 2px solid; border-radius: 4px; white-space: nowrap;
  font-size: 0.8rem; font-weight: 600; }
.verdict.reproduced { color: white; background: #17692f; border-color: #17692f; border-radius: 1em; }
.verdict.not-reproduced { color: white; background: #a51d1d; border-color: #a51d1d; border-radius: 0; }
.verdict.inconclusive { color: #5c4200; background: #fff4cf; border-style: dashed; }
.verdict.corrected { color: #12427a; background: #e3efff; }
.verdict.not-run { color: #555; background: white; border-style: dotted; }
</style>""",
)


def _render_verdict(verdict: str) -> str:
    symbol = f'<span aria-hidden="true">{_SYMBOLS[verdict]}</span>'
    return f'<span class="verdict {verdict.replace(" ", "-")}">{symbol} {verdict}</span>'


def _render_text(text: str) -> str:
    """Escape `text`, and prevent line breaks inside its intervals."""
    return re.sub(r"(\[-?[\d.,]+,) ", r"\1&nbsp;", escape(text))


def _render_link(text: str, chapter: str, anchor: str = "") -> str:
    """Link to `chapter` by a path that is valid from both `book/` and `notebooks/`."""
    return f'<a href="../notebooks/{chapter}.html{anchor and f"#{anchor}"}">{escape(text)}</a>'


def _render_chapter_link(text: str, row: Row) -> str:
    """Link to the section of the chapter of `row` that treats its claim."""
    return _render_link(text, row["chapter"], find_label(row["chapter"], row["source"]))


def _render_card_link(row: Row) -> str:
    return _render_link(row["short"] or row["statement"], "31_scorecard", _get_anchor(row))


def _get_anchor(row: Row) -> str:
    return f"claim-{row['id']}"


def _wrap_blocks(blocks: Sequence[str]) -> str:
    return f'{_STYLE}<div class="scorecard">{"".join(blocks)}</div>'


def _render_test(row: Row, chapter: str) -> str:
    """Return the result of `row` and its setting, with a link to its chapter unless that is `chapter`."""
    if row["command"]:
        result = f"We have not run the paper's {row['scale']}."
        detail = _render_text(describe_reason(row))
    else:
        result = row["ours"]
        detail = _render_text(f"On: {describe_scale(row)}. {describe_reason(row)}")
    if row["chapter"] != chapter:
        detail += " " + _render_chapter_link("This test has its own chapter.", row)
    return f'<div class="test"><p>{_render_text(result)}</p><p class="detail">{detail}</p></div>'


def _render_kind(kind: str, rows: Sequence[Row], chapter: str) -> str:
    """Return the verdict on one claim's `rows` for one `kind` of model, its tests, and the other rows folded."""
    verdict, deciding_rows = combine_verdicts(rows)
    heading = _render_verdict(verdict) + (f" <b>on {kind}</b>" if kind else "")
    if len({row["verdict"] for row in deciding_rows}) > 1:
        heading += (
            f", where the tests disagree: in order, {join_words([row['verdict'] for row in deciding_rows])}"
        )
    tests = "".join(_render_test(row, chapter) for row in deciding_rows)
    if others := [_render_test(row, chapter) for row in rows if row not in deciding_rows]:
        label = f"{len(others)} more {'test' if len(others) == 1 else 'tests'}, inconclusive or not run"
        tests += f'<details><summary class="detail">{label}</summary>{"".join(others)}</details>'
    return f'<div class="kind"><p>{heading}</p>{tests}</div>'


def render_claims(rows: Sequence[Row], linked: bool) -> str:
    """Return a card for each claim in `rows`, with the paper's result beside ours. `linked` links its chapter."""
    cards = []
    for claim_rows in group_by_claim(rows):
        first = claim_rows[0]
        title = _render_chapter_link(first["statement"], first) if linked else escape(first["statement"])
        attributes = f' id="{_get_anchor(first)}"' if linked else ""
        observations = dict.fromkeys(row["observed"] for row in claim_rows if row["observed"])
        kinds = (_render_kind(*item, first["chapter"]) for item in group_by_model_kind(claim_rows).items())
        ours = "".join([*(f"<p>{_render_text(text)}</p>" for text in observations), *kinds])
        cards.append(
            f'<div class="claim"{attributes}><p><b>{title}</b> ({escape(first["source"])})</p><div class="sides">'
            f'<div><p class="side-name">The paper</p><p>{escape(first["paper"])}</p></div>'
            f'<div><p class="side-name">Ours</p>{ours}</div></div></div>'
        )
    return _wrap_blocks(cards)


def render_overview(rows: Sequence[Row]) -> str:
    """Return a line for each claim in `rows`, with a link to its card and its verdict for each kind of model."""
    lines = []
    for claim_rows in group_by_claim(rows):
        verdicts = "<br>".join(
            f'<span class="detail">{kind}</span> {_render_verdict(verdict)}'
            for kind, verdict in decide_kind_verdicts(claim_rows).items()
        )
        lines.append(f'<div class="summary"><p>{_render_card_link(claim_rows[0])}</p><p>{verdicts}</p></div>')
    return _wrap_blocks(lines)


def _group_kinds_by_verdict(rows: Sequence[Row]) -> dict[str, str]:
    """Return each verdict on one claim's `rows`, with its kinds of model as in " on chat LLMs and our GPT-2s"."""
    kinds = defaultdict(list)
    for kind, verdict in decide_kind_verdicts(rows).items():
        kinds[verdict].append(kind)
    return {verdict: f" on {join_words(names)}" if any(names) else "" for verdict, names in kinds.items()}


def render_part_verdicts(rows: Sequence[Row]) -> dict[str, str]:
    """Return, for each part of the paper, a line for each of its claims in `rows`, with its card and verdicts."""
    lines: dict[str, str] = defaultdict(str)
    for claim_rows in group_by_claim(rows):
        verdicts = ", ".join(
            f"<b>{_SYMBOLS[verdict]}&nbsp;{verdict}</b>{kinds}"
            for verdict, kinds in _group_kinds_by_verdict(claim_rows).items()
        )
        for part in list_parts(claim_rows[0]["source"]):
            lines[part] += f"<br>{verdicts}: {_render_card_link(claim_rows[0])}"
    return dict(lines)


def render_headlines(rows: Sequence[Row]) -> str:
    """Return the front page's findings: the headline claims in `rows` by verdict, then the answer on LLMs."""
    headline_ids = {claim.id for claim in CLAIMS if claim.is_headline} - {LLM_CLAIM_ID}
    answers = defaultdict(list)
    for claim_rows in group_by_claim([row for row in rows if row["id"] in headline_ids]):
        for verdict, kinds in _group_kinds_by_verdict(claim_rows).items():
            answers[verdict, kinds].append(
                f"{_render_card_link(claim_rows[0])} {_HEADLINE_TEXTS[verdict][1]}."
            )
    paragraphs = [
        f"<b>{heading}{kinds}</b><br>{'<br>'.join(texts)}"
        for heading_verdict, (heading, _) in _HEADLINE_TEXTS.items()
        for (verdict, kinds), texts in answers.items()
        if verdict == heading_verdict
    ]
    paragraphs.append(f"<b>{_render_link('Real LLMs', LLM_CHAPTER)}</b><br>{escape(summarize_llms(rows))}")
    return f'<div class="headlines">{"".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)}</div>'
