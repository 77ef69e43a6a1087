from importlib.metadata import version

from typer.testing import CliRunner

from cotlen.cli import app


def test_the_version_option_prints_the_installed_version():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.output) == (0, f"cotlen {version('cotlen')}\n")
