"""The built book on a phone's screen, in a browser with the network off."""

import re
from itertools import combinations
from pathlib import Path

import pytest

from cotlen.claims import CLAIMS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]
CHAPTERS = sorted(path.stem for path in Path(__file__).parents[2].glob("notebooks/*.py"))
PHONE = {"width": 390, "height": 664}  # the visible part of a 390 by 844 screen
MIN_EQUATION_FONT_SIZE = 9  # px

# Returns the text of each element that extends past the screen, or past an ancestor that clips it.
FIND_CUT_OFF = """elements => elements.filter(element => {
  const box = element.getBoundingClientRect();
  for (let parent = element.parentElement; parent && box.width; parent = parent.parentElement) {
    const limits = parent.getBoundingClientRect();
    const clips = getComputedStyle(parent).overflowX != "visible";
    if (clips && (box.right > limits.right + 1 || box.left < limits.left - 1)) return true;
  }
  return box.right > innerWidth;
}).map(element => (element.closest("mjx-container") ?? element).textContent.slice(0, 80))"""
# Returns, for each figure, the label and the rendered style of each labelled line.
READ_SERIES = """images => images.map(image => {
  const svg = new DOMParser().parseFromString(atob(image.src.split(",")[1]), "image/svg+xml");
  return [...svg.querySelectorAll("g[id^='series:']")].map(group => {
    const [, panel, , label] = group.id.split(":");
    const line = group.querySelector(":scope > path");
    const use = group.querySelector("use");
    const marker = use && svg.getElementById(use.getAttribute("xlink:href").slice(1)).getAttribute("d");
    const { stroke, strokeDasharray } = (line ?? use)?.style ?? {};
    return { panel, label: decodeURIComponent(label), color: stroke, shape: [marker, strokeDasharray, !line] };
  }).filter(series => series.color);
})"""


def open_on_phone(page, path):
    page.set_viewport_size(PHONE)
    page.goto(path.as_uri())
    page.wait_for_selector("html[data-fitted]")


def test_the_first_screen_says_what_held_what_did_not_and_what_llms_do(site, page):
    open_on_phone(page, site / "book" / "index.html")
    headlines = page.locator(".front .headlines")
    box = headlines.bounding_box()
    assert box["y"] + box["height"] <= PHONE["height"]
    for expected in ("What held", "What did not", "Real LLMs"):
        assert expected in headlines.inner_text()
    assert page.locator(".front figure").count() == 1


def test_the_map_links_to_cards_that_have_its_verdicts(site, page):
    open_on_phone(page, site / "book" / "paper_map.html")
    map_html = page.locator("article.bd-article").inner_html()
    lines = re.findall(r"<br>((?:(?!<br>).)+?): <a [^>]*#(claim-[\w.-]+)", map_html)
    assert len({anchor for _, anchor in lines}) == len(CLAIMS)
    open_on_phone(page, site / "notebooks" / "31_scorecard.html")
    for text, anchor in lines:
        badges = page.locator(f"[id='{anchor}'] .verdict").all_inner_texts()
        assert {badge[2:] for badge in badges} == set(re.findall("&nbsp;(.*?)</b>", text)), anchor


def test_the_scorecard_fits_and_its_verdicts_differ_without_color(site, page):
    open_on_phone(page, site / "notebooks" / "31_scorecard.html")
    assert page.locator(".scorecard .claim").count() == len(CLAIMS)
    assert page.locator(".scorecard :is(div, p, span, a)").evaluate_all(FIND_CUT_OFF) == []
    labels = set(page.locator(".verdict").all_inner_texts())
    assert len({label[0] for label in labels}) == len(labels) >= 3


def test_a_figure_is_enlarged_and_closed_from_the_keyboard(site, page):
    open_on_phone(page, site / "notebooks" / "01_introduction.html")
    page.locator("figure.cotlen button").first.press("Enter")
    assert page.locator("dialog.enlarged img").bounding_box()["width"] > 2 * PHONE["width"]
    page.keyboard.press("Escape")
    page.locator("dialog.enlarged").wait_for(state="detached")


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_chapter_fits_and_labels_its_solutions(site, page, chapter):
    open_on_phone(page, site / "notebooks" / f"{chapter}.html")
    article = page.locator("article.bd-article")
    toggles = [text.strip() for text in article.locator(".cell summary .collapsed").all_text_contents()]
    assert toggles == ["Solution"] * article.locator(".exercise").count()
    assert "code cell" not in " ".join(article.locator("summary").all_text_contents())

    article.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
    page.evaluate("new Promise(resolve => setTimeout(resolve, 100))")  # toggle events are queued tasks
    assert article.locator("mjx-math, .proof, .proof p, table.table").evaluate_all(FIND_CUT_OFF) == []
    too_small = article.locator("mjx-container[display] mjx-math").evaluate_all(
        "(all, size) => all.filter(math => parseFloat(getComputedStyle(math).fontSize) < size)"
        ".map(math => math.parentElement.textContent)",
        MIN_EQUATION_FONT_SIZE,
    )
    assert too_small == [], "split these equations over several lines"

    for series in article.locator("figure.cotlen img").evaluate_all(READ_SERIES):
        for first, second in combinations(series, 2):
            if first["label"] == second["label"]:
                assert first["color"] == second["color"], first["label"]
            elif first["panel"] == second["panel"]:
                assert first["shape"] != second["shape"], (first["label"], second["label"])


def test_the_series_of_a_figure_are_readable_by_the_style_check(site, page):
    open_on_phone(page, site / "notebooks" / "18_reasoning_models.html")
    series = page.locator("figure.cotlen img").evaluate_all(READ_SERIES)[0]
    assert (len(series), len({line["color"] for line in series})) == (8, 4)


def test_equations_shrink_when_the_screen_becomes_too_narrow_for_them(site, page):
    open_on_phone(page, site / "notebooks" / "27_random_errors.html")
    page.set_viewport_size({"width": 240, "height": 664})
    page.wait_for_selector("mjx-math[style*='font-size']")
    equations = page.locator("mjx-container[display] mjx-math")
    assert equations.evaluate_all(FIND_CUT_OFF) == []
    equations.evaluate_all("all => all.forEach(math => math.style.fontSize = '')")
    assert equations.evaluate_all(FIND_CUT_OFF) != []
