"""The site's wheel, its public addresses, and the install cell of a downloaded notebook."""

import ast
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import jupytext
import nbformat
import pytest
import yaml

from cotlen.book.addresses import get_repository_url, get_site_url
from cotlen.book.distribution import stage_distribution
from cotlen.book.install_cell import build_install_cell
from cotlen.book.wheel import build_wheel, collect_sources
from cotlen.errors import CotlenError

ROOT = Path(__file__).parents[2]
WHEEL_NAME = "cotlen-0.1.0+abc-py3-none-any.whl"
SITE_URL = "https://book.example/cotlen"


@pytest.fixture(autouse=True)
def clear_addresses(monkeypatch):
    for name in ("COTLEN_SITE_URL", "COTLEN_REPOSITORY_URL", "GITHUB_SERVER_URL", "GITHUB_REPOSITORY"):
        monkeypatch.delenv(name, raising=False)


def test_the_wheel_is_built_from_every_tracked_source_file():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git clone")
    command = ["git", "ls-files", "cotlen", "book", "notebooks"]
    assert (
        set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
        <= collect_sources(ROOT).keys()
    )


def test_an_installed_wheel_rebuilds_itself_and_its_version_follows_its_sources(tmp_path):
    wheel_path = build_wheel(ROOT, tmp_path / "original")
    package = tmp_path / "site-packages" / "cotlen"
    with ZipFile(wheel_path) as archive:
        archive.extractall(package.parent)

    def rebuild_wheel():
        code = (
            "import pathlib, sys; from cotlen.book.wheel import build_wheel;"
            "print(build_wheel(*map(pathlib.Path, sys.argv[1:])))"
        )
        command = [sys.executable, "-P", "-c", code, package / "_sources", tmp_path / "rebuilt"]
        env = os.environ | {"PYTHONPATH": str(package.parent)}
        return Path(subprocess.check_output(command, env=env, text=True).strip())

    for name in (".env", "run.log", "_sources/notebooks/samples.jsonl", "_sources/notebooks/.hidden.py"):
        (package / name).write_text("private")
    rebuilt_path = rebuild_wheel()
    assert (rebuilt_path.name, rebuilt_path.read_bytes()) == (wheel_path.name, wheel_path.read_bytes())
    (package / "peaks.py").write_text("# modified")
    assert rebuild_wheel().name != wheel_path.name


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("https://github.com/owner/cotlen.git", "https://github.com/owner/cotlen"),
        ("https://user:secret@github.com/owner/cotlen/", "https://github.com/owner/cotlen"),
        ("git@gitlab.com:group/team/cotlen.git", "https://gitlab.com/group/team/cotlen"),
        ("ssh://git@codeberg.org:22/owner/cotlen", "https://codeberg.org/owner/cotlen"),
        ("https://git.internal.example/owner/cotlen", None),
        ("https://github.com/owner/cotlen?token=secret", None),
        ("/home/user/github.com/owner/cotlen", None),
        ("file:///home/user/cotlen", None),
    ],
)
def test_only_a_public_origin_is_linked_and_without_credentials(tmp_path, origin, expected):
    assert get_repository_url(tmp_path) is None
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    subprocess.run(["git", "remote", "add", "origin", origin], cwd=tmp_path, check=True)
    assert get_repository_url(tmp_path) == expected


def test_an_explicit_repository_overrides_that_of_github_actions(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.com")
    monkeypatch.setenv("GITHUB_REPOSITORY", "owner/cotlen")
    assert get_repository_url(tmp_path) == "https://github.com/owner/cotlen"
    monkeypatch.setenv("COTLEN_REPOSITORY_URL", "https://git.example/cotlen/")
    assert get_repository_url(tmp_path) == "https://git.example/cotlen"


@pytest.mark.parametrize(
    "url", ["/home/secret", "file:///secret", "https://u:secret@a.example", "https://a.example/?key=secret"]
)
def test_a_private_address_is_rejected_and_not_printed(tmp_path, monkeypatch, url):
    getters = {"COTLEN_SITE_URL": get_site_url, "COTLEN_REPOSITORY_URL": lambda: get_repository_url(tmp_path)}
    for name, get_url in getters.items():
        monkeypatch.setenv(name, url)
        with pytest.raises(CotlenError, match=name) as error:
            get_url()
        assert "secret" not in str(error.value)


def test_known_addresses_reach_the_page_the_footer_and_the_handouts(tmp_path, monkeypatch):
    monkeypatch.setenv("COTLEN_SITE_URL", f"{SITE_URL}/")
    monkeypatch.setenv("COTLEN_REPOSITORY_URL", "https://git.example/cotlen")
    shutil.copy(ROOT / "_config.yml", tmp_path)
    for name in ("book", "handouts"):
        (tmp_path / name).mkdir()
    nbformat.write(nbformat.v4.new_notebook(), tmp_path / "handouts" / "chapter.ipynb")
    stage_distribution(ROOT, tmp_path)
    (wheel_path,) = (tmp_path / "_build/html/wheels").iterdir()
    instructions = (tmp_path / "book" / "install.txt").read_text()
    assert f'pip install "cotlen @ {SITE_URL}/wheels/{wheel_path.name}"' in instructions
    assert f'pip install "cotlen[sample] @ {SITE_URL}/wheels/{wheel_path.name}"' in instructions
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert all(f"| `{extra}` |" in instructions for extra in extras if not extra.startswith("test"))
    options = yaml.safe_load((tmp_path / "_config.yml").read_text())["sphinx"]["config"]["html_theme_options"]
    assert (
        "https://git.example/cotlen" in instructions
        and "https://git.example/cotlen" in options["extra_footer"]
    )
    (cell,) = nbformat.read(tmp_path / "handouts" / "chapter.ipynb", 4).cells
    assert f"site_url = '{SITE_URL}'" in cell.source and wheel_path.name in cell.source


@pytest.fixture
def run_install_cell(tmp_path, monkeypatch):
    """Run a chapter's install cell with a mock pip, and return the requirements that pip receives."""
    monkeypatch.chdir(tmp_path)

    def run_cell(site_url, installed_version=None, origin=None, chapter="28_explorer", returncode=0):
        cell = build_install_cell(jupytext.read(ROOT / f"notebooks/{chapter}.py"), WHEEL_NAME, site_url)
        requirements = []
        installed = SimpleNamespace(version=installed_version, read_text=lambda _: origin)

        def run_pip(command, **_):
            requirements.append(command[-1])
            return SimpleNamespace(returncode=returncode, stderr="HTTP error 404")

        with monkeypatch.context() as patch:
            patch.setattr(
                importlib.metadata, "distributions", lambda name: [installed] if installed_version else []
            )
            patch.setattr(subprocess, "run", run_pip)
            patch.delitem(sys.modules, "cotlen")
            exec(cell.source, {})
        return requirements

    return run_cell


def test_the_install_cell_selects_the_version_of_the_site(run_install_cell, tmp_path):
    expected = f"cotlen[notebook] @ {SITE_URL}/wheels/{WHEEL_NAME}"
    assert run_install_cell(SITE_URL) == run_install_cell(SITE_URL, "0.1.0+other") == [expected]
    assert run_install_cell(SITE_URL, "0.1.0+abc", chapter="02_task") == ["cotlen[notebook,train]==0.1.0+abc"]
    assert run_install_cell(SITE_URL, "0.1.0", '{"dir_info": {"editable": true}}') == []
    (tmp_path / WHEEL_NAME).touch()
    assert run_install_cell(SITE_URL) == [f"cotlen[notebook] @ {(tmp_path / WHEEL_NAME).as_uri()}"]


def test_the_install_cell_names_what_is_missing(run_install_cell, capsys):
    with pytest.raises(FileNotFoundError, match=r"Save cotlen-0\.1\.0\+abc"):
        run_install_cell(None)
    with pytest.raises(RuntimeError, match=r"download the notebook again\.\nHTTP error 404"):
        run_install_cell(SITE_URL, returncode=1)
    assert run_install_cell(None, "0.0.9") == []
    assert "Using cotlen 0.0.9" in capsys.readouterr().out


def test_chapters_that_install_no_torch_import_none():
    imports = []
    for path in ROOT.glob("notebooks/*.py"):
        notebook = jupytext.read(path)
        if "train" not in build_install_cell(notebook, WHEEL_NAME, None).source:
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            imports += [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports
    code = "\n".join(["import sys", *imports, "assert 'torch' not in sys.modules"])
    subprocess.run([sys.executable, "-c", code], check=True)
