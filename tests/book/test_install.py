"""Install cotlen into an empty environment, and use it from another directory."""

import json
import os
import subprocess
import sys
import sysconfig
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.fixture
def run_command(tmp_path):
    env = os.environ | {"PYTHONPATH": "", "PIP_COMPILE": "0", "JUPYTER_PREFER_ENV_PATH": "1"}

    def run_process(*command, check=True):
        process = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert not (check and process.returncode), process.stderr
        return process

    return run_process


@pytest.fixture
def site_url(site):
    """The address of the site on loopback, below the server's root as on GitHub Pages."""

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return (
                super().translate_path(path.removeprefix("/book-site"))
                if path.startswith("/book-site/")
                else ""
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/book-site"
        server.shutdown()


@pytest.mark.xdist_group("site")
def test_a_downloaded_notebook_installs_the_sites_wheel_and_runs(site_url, chromium, run_command, tmp_path):
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(f"{site_url}/book/install.html")
        wheel_url = page.locator("a[href$='.whl']").evaluate("link => link.href")
        page.goto(f"{site_url}/notebooks/28_explorer.html")
        with page.expect_download() as download:
            page.get_by_role("link", name="with solutions").click()
        download.value.save_as(tmp_path / download.value.suggested_filename)

    run_command(sys.executable, "-m", "venv", "env")
    run_command("env/bin/pip", "install", "ipykernel", "nbclient")  # the reader's Jupyter
    run_command("env/bin/jupyter-execute", "--inplace", "28_explorer.ipynb")
    assert "cotlen-explorer" in (tmp_path / "28_explorer.ipynb").read_text()
    requirements = run_command("env/bin/pip", "freeze").stdout
    assert f"cotlen @ {wheel_url}" in requirements and "torch" not in requirements


def test_an_install_from_git_analyses_without_torch_and_names_each_missing_extra(run_command, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git clone")
    url = f"git+file://localhost{ROOT}"  # older pips take a URL with no host for a path
    run_command(sys.executable, "-m", "venv", "env")
    run_command("env/bin/pip", "install", "--no-compile", f"cotlen @ {url}")
    (tmp_path / "mine.csv").write_text("question,response,gold\nq,The answer is 4.,4\nq,The answer is 5.,4\n")
    assert (
        json.loads(run_command("env/bin/cotlen", "analyze", "mine.csv", "--json").stdout)["models"][0][
            "accuracy"
        ]
        == 0.5
    )
    assert "u-arithmetic" in run_command("env/bin/cotlen", "claims", "--json").stdout
    sample_command = "sample --model m --dataset sum-2"
    extras = {
        "train": "train",
        "book": "book",
        sample_command: "sample",
        f"{sample_command} --server http://127.0.0.1:1": "sample",
        f"{sample_command} --engine vllm": "vllm",
    }
    for line, extra in extras.items():
        (message,) = run_command("env/bin/cotlen", *line.split(), check=False).stderr.splitlines()
        assert f'pip install "cotlen[{extra}]==' in message
    message = run_command("env/bin/cotlen", "doctor", "--json").stdout
    (command,) = (row["detail"] for row in json.loads(message) if row["check"] == "run --slurm")
    run_command("sh", "-c", f"env/bin/{command}")
    run_command("env/bin/python", "-c", "import submitit")


def link_torch(site_packages):
    """Link this environment's torch and its CUDA libraries, which take minutes to unpack."""
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.startswith(("torch", "functorch", "nvidia", "triton", "cuda")):
            (site_packages / path.name).symlink_to(path)


def test_a_wheel_builds_the_book_with_its_extra(run_command, tmp_path):
    run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    url = next(tmp_path.glob("*.whl")).as_uri()
    run_command(sys.executable, "-m", "venv", "env")
    link_torch(next(tmp_path.glob("env/lib/*/site-packages")))
    run_command("env/bin/pip", "install", "--no-compile", f"cotlen[book] @ {url}")
    run_command("env/bin/cotlen", "book", "introduction")
    assert "figcaption" in (tmp_path / "_build/html/notebooks/01_introduction.html").read_text()
    (wheel_path,) = (tmp_path / "_build/html/wheels").iterdir()
    assert wheel_path.name in (tmp_path / "_build/html/book/install.html").read_text()
