import shutil
import stat
from pathlib import Path

import jupytext
import pytest
import yaml

from cotlen.book.build import _stage_sources, build_book, parse_parameter_value
from cotlen.book.manifest import MANIFEST_NAME, read_manifest
from cotlen.book.paths import get_source_directory
from cotlen.book.publish import publish_site
from cotlen.errors import CotlenError

HEADER = (
    "# ---\n# jupyter:\n#   kernelspec: {display_name: Python 3, language: python, name: python3}\n# ---\n"
)
ROOT = Path(__file__).parents[2]


def write_small_book(root, code, prose=""):
    (root / "book" / "_static").mkdir(parents=True)
    for name in ("cotlen.css", "api.css"):
        (root / "book" / "_static" / name).touch()
    (root / "book" / "index.md").write_text("# Front\n")
    (root / "book" / "references.bib").touch()
    (root / "notebooks").mkdir()
    for name, body in (("01_first", code), ("02_second", "raise SystemError('not asked for')")):
        cells = f'# %% [markdown]\n# # Title\n# {prose}\n\n# %% tags=["parameters"]\nsizes = [1]\n\n# %%\n{body}\n'
        (root / "notebooks" / f"{name}.py").write_text(HEADER + cells)
    shutil.copy(get_source_directory() / "_config.yml", root)
    toc = "format: jb-book\nroot: book/index\nchapters:\n- file: notebooks/01_first\n- file: notebooks/02_second\n"
    (root / "_toc.yml").write_text(toc)
    return root


def test_a_parameter_reaches_the_page_and_other_chapters_are_marked(tmp_path):
    root = write_small_book(tmp_path / "source", "print('total', sum(sizes))")
    (tmp_path / "html").mkdir()
    (tmp_path / "html" / "CNAME").write_text("book.example")
    site = build_book(
        tmp_path, chapters=["first"], parameters={"sizes": parse_parameter_value("[20, 22]")}, root=root
    )
    assert "total 42" in (site / "notebooks" / "01_first.html").read_text()
    assert "was not run in this build" in (site / "notebooks" / "02_second.html").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["html", "source"]
    assert (site / "CNAME").read_text() == "book.example"
    (site / MANIFEST_NAME).unlink()
    assert read_manifest(site) is None  # the real pages are recognized without a manifest


def test_solutions_are_labelled_and_hidden_inputs_leave_no_toggle(tmp_path):
    code = 'pass\n\n# %% tags=["hide-input"]\nsetup = 1\n\n# %% tags=["hide-cell"]\nsolution = 1'
    root = write_small_book(tmp_path / "source", code)
    _stage_sources(root, tmp_path, {"01_first": jupytext.read(root / "notebooks" / "01_first.py")}, [])
    *_, setup, solution = jupytext.read(tmp_path / "notebooks" / "01_first.ipynb").cells
    assert setup.metadata.tags == ["remove-input"]
    assert solution.metadata.mystnb.code_prompt_show == "Solution"


def test_read_only_sources_are_staged_writable(tmp_path):
    root = write_small_book(tmp_path / "source", "pass")
    for path in [*root.rglob("*"), root]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    staging_directory = tmp_path / "stage"
    staging_directory.mkdir()
    _stage_sources(root, staging_directory, {}, [])
    assert (staging_directory / "book" / "index.md").read_text() == "# Front\n"
    assert all(path.stat().st_mode & stat.S_IWUSR for path in staging_directory.rglob("*"))


@pytest.mark.parametrize(
    ("code", "prose", "message"),
    [
        ("1 / 0", "", "01_first failed: ZeroDivisionError"),
        ("import warnings; warnings.warn('careful')", "", "01_first warned: .*careful"),
        ("pass", "{doc}`nowhere`", "01_first.*nowhere"),
    ],
)
def test_a_failure_names_its_notebook_and_keeps_the_last_site(tmp_path, code, prose, message):
    (tmp_path / "last").mkdir()
    (tmp_path / "last" / ".buildinfo").write_text("last")
    publish_site(tmp_path / "last", tmp_path / "html")
    with pytest.raises(CotlenError, match=message):
        build_book(tmp_path, chapters=["01"], root=write_small_book(tmp_path / "source", code, prose))
    assert (tmp_path / "html" / ".buildinfo").read_text() == "last"


@pytest.mark.parametrize("names", [["mine.txt"], [".buildinfo", "index.html", "CNAME"]])
def test_a_foreign_directory_is_rejected_before_any_notebook_runs(tmp_path, names):
    (tmp_path / "html").mkdir()
    for name in names:
        (tmp_path / "html" / name).write_text("mine")
    with pytest.raises(CotlenError, match="not a built book"):
        build_book(tmp_path, root=write_small_book(tmp_path / "source", "1 / 0"))
    assert {path.name: path.read_text() for path in (tmp_path / "html").iterdir()} == dict.fromkeys(
        names, "mine"
    )


def test_every_page_is_in_the_table_of_contents():
    toc_entries = {
        chapter["file"]
        for part in yaml.safe_load((ROOT / "_toc.yml").read_text())["parts"]
        for chapter in part["chapters"]
    }
    pages = [*ROOT.glob("notebooks/*.py"), *ROOT.glob("book/**/*.md")]
    assert toc_entries | {"book/index"} == {str(page.relative_to(ROOT).with_suffix("")) for page in pages}
