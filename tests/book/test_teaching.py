import re
from pathlib import Path

import nbformat
import polars as pl
import pytest

from cotlen.book.handouts import build_exercise_notebook, build_solved_notebook
from cotlen.book.viewer import find_first_error, render_chain_viewer
from cotlen.tasks import Arithmetic

QUESTION = "+ 5 + 4 + + 2 1 3 <GO> <2> "


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ("+ + 2 1 3 = 6 + 5 + 4 6 = 5 <END>", None),
        ("+ + 2 1 3 = 7 + 5 + 4 7 = 6 <END>", (0, "+ + 2 1 3 = 6")),
        ("+ + 2 1 3 = 6 + 4 + 5 6 = 5 <END>", (1, "+ 5 + 4 6 = 5")),
        ("+ + 2 1 3 = 6 <END>", (1, "+ 5 + 4 6 = 5")),
        ("+ + 2 1 3 = 6 + 5 + 4 6 = 5", (2, "<END>")),
    ],
)
def test_first_wrong_step_is_found(chain, expected):
    assert find_first_error(Arithmetic(), QUESTION + chain, 2) == expected


def render_chain(chain):
    row = {"difficulty": 4, "seed": 1, "question": 0, "step_size": 2, "correct": False}
    return render_chain_viewer(pl.DataFrame([row | {"chain": QUESTION + chain}]), Arithmetic())


def test_a_models_text_stays_text_in_the_viewer():
    assert "<li class=first-error><samp>&lt;PAD&gt; &lt;b&gt;</samp>" in render_chain("<PAD> <b>")


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ("+ + 2 1 3 = 7 + 5 + 4 7 = 6 <END>", "total&nbsp;6</small><br>✗ Wrong sum"),
        ("+ + 2 1 3 = 6 + 9 + 4 6 = 9 <END>", "total&nbsp;19</small><br>✗ Miscopied"),
        ("+ + 2 1 3 = 6", "<samp></samp><br>✗ Miscopied. It should be <samp>+ 5 + 4 6 = 5"),
    ],
)
def test_the_viewer_names_the_kind_of_error(chain, expected):
    assert expected in render_chain(chain)


@pytest.mark.parametrize(
    "answer", [":::{dropdown} Answer\nSix.\n:::", "::::{dropdown} Answer\n:::{note}\nOdd.\n:::\nSix.\n::::"]
)
def test_only_the_solved_handout_has_the_answers(answer):
    sources = [
        "(paper-table-1)=\n# A {term}`seed` and {term}`cells <cell>`",
        answer,
        f"{answer}\n\n:::{{exercise}}\nTriple it.\n:::\n\n:::{{dropdown}} Hint\nAdd.\n:::\n\n{answer}",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_markdown_cell, sources)))
    solved, unsolved = (
        "\n".join(cell.source for cell in build(notebook, {}).cells)
        for build in (build_solved_notebook, build_exercise_notebook)
    )
    assert solved.startswith("# A seed and cells\n") and ":::" not in solved
    assert solved.count("**Answer.**") == solved.count("Six.") == 3
    assert "Triple it." in unsolved and "**Hint.**\nAdd." in unsolved
    assert not [word for word in ("Answer", "Six", "Odd") if word in unsolved]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("", "Not answered yet."),
        ("double = lambda n: n + 2", "Not yet. Multiply."),
        ("double = lambda n: 2 * n", "Passed."),
    ],
)
def test_a_handout_hides_its_solution_and_names_the_mistake(answer, expected, capsys):
    v4 = nbformat.v4
    cells = [
        v4.new_markdown_cell(":::{exercise}\n:nonumber:\nSee {doc}`../a`, {doc}`this <a>` {cite:p}`b`.\n:::"),
        v4.new_code_cell("def double(n):\n    return 2 * n", metadata={"tags": ["hide-cell"]}),
        v4.new_code_cell("assert double(3) == 6, 'Multiply.'"),
    ]
    prose, _, stub, check = build_exercise_notebook(
        v4.new_notebook(cells=cells), {"a": "Sums", "b": "Li, 2024"}
    ).cells
    assert prose.source.strip() == "**Exercise.**\nSee *Sums*, this (*Li, 2024*)."
    exec("\n".join([stub.source, answer, check.source]), {})
    assert capsys.readouterr().out.strip() == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("", ["Not answered yet."] * 2),
        ("limit = 2", ["Passed."] * 2),
        ("limit = 'two'", ["Not yet: TypeError", "Not answered yet."]),
    ],
)
def test_a_value_to_fill_in_and_the_checks_that_depend_on_it_wait_for_an_answer(answer, expected, capsys):
    v4 = nbformat.v4
    cells = [
        v4.new_markdown_cell("# Title"),
        v4.new_code_cell("limit = 2", metadata={"tags": ["hide-cell"]}),
        v4.new_code_cell("half = limit / 2"),
        v4.new_code_cell("assert half == 1"),
    ]
    _, _, stub, *checks = build_exercise_notebook(v4.new_notebook(cells=cells), {}).cells
    namespace = {}
    for source in (stub.source, answer, *(check.source for check in checks)):
        exec(source, namespace)
    lines = capsys.readouterr().out.splitlines()
    assert all(line.startswith(prefix) for line, prefix in zip(lines, expected, strict=True))


@pytest.mark.parametrize(
    "chapter", sorted(Path(__file__).parents[2].glob("notebooks/*.py")), ids=lambda path: path.stem
)
def test_a_chapter_states_its_time_and_has_two_exercises_with_solutions(chapter):
    text = chapter.read_text()
    assert re.search("second|minute", text.partition('tags=["parameters"')[0])
    assert text.count("{exercise}") == text.count('tags=["hide-cell"]') >= 2
