import pytest

from cotlen.theory import accuracy, best_integer_length, optimal_length

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]

DERIVATIONS = ["23_optimal_length", "24_scaling_laws", "25_bandit", "26_general_errors", "27_random_errors"]


def open_chapter(page, site, chapter):
    """Open a chapter, wait for its mathematics, and return the list that collects its script errors."""
    errors = []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.goto((site / "notebooks" / f"{chapter}.html").as_uri())
    page.wait_for_function("window.MathJax?.startup?.promise")
    page.evaluate("MathJax.startup.promise.then(() => null)")
    return errors


@pytest.mark.parametrize("chapter", [*DERIVATIONS, "28_explorer", "29_errata"])
def test_all_the_mathematics_is_rendered(page, site, chapter):
    open_chapter(page, site, chapter)
    article = page.locator("article.bd-article")
    assert article.locator(".math mjx-container").count() == article.locator(".math").count() > 5
    assert article.locator("mjx-merror").count() == 0
    article.locator(".cell_input, script, style").evaluate_all("all => all.forEach(e => e.remove())")
    prose = article.inner_text()
    assert not [markup for markup in ("$", "\\", "{doc}", ":::") if markup in prose]


@pytest.mark.parametrize("chapter", DERIVATIONS)
def test_a_derivation_shows_its_statement_and_its_figures(page, site, chapter):
    open_chapter(page, site, chapter)
    assert page.locator("div.proof.admonition").count() >= 1
    is_rendered = page.locator("figure.cotlen img").evaluate_all(
        "all => all.map(i => i.naturalWidth > 0 && !!i.alt)"
    )
    assert len(is_rendered) >= 2
    assert all(is_rendered)


@pytest.mark.parametrize(
    ("slider", "key", "setting"),
    [
        ("M", "End", {"M": 12, "T": 24, "C": 80}),
        ("T", "ArrowRight", {"M": 6, "T": 32, "C": 80}),
        ("C", "End", {"M": 6, "T": 24, "C": 800}),
    ],
)
def test_a_slider_moves_the_curve_and_its_optimum(page, site, slider, key, setting):
    errors = open_chapter(page, site, "28_explorer")
    explorer = page.locator(".cotlen-explorer")

    def read_output(name):
        return explorer.locator(f"output[name={name}]").inner_text()

    initial_points = explorer.locator(".curve").get_attribute("points")
    assert read_output("length") == "7.65"
    explorer.locator(f"input[name={slider}]").press(key)

    optimum = optimal_length(**setting)
    assert explorer.locator(".curve").get_attribute("points") != initial_points
    assert read_output("length") == f"{optimum:.2f}"
    assert read_output("whole") == str(best_integer_length(**setting))
    assert read_output("accuracy") == f"{accuracy(optimum, **setting):.2g}"
    x_fraction = float(explorer.locator(".peak").get_attribute("x1").rstrip("%")) / 100
    assert 512**x_fraction == pytest.approx(optimum, rel=1e-3)
    assert errors == []


def test_the_numbers_agree_with_the_sliders_after_back(page, site):
    open_chapter(page, site, "28_explorer")
    slider = page.locator(".cotlen-explorer input[name=M]")
    initial_value = slider.input_value()
    slider.press("End")
    page.goto((site / "search.html").as_uri())
    page.go_back()
    page.wait_for_selector("html[data-fitted]")
    optimum = optimal_length(M=6 if slider.input_value() == initial_value else 12, T=24, C=80)
    assert page.locator(".cotlen-explorer output[name=length]").inner_text() == f"{optimum:.2f}"


def test_explorer_fits_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    open_chapter(page, site, "28_explorer")
    assert page.locator(".cotlen-explorer").evaluate("e => e.scrollWidth <= e.clientWidth")
    assert page.locator(".cotlen-explorer input[name=M]").bounding_box()["width"] > 80
