"""The built book, in a browser with the network off."""

import json
import re
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from cotlen.tasks import Arithmetic, get_held_out_questions

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]
ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(path.stem for path in ROOT.glob("notebooks/*.py"))


def test_every_page_reads_on_a_phone_with_no_error_or_broken_link(site, page):
    problems = []
    links = set()
    anchors = {}
    page.set_viewport_size({"width": 380, "height": 740})
    page.on("pageerror", lambda error: problems.append(f"{page.url}: {error.message}"))
    page.on("console", lambda entry: entry.type == "error" and problems.append(f"{page.url}: {entry.text}"))
    page.on("requestfailed", lambda request: problems.append(f"{page.url}: {request.url}"))
    for file in sorted([*site.glob("notebooks/*.html"), *site.glob("book/**/*.html")]):
        page.goto(file.as_uri())
        page.evaluate("window.MathJax?.startup?.promise?.then(() => null)")
        article = page.locator("article.bd-article")
        assert article.locator("img").evaluate_all("all => all.every(i => i.naturalWidth > 0 && i.alt)"), file
        assert article.locator(".math mjx-container").count() == article.locator(".math").count(), file
        assert page.locator("mjx-merror").count() == 0, file
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), file
        links |= set(page.locator("a[href]").evaluate_all("all => all.map(a => a.href)"))
        anchors[file] = set(page.locator("[id]").evaluate_all("all => all.map(e => e.id)"))
        article.locator("pre, code, .sig, script, style").evaluate_all("all => all.forEach(e => e.remove())")
        assert not [
            markup for markup in ("$", "\\", "{doc}", "{cite", ":::") if markup in article.inner_text()
        ], file
    for link in (urlsplit(link) for link in links if link.startswith("file:")):
        target = Path(unquote(link.path))
        if not target.exists() or (link.fragment and unquote(link.fragment) not in anchors[target]):
            problems.append(f"broken link: {link.geturl()}")
    assert problems == []


def test_every_interval_follows_a_unit(site, page):
    """The exceptions are exponents and the factors that follow from them, which are pure numbers."""
    for chapter in CHAPTERS:
        html = (site / "notebooks" / f"{chapter}.html").read_text()
        page.set_content(re.sub(r"(?s)<script.*?</script>|<link.*?>|<img.*?>", "", html))
        text = " ".join(" ".join(page.locator(".cell_output").all_text_contents()).split())
        for match in re.finditer(r"\d \[-?[\d.]+, -?[\d.]+\]", text):
            context = text[: match.end()][-80:]
            assert re.search(r"\bk\b|slope of log|multiplies the best", context), (chapter, context)


@pytest.mark.parametrize(
    ("path", "label", "name", "prefix"),
    [
        ("notebooks/28_explorer.html", "with solutions", "28_explorer.ipynb", "{"),
        ("book/teaching.html", "Download the plan", "teaching-plan.txt", "# Teaching"),
    ],
)
def test_a_link_saves_its_file_from_a_page_on_disk(site, page, path, label, name, prefix):
    page.goto((site / path).as_uri())
    with page.expect_download() as download:
        page.get_by_role("link", name=label).click()
    content = Path(download.value.path()).read_bytes()
    assert download.value.suggested_filename == name and content.startswith(prefix.encode())
    assert content == next(site.glob(f"_downloads/*/{name}")).read_bytes()


def test_the_playground_opens_on_a_flawless_chain_and_solves_typed_sums(site, page):
    page.goto((site / "notebooks" / "03_playground.html").as_uri())
    page.locator(".result[aria-busy=false]").wait_for()
    assert page.locator(".result .correct").count() > 2 and page.locator(".result .incorrect").count() == 0
    script = """({playground: {model, task}}, questions) => {
        const countCorrect = parse => questions.flatMap(text => [1, 3, 6].filter(stepSize => {
            const question = parse(text.split(" "));
            const decoder = task.generateChain(model, question, stepSize);
            let state = decoder.next();
            while (!state.done) state = decoder.next();
            return task.checkChain(question, stepSize, state.value).isCorrect;
        })).length;
        const typeDigits = tokens => task.parseQuestion(tokens.filter(token => token != "+").join("+"));
        return [countCorrect(tokens => tokens), countCorrect(typeDigits)];
    }"""
    questions = list(map(Arithmetic().text, get_held_out_questions(Arithmetic(), 12, 40)))
    experiment_count, typed_count = page.locator(".cotlen-playground").evaluate(script, questions)
    assert typed_count >= 0.85 * experiment_count > 40


def test_search_finds_lambert(site, page):
    page.goto((site / "search.html").as_uri() + "?q=Lambert")
    page.locator("#search-results a[href*='23_optimal_length']").first.wait_for()


def test_chain_viewer_shows_one_question_at_a_time(site, page):
    page.goto((site / "notebooks" / "01_introduction.html").as_uri())
    visible_section = page.locator(".cotlen-chains section:visible")
    initial_text = visible_section.inner_text()
    page.locator(".cotlen-chains select").select_option(index=1)
    assert visible_section.count() == 1 and visible_section.inner_text() != initial_text
    assert visible_section.locator("summary").count() == 10
    assert page.locator(".cotlen-chains .first-error").count() > 0
    assert "mod 10" in page.locator(".cotlen-chains > p").inner_text()
    tops = [step.bounding_box()["y"] for step in visible_section.locator("details[open] li").all()]
    assert len(set(tops)) == len(tops) > 1


def test_every_figure_is_a_file_for_slides(site):
    figure_count = sum(
        page.read_text().count('<figure class="cotlen">') for page in site.glob("notebooks/*.html")
    )
    names = zipfile.ZipFile(next(site.glob("_downloads/*/figures.zip"))).namelist()
    assert (
        sum(name.endswith(".png") for name in names)
        == sum(name.endswith(".svg") for name in names)
        == figure_count
        > 30
    )


@pytest.fixture(scope="module")
def execute_notebook(site_store, tmp_path_factory):
    """Execute each notebook with an empty namespace in one kernel, which imports every library only once."""
    import nbformat
    from jupyter_client import AsyncKernelManager
    from jupyter_core.utils import run_sync
    from nbclient import NotebookClient

    manager = AsyncKernelManager(kernel_name="python3")

    def execute(path):
        notebook = nbformat.read(path, 4)
        notebook.cells.insert(0, nbformat.v4.new_code_cell("%reset -f"))
        client = NotebookClient(notebook, km=manager, timeout=300)
        try:
            return client.execute()
        finally:
            client.kc.stop_channels()

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COTLEN_HOME", str(site_store))
        patch.setenv("JUPYTER_PREFER_ENV_PATH", "1")
        run_sync(manager.start_kernel)(cwd=str(tmp_path_factory.mktemp("handouts")))
    yield execute
    run_sync(manager.shutdown_kernel)(now=True)


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_handout_runs_alone_and_its_checks_fail_until_it_is_filled_in(site, chapter, execute_notebook):
    """The solved handout has exactly the code that the build executed."""
    import jupytext

    def get_code_cells(notebook):
        return [
            cell["source"]
            for cell in notebook["cells"]
            if cell["cell_type"] == "code" and "install" not in cell["metadata"].get("tags", [])
        ]

    solved, unsolved = (
        next(site.glob(f"_downloads/*/{chapter}{suffix}.ipynb")) for suffix in ("", "-exercises")
    )
    assert list(map("".join, get_code_cells(json.loads(solved.read_text())))) == get_code_cells(
        jupytext.read(ROOT / f"notebooks/{chapter}.py")
    )
    roles = ("{doc}`<", "{cite", "nonumber", "(paper-")
    assert not [markup for markup in (":::", *roles) if markup in solved.read_text()]
    assert "**Answer.**" not in unsolved.read_text()
    executed = execute_notebook(unsolved)
    messages = [output.get("text", "") for cell in executed.cells for output in cell.get("outputs", [])]
    assert sum("Not answered" in text or "Not yet" in text for text in messages) >= 2
    assert not any("Not yet: " in text for text in messages), "an untouched exercise raised an error"
    assert not any("Passed." in text for text in messages)
