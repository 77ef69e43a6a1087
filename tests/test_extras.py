import sys
from importlib.metadata import version

import pytest

from cotlen import cli
from cotlen.utils.lazy import create_lazy_exports


@pytest.mark.parametrize(
    ("command", "module", "extra"),
    [
        ("train", "torch", "train"),
        ("sample", "torch", "sample"),
        ("sample", "transformers.models", "sample"),
        ("sample", "vllm", "vllm"),
        ("book", "IPython", "book"),
        ("run", "submitit", "slurm"),
    ],
)
def test_a_command_names_the_one_extra_that_it_needs(command, module, extra, monkeypatch):
    def raise_import_error():
        raise ModuleNotFoundError(name=module)

    monkeypatch.setattr(cli, "app", raise_import_error)
    monkeypatch.setattr(sys, "argv", ["cotlen", command])
    with pytest.raises(SystemExit) as error:
        cli.main()
    assert error.value.code.endswith(f'pip install "cotlen[{extra}]=={version("cotlen")}"')


def test_a_lazy_export_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "optional_package").mkdir()
    (tmp_path / "optional_package" / "symbolic.py").write_text("import sympy")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "sympy", None)
    import_attribute, _ = create_lazy_exports("optional_package", {"solve": "symbolic"})
    with pytest.raises(ModuleNotFoundError, match=r"cotlen\[notebook\]"):
        import_attribute("solve")
