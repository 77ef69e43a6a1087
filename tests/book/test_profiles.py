import os
import shutil
import subprocess
import sys
from pathlib import Path

import jupytext
import pytest

from cotlen.book.build import _execute_notebooks, _stage_sources, build_book

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(path.stem for path in ROOT.glob("notebooks/*.py") if "\n#   studies:" in path.read_text())


def test_smoke_profile_computes_every_study_and_is_labelled(tmp_path, monkeypatch):
    def publish_notebooks(directory):
        """Replaces Sphinx, which the site's fixture and the manual's commands run."""
        shutil.copytree(directory / "notebooks", directory / "_build" / "html", dirs_exist_ok=True)

    monkeypatch.setattr("cotlen.book.build._run_jupyter_book", publish_notebooks)
    site = build_book(tmp_path, profile="smoke", chapters=CHAPTERS)
    for chapter in CHAPTERS:
        assert "this is no evidence" in (site / f"{chapter}.ipynb").read_text(), chapter
    assert "laptop profile, recorded" not in (site / "04_scaling.ipynb").read_text()


@pytest.mark.parametrize("profile", ["gpu", "paper"])
def test_large_profiles_notebooks_run_on_shrunken_models(profile, tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("shrunken.py"), tmp_path / "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    subprocess.run([sys.executable, "-m", "cotlen", "run", "all", "--profile", profile], check=True)
    notebooks = {path.stem: jupytext.read(path) for path in ROOT.glob("notebooks/*.py")}
    _stage_sources(ROOT, tmp_path, notebooks, CHAPTERS)
    _execute_notebooks(tmp_path / "notebooks", {chapter: {"profile": profile} for chapter in CHAPTERS})
    for chapter in CHAPTERS:
        assert f"{profile} profile, computed" in (tmp_path / "notebooks" / f"{chapter}.ipynb").read_text(), (
            chapter
        )
