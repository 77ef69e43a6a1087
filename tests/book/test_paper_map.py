"""The map of the paper lists every numbered part, and links each to its own label where the book has one."""

import re
from pathlib import Path

import pytest

from cotlen.book.paper_map import add_verdicts, find_label, list_parts
from cotlen.book.scorecard import render_part_verdicts
from cotlen.claims import CLAIMS, build_scorecard_rows
from cotlen.stats.verdicts import Finding

ROOT = Path(__file__).parents[2]
# From the paper's headings, captions and table of contents.
NUMBERS = {
    "Section": "1 2 3 3.1 3.2 4 5 5.1 5.2 6 7",
    "Figure": "1a 1b 1c 2a 2b 2c 3a 3b 3c 4 5a 5b 5c 5d 6 7",
    "Table": "1 2 3 4 5 6 7",
    "Definition": "B.1 B.2",
    "Equation": "1 2",
    "Proposition": "4.1",
    "Theorem": "4.2 I.3 I.6",
    "Corollary": "4.3 4.4 I.4 I.5",
    "Assumption": "I.1 I.2",
    "Lemma": "J.1 J.2",
    "Algorithm": "1",
    "Appendix": "A B B.1 B.2 C C.1 C.2 D D.1 D.2 D.3 D.4 E F F.1 F.2 F.3 G H H.1 H.2 I I.1 I.2 "
    "J J.1 J.2 J.3 J.4 J.5 J.6 J.7 K",
}
PARTS = [f"{kind} {number}" for kind, numbers in NUMBERS.items() for number in numbers.split()]


@pytest.fixture(scope="module")
def map_rows():
    text = (ROOT / "book" / "paper_map.md").read_text(encoding="utf-8")
    return re.findall(r"(?m)^\| (\w+ [A-Z\d][\w.]*) \| .+ \| (.+) \|$", text)


@pytest.fixture(scope="module")
def labels():
    pages = [*ROOT.glob("notebooks/*.py"), *ROOT.glob("book/*.md")]
    return [label for page in pages for label in re.findall(r"\((paper-[\w-]+)\)=", page.read_text("utf-8"))]


def test_every_part_has_one_row(map_rows):
    assert sorted(part for part, _ in map_rows) == sorted(PARTS)


def test_every_row_has_a_link_or_says_that_the_part_is_not_treated(map_rows, labels):
    for part, location in map_rows:
        assert re.match(r"\{(ref|doc)\}`|Not (run|treated)", location), part
        assert set(re.findall(r"<(paper-[\w-]+)>", location)) <= set(labels), part


def test_a_part_with_a_label_is_linked_to_it(map_rows, labels):
    assert len(labels) == len(set(labels))
    for part, location in map_rows:
        label = "paper-" + re.sub(r"[ .]", "-", part.lower())
        if label in labels:
            assert f"<{label}>" in location, f"link {part} as {{ref}}`text <{label}>` in book/paper_map.md"


def test_the_list_of_parts_covers_the_papers_text(shared_data):
    text = (shared_data.parent / "paper" / "paper.txt").read_text(encoding="utf-8")
    kinds = "|".join(NUMBERS.keys() - {"Equation"})
    cited_parts = set(re.findall(rf"\b(?:{kinds}) (?:[A-K]\b|\d)(?:\.\d)?", text))
    assert len(cited_parts) > 30
    assert cited_parts <= {part.rstrip("abcd") for part in PARTS}


def test_every_claim_comes_from_parts_of_the_map():
    assert {part for claim in CLAIMS for part in list_parts(claim.source)} <= set(PARTS)
    assert list_parts("Ours") == []


def test_a_verdict_joins_the_rows_of_its_claim_and_no_other():
    text = (ROOT / "book" / "paper_map.md").read_text(encoding="utf-8")
    verdicts = render_part_verdicts(build_scorecard_rows([Finding("best-beats-longest", "not reproduced")]))
    changed_rows = sorted(set(add_verdicts(text, verdicts).splitlines()) - set(text.splitlines()))
    assert [row.split(" | ")[0] for row in changed_rows] == ["| Figure 1c", "| Table 3", "| Table 5"]
    assert all("not reproduced" in row and "#claim-best-beats-longest" in row for row in changed_rows)


def test_a_claim_links_to_a_label_only_if_its_chapter_has_one():
    assert find_label("04_scaling", "Figure 3b") == "paper-figure-3b"
    assert find_label("18_reasoning_models", "Figure 3b") == ""
