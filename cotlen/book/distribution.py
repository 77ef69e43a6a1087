"""What lets a reader of the site install cotlen: the wheel, the links to it, and the notebooks' install cells."""

from pathlib import Path

import nbformat
import yaml

from cotlen.book.addresses import get_repository_url, get_site_url
from cotlen.book.install_cell import build_install_cell
from cotlen.book.wheel import build_wheel

_EXTRA_PURPOSES = {
    "train": "Training and evaluating the small models: `cotlen train`, `evaluate`, `run`, `rl` and `bench`",
    "sample": "Also `cotlen sample`, on a local model or a server",
    "vllm": "Also sampling with vLLM, on Python up to 3.14",
    "notebook": "A chapter's notebook, together with `train` if it runs a model",
    "book": "Building this book, with `cotlen book`",
    "slurm": "Sweeps on a Slurm cluster",
    "verl": "Reinforcement learning with verl, on Python 3.12",
}


def stage_distribution(source_directory: Path, staging_directory: Path) -> None:
    """Add the wheel of `source_directory` to the book in `staging_directory`, whose sources are already staged."""
    site_url = get_site_url()
    repository_url = get_repository_url(source_directory)
    wheel_name = build_wheel(source_directory, staging_directory / "_build" / "html" / "wheels").name
    for path in (staging_directory / "handouts").glob("*.ipynb"):
        handout = nbformat.read(path, 4)
        handout.cells.insert(2, build_install_cell(handout, wheel_name, site_url))  # after its instructions
        nbformat.write(handout, path)
    (staging_directory / "book" / "install.txt").write_text(
        _format_instructions(wheel_name, site_url, repository_url), encoding="utf-8"
    )
    config_path = staging_directory / "_config.yml"
    config = yaml.safe_load(config_path.read_text(encoding="utf-8"))
    config["sphinx"]["config"].setdefault("html_js_files", []).append("downloads.js")
    if repository_url:
        footer = f'<p><a href="{repository_url}">Source repository</a></p>'
        config["sphinx"]["config"]["html_theme_options"]["extra_footer"] = footer
    config_path.write_text(yaml.safe_dump(config), encoding="utf-8")


def _format_instructions(wheel_name: str, site_url: str | None, repository_url: str | None) -> str:
    """Return the part of book/install.md that depends on the build."""
    link = f'<a href="../wheels/{wheel_name}" download>{wheel_name}</a>'

    def format_command(extras: str) -> str:
        requirement = (
            f"cotlen{extras} @ {site_url}/wheels/{wheel_name}" if site_url else f"./{wheel_name}{extras}"
        )
        return f'```sh\npip install "{requirement}"\n```'

    paragraphs = [
        f"This site was built by {link}. "
        + ("Install it with:" if site_url else "Download it, and in the same directory run:"),
        format_command(""),
        "That gives the theory, the statistics and `cotlen analyze`. Anything more needs an *extra*, whose name goes "
        "in brackets. Separate several names by commas. For example:",
        format_command("[sample]"),
        "\n".join(
            ["| Extra | What it adds |", "|---|---|"]
            + [f"| `{extra}` | {purpose} |" for extra, purpose in _EXTRA_PURPOSES.items()]
        ),
    ]
    if repository_url:
        paragraphs.append(f"The source code, with its tests and history, is at <{repository_url}>.")
    return "\n\n".join(paragraphs)
