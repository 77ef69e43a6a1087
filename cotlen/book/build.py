"""The book's build: stage the sources, execute the notebooks, run Jupyter Book and publish the site."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jupytext
import nbformat
import yaml
from papermill.translators import PythonTranslator
from pybtex.database import parse_file

from cotlen.book import handouts
from cotlen.book.distribution import stage_distribution
from cotlen.book.paper_map import add_verdicts
from cotlen.book.paths import get_source_directory
from cotlen.book.publish import copy_contents, publish_site, require_publishable
from cotlen.errors import CotlenError, require
from cotlen.studies.profiles import parse_profile
from cotlen.training.stalls import STALL_MESSAGE_PREFIX
from cotlen.utils.paths import get_home_directory
from cotlen.utils.progress import show_progress

_NOT_RUN_WARNING = "```{warning}\nThis chapter was not run in this build, so it shows no results.\n```"


def build_book(
    output_directory: Path,
    *,
    profile: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    chapters: Sequence[str] = (),
    root: Path | None = None,
) -> Path:
    """Build the book into `output_directory/html`, and return that path. A failed build keeps the previous site.

    Args:
        output_directory: The parent directory of the site.
        profile: The profile at which studies are computed. By default, recorded tables are read.
        parameters: Values for the notebooks' `parameters` cells, by name.
        chapters: The chapters to execute. By default, all.
        root: The directory of the sources. By default, the package's own.
    """
    root = root or get_source_directory()
    site = output_directory.absolute() / "html"
    notebooks = {path.stem: jupytext.read(path) for path in sorted((root / "notebooks").glob("*.py"))}
    selected_chapters = list(
        dict.fromkeys(_resolve_chapter(name, list(notebooks)) for name in chapters)
    ) or list(notebooks)
    declared_parameters = {name: _get_parameter_names(notebooks[name]) for name in selected_chapters}
    overrides = dict(parameters or {})
    known_parameters = sorted(set().union(*declared_parameters.values()))
    for name in overrides:
        require(
            name in known_parameters,
            f"no parameter {name!r} in {', '.join(selected_chapters)}; they have: {', '.join(known_parameters)}",
        )
    require_publishable(site)
    if profile := profile or overrides.get("profile"):
        from cotlen.results import run_studies

        overrides["profile"] = parse_profile(profile)
        if studies := {
            study for name in selected_chapters for study in notebooks[name].metadata.get("studies", [])
        }:
            run_studies(sorted(studies), overrides["profile"])

    with TemporaryDirectory(prefix="cotlen-") as temporary_name:
        staging_directory = Path(temporary_name)
        _stage_sources(root, staging_directory, notebooks, selected_chapters)
        stage_distribution(get_source_directory(), staging_directory)
        _execute_notebooks(
            staging_directory / "notebooks",
            {
                n: {k: v for k, v in overrides.items() if k in declared_parameters[n]}
                for n in selected_chapters
            },
        )
        _collect_outputs(staging_directory)
        _run_jupyter_book(staging_directory)
        _write_download_scripts(staging_directory / "_build" / "html")
        publish_site(staging_directory / "_build" / "html", site)
    return site


def _stage_sources(
    root: Path,
    staging_directory: Path,
    notebooks: dict[str, nbformat.NotebookNode],
    selected_chapters: list[str],
) -> None:
    """Copy the sources into `staging_directory`, with each chapter as a notebook and two handouts."""
    copy_contents(root / "book", staging_directory / "book")
    for directory in ("notebooks", "handouts", "figures"):
        (staging_directory / directory).mkdir()
    for name in ("_config.yml", "_toc.yml"):
        shutil.copyfile(root / name, staging_directory / name)
    pages = {path.stem: path.read_text(encoding="utf-8") for path in (root / "book").rglob("*.md")}
    pages |= {name: notebook.cells[0].source for name, notebook in notebooks.items()}
    titles = {name: text.partition("\n")[0].lstrip("# ") for name, text in pages.items()}
    for key, entry in parse_file(root / "book" / "references.bib").entries.items():
        first_author, *other_authors = entry.persons["author"]
        suffix = " and others" if other_authors else ""
        titles[key] = f"{first_author.last_names[0]}{suffix}, {entry.fields['year']}"
    if "teaching" in pages:
        plan = handouts.convert_myst_to_markdown(pages["teaching"], titles)
        (staging_directory / "book" / "teaching-plan.txt").write_text(plan, encoding="utf-8")
    for name, notebook in notebooks.items():
        nbformat.write(
            handouts.build_solved_notebook(notebook, titles), staging_directory / "handouts" / f"{name}.ipynb"
        )
        nbformat.write(
            handouts.build_exercise_notebook(notebook, titles),
            staging_directory / "handouts" / f"{name}-exercises.ipynb",
        )
        notebook.cells.insert(
            1,
            handouts.build_links_cell(name)
            if name in selected_chapters
            else nbformat.v4.new_markdown_cell(_NOT_RUN_WARNING),
        )
        _configure_hidden_cells(notebook)
        nbformat.write(notebook, staging_directory / "notebooks" / f"{name}.ipynb")


def _configure_hidden_cells(notebook: nbformat.NotebookNode) -> None:
    """Label each `hide-cell` cell as a solution, and replace `hide-input` tags, which leave a toggle on the page."""
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        if "hide-input" in tags:
            tags[tags.index("hide-input")] = "remove-input"
        if "hide-cell" in tags:
            cell.metadata["mystnb"] = {"code_prompt_show": "Solution", "code_prompt_hide": "Solution"}


def _collect_outputs(staging_directory: Path) -> None:
    """Copy the outputs of tagged cells to the front page and the map of the paper, and archive the figure files."""
    notebooks = [nbformat.read(path, 4) for path in sorted((staging_directory / "notebooks").glob("*.ipynb"))]

    def list_outputs(tag: str) -> list[dict[str, Any]]:
        cells = (cell for notebook in notebooks for cell in notebook.cells)
        return [
            output.data for cell in cells if tag in cell.metadata.get("tags", []) for output in cell.outputs
        ]

    front_outputs = [
        output.get("text/markdown") or output["text/html"]
        for output in list_outputs("front-summary") + list_outputs("front")
    ]
    (staging_directory / "book" / "front.txt").write_text("\n\n".join(front_outputs), encoding="utf-8")
    for output in list_outputs("paper-map"):
        map_path = staging_directory / "book" / "paper_map.md"
        map_text = add_verdicts(map_path.read_text(encoding="utf-8"), output["application/json"])
        map_path.write_text(map_text, encoding="utf-8")
    shutil.make_archive(str(staging_directory / "book" / "figures"), "zip", staging_directory / "figures")


def _run_jupyter_book(staging_directory: Path) -> None:
    """Build the HTML. Any Sphinx warning or unresolved reference is an error."""
    arguments = ["build", ".", "-W", "-n", "-q", "--keep-going"]
    process = _run_python("from jupyter_book.cli.main import main; main()", *arguments, cwd=staging_directory)
    warnings = process.stderr.partition("Traceback")[0].strip()
    require(process.returncode == 0, f"Jupyter Book failed:\n{warnings or process.stderr}")


def _write_download_scripts(site: Path) -> None:
    """Write each text download as a script too, which book/_static/downloads.js can load without a server."""
    for path in [*site.glob("_downloads/*/*.ipynb"), *site.glob("_downloads/*/*.txt")]:
        script = f"document.currentScript.fileText = {json.dumps(path.read_text(encoding='utf-8'))};\n"
        path.with_name(f"{path.name}.js").write_text(script, encoding="utf-8")


def parse_parameter_value(text: str) -> Any:
    """Parse a command-line value as YAML: 3, 0.5, [8, 12], true, null or a string."""
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise CotlenError(f"the parameter value {text!r} is not YAML; write a list as [8, 12]") from None


def _resolve_chapter(name: str, chapters: list[str]) -> str:
    """Return the one of `chapters` that `name` matches by file name, number or name without the number."""
    matches = [stem for stem in chapters if Path(name).stem in (stem, *stem.split("_", 1))]
    require(len(matches) == 1, f"no chapter {name!r}; choose from {', '.join(chapters)}")
    return matches[0]


def _get_parameter_names(notebook: nbformat.NotebookNode) -> set[str]:
    cells = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    return {parameter.name for cell in cells for parameter in PythonTranslator.inspect(cell)}


def _execute_notebooks(directory: Path, parameters: dict[str, dict[str, Any]]) -> None:
    """Execute each chapter in `parameters`, two at a time, so that one that trains does not block the others."""
    with ThreadPoolExecutor(2) as pool, show_progress("Running chapters") as report_progress:
        futures = [
            pool.submit(_execute_notebook, directory / f"{name}.ipynb", overrides)
            for name, overrides in parameters.items()
        ]
        try:
            for completed_count, future in enumerate(as_completed(futures), 1):
                future.result()
                report_progress(completed_count / len(futures))
        finally:
            pool.shutdown(cancel_futures=True)


def _execute_notebook(path: Path, parameters: dict[str, Any]) -> None:
    variables = {"COTLEN_FIGURES": str(path.parents[1] / "figures" / path.stem)}
    if parameters.get("profile") == "smoke":  # every model of this profile stalls
        variables["PYTHONWARNINGS"] = f"ignore:{STALL_MESSAGE_PREFIX}"
    parameter_arguments = ["-y", yaml.safe_dump(parameters)] if parameters else []
    options = [
        "--no-progress-bar",
        "--no-request-save-on-cell-execute",
        "--cwd",
        str(path.parent),
        *parameter_arguments,
    ]
    process = _run_python(
        "from papermill.cli import papermill; papermill()",
        str(path),
        str(path),
        *options,
        variables=variables,
    )
    outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
    for output in outputs:
        if output.output_type == "error":
            raise CotlenError(f"{path.stem} failed: {output.ename}: {output.evalue}")
        if output.get("name") == "stderr":
            raise CotlenError(f"{path.stem} warned: {output.text.strip()}")
    require(process.returncode == 0, f"{path.stem} failed: {process.stderr.strip().rpartition('\n')[2]}")


def _run_python(
    code: str, *arguments: str, cwd: Path | None = None, variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    # Select this environment's kernel, and the same store in any working directory.
    env = (
        os.environ
        | dict(variables or {})
        | {"JUPYTER_PREFER_ENV_PATH": "1", "NO_COLOR": "1", "COTLEN_HOME": str(get_home_directory())}
    )
    command = [sys.executable, "-P", "-c", code, *arguments]  # -P: import nothing from the current directory
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
