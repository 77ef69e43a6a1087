"""Two standalone notebooks for each chapter: one with solutions, and one with exercise stubs."""

import ast
import re
from collections.abc import Mapping
from copy import deepcopy
from textwrap import indent

import nbformat
from nbformat import NotebookNode

from cotlen.book.roles import strip_reference_roles

_INSTALL_INSTRUCTIONS = (
    "This is a chapter of the cotlen book. The next cell installs the version of the cotlen package that built it. "
    "That can take a few minutes the first time. You need not read or change the cell."
)


def build_links_cell(chapter: str) -> NotebookNode:
    """Return the Markdown cell with the download links of the handouts of `chapter`."""
    variants = {"with solutions": chapter, "with exercises to fill in": f"{chapter}-exercises"}
    links = ", or ".join(
        f"{{download}}`{label} </handouts/{name}.ipynb>`" for label, name in variants.items()
    )
    links += '. It <a href="../book/install.html">installs cotlen</a> when you run it'
    return nbformat.v4.new_markdown_cell(f"{{.handouts}}\nDownload this chapter as a notebook {links}.")


def build_solved_notebook(notebook: NotebookNode, titles: Mapping[str, str]) -> NotebookNode:
    """Return `notebook` with MyST converted to Markdown. `titles` maps page and citation keys to their text."""
    notebook = deepcopy(notebook)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = convert_myst_to_markdown(cell.source, titles)
    notebook.cells.insert(1, nbformat.v4.new_markdown_cell(_INSTALL_INSTRUCTIONS))
    return notebook


def build_exercise_notebook(notebook: NotebookNode, titles: Mapping[str, str]) -> NotebookNode:
    """Return the handout with stubs and no answers. Cells after the first stub print failures and continue."""
    notebook = build_solved_notebook(_remove_answers(notebook), titles)
    is_after_stub = False
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        if "hide-cell" in cell.metadata.get("tags", []):
            cell.source = _build_stub(cell.source)
            cell.metadata = {}
            is_after_stub = True
        elif is_after_stub:
            cell.source = "from cotlen.book import report_check\n\nwith report_check():\n" + indent(
                cell.source, "    "
            )
    return notebook


def convert_myst_to_markdown(text: str, titles: Mapping[str, str]) -> str:
    """Return `text` without MyST's roles and directives. `titles` is as in `build_solved_notebook`."""

    def format_reference(role: re.Match[str]) -> str:
        label, _, target = role[1].rstrip(">").rpartition("<")
        title = titles.get(target.rpartition("/")[2], target)  # Sphinx reports unknown targets
        return label.strip() or f"*{title}*"

    def format_directive(directive: re.Match[str]) -> str:
        name, title = directive.groups()
        return f"**{title}.**" if name == "dropdown" else f"**{name.title()}{title and f' ({title})'}.**"

    text = re.sub(r"\{(?:doc|download|ref|cite:t)\}`([^`]+)`", format_reference, text)
    text = re.sub(r"\{cite:p\}`([^`]+)`", lambda role: f"({format_reference(role)})", text)
    text = strip_reference_roles(text)
    text = re.sub(r"(?m)^:{3,}\{(?:prf:)?(\w+)\} ?(.*)", format_directive, text)
    return re.sub(r"(?m)^(:{3,}|:\w+:.*|\([\w-]+\)=)$\n?", "", text)  # fences, options and labels


def _remove_answers(notebook: NotebookNode) -> NotebookNode:
    """Return `notebook` without its "Answer" dropdowns, and without the cells that held nothing else."""
    notebook = deepcopy(notebook)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = re.sub(r"(?ms)^(:{3,}|`{3,})\{dropdown\} Answer\b.*?^\1$", "", cell.source).strip()
    notebook.cells = [cell for cell in notebook.cells if cell.source]
    return notebook


def _build_stub(source: str) -> str:
    """Return the definitions in `source`, with function bodies and assigned values removed."""

    def strip_implementation(node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.FunctionDef):
            node.body = ast.parse("raise NotImplementedError").body
        elif isinstance(node, ast.ClassDef):
            node.body = [stub for inner in node.body for stub in strip_implementation(inner)]
        elif isinstance(node, ast.Assign):
            node.value = ast.Constant(...)
        return [] if isinstance(node, ast.Expr) else [node]

    return "\n\n\n".join(
        ast.unparse(stub) for node in ast.parse(source).body for stub in strip_implementation(node)
    )
