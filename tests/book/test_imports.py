"""Notebooks use only the public interface, and importing that interface loads no optional library."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import pytest

import cotlen

NOTEBOOKS = sorted(Path(__file__).parents[2].glob("notebooks/**/*.py"))
PUBLIC_MODULES = {
    "cotlen",
    "cotlen.training.settings",
    *(module.name for module in iter_modules(cotlen.__path__, "cotlen.")),
}


def is_public(name):
    module, _, attribute = name.rpartition(".")
    if name in PUBLIC_MODULES:
        return True
    return module in PUBLIC_MODULES and attribute in getattr(import_module(module), "__all__", ())


def find_private_names(source):
    """Return the non-public cotlen names that `source` imports, or reads from an imported public module."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = []  # (local name, qualified name)
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imports += [(alias.asname or alias.name, prefix + alias.name) for alias in node.names]
    names = {name for _, name in imports if name.partition(".")[0] == "cotlen"}
    modules = {local_name: name for local_name, name in imports if name in PUBLIC_MODULES}
    for node in nodes:
        if isinstance(node, ast.Attribute) and (module := modules.get(ast.unparse(node.value))):
            names.add(f"{module}.{node.attr}")
    return sorted(name for name in names if not is_public(name))


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_uses_only_public_names(notebook):
    assert find_private_names(notebook.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import numpy; from cotlen import grade, theory; theory.accuracy", []),
        ("from cotlen.theory import domain", ["cotlen.theory.domain"]),
        ("from cotlen.theory.chain import accuracy", ["cotlen.theory.chain.accuracy"]),
        ("import cotlen.book.build", ["cotlen.book.build"]),
        ("from cotlen import theory as t; t.domain.Array", ["cotlen.theory.domain"]),
    ],
)
def test_private_names_are_detected(source, expected):
    assert find_private_names(source) == expected


@pytest.mark.parametrize("package", sorted(PUBLIC_MODULES - {"cotlen.__main__"}))
def test_every_export_resolves(package):
    module = import_module(package)
    for name in getattr(module, "__all__", ()):
        assert name in dir(module) and getattr(module, name) is not None
    assert not hasattr(module, "missing_name")


@pytest.mark.parametrize(
    ("modules", "forbidden"),
    [
        ("cotlen, cotlen.book", {"numpy", "IPython"}),
        ("cotlen.plots, cotlen.model, cotlen.rl, cotlen.training", {"matplotlib", "torch"}),
        ("cotlen.theory.statements", {"torch", "sympy", "IPython"}),
    ],
)
def test_import_loads_no_heavy_library(modules, forbidden):
    code = f"import sys, {modules}; print(*sys.modules)"
    assert forbidden.isdisjoint(subprocess.check_output([sys.executable, "-c", code], text=True).split())
