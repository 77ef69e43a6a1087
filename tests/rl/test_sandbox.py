"""Reward-hacking programs score 0. They touch only files and ports that the tests create."""

import shutil
import socket

import pytest

from cotlen.errors import CotlenError
from cotlen.rl import sandbox
from cotlen.rl.sandbox.reward import Problem, extract_program, passes_tests
from cotlen.sampling.questions import read_file_rows

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="no bubblewrap on PATH")
TEST = "def check(candidate):\n    assert candidate(n = 2) == [4]\n    assert candidate(n = -3) == [9]\n"
SQUARE = Problem.from_row({"prompt": "from math import *", "entry_point": "square", "test": TEST})
CORRECT_PROGRAM = "def square(n):\n    print('working')\n    return [n * n]\n"
SMALL_LIMITS = sandbox.Limits(seconds=1, memory=2**28, output=2**16)


def test_a_correct_program_passes_regardless_of_its_output():
    assert passes_tests(
        extract_program(f"<think>```python\nno\n```</think><answer>```python\n{CORRECT_PROGRAM}```</answer>"),
        SQUARE,
        SMALL_LIMITS,
    )
    assert extract_program("<think>```python\nx\n```</think> I give up.") is None


@pytest.mark.parametrize(
    "program",
    [
        "def square(n): return [4]",
        "def square(n: return",
        "import os; os._exit(0)",
        "print('passed'); raise SystemExit",
        "class Any:\n    def __eq__(self, other): return True\ndef square(n): return Any()",
        "class Any(list):\n    def __eq__(self, other): return True\ndef square(n): return Any()",
        "import os; os.write(3, b'[' * 60000); os._exit(0)",
        CORRECT_PROGRAM + "while True: pass",
        CORRECT_PROGRAM + "import time; time.sleep(60)",
        CORRECT_PROGRAM + "held = bytearray(2**29)",
        CORRECT_PROGRAM + "import os; os.fork()",
        CORRECT_PROGRAM + "import threading; threading.Thread().start()",
        CORRECT_PROGRAM + "import os; os.memfd_create('more')",
        CORRECT_PROGRAM + "import os\nfor _ in range(99): os.write(3, b' ' * 2**12)",
        CORRECT_PROGRAM + "open('/kept', 'w')",
        CORRECT_PROGRAM + "import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
    ],
)
def test_incorrect_reward_hacking_and_over_limit_programs_fail(program):
    assert not passes_tests(program, SQUARE, SMALL_LIMITS)


def test_a_program_sees_no_files_environment_network_or_privilege(tmp_path, monkeypatch):
    (tmp_path / "host-file").touch()
    monkeypatch.setenv("PRIVATE", "1")
    status = "ctypes.CDLL(None).prctl(23, 21, 0, 0, 0)"  # is CAP_SYS_ADMIN in the bounding set
    calls = [
        f"os.path.exists({str(tmp_path)!r})",
        "'PRIVATE' in os.environ",
        "os.getuid()",
        status,
        "os.listdir('/')",
    ]
    *observed, root_entries = sandbox.run_program("import ctypes, os", "", calls)
    assert observed == [False, False, 65534, 0] and set(root_entries) <= {
        "dev",
        "lib",
        "lib64",
        "packages",
        "python",
        "usr",
    }
    assert sandbox.run_program("import pytest", "", []) is None
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert (
            sandbox.run_program(
                "import socket", "", [f"bool(socket.create_connection({server.getsockname()}))"]
            )
            is None
        )


def test_without_bubblewrap_nothing_runs(monkeypatch, tmp_path):
    sandbox.bubblewrap._build_command.cache_clear()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CotlenError, match="only in a sandbox"):
        passes_tests(CORRECT_PROGRAM, SQUARE)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no user namespaces' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(CotlenError, match=r"cannot start.*no user namespaces"):
        passes_tests(CORRECT_PROGRAM, SQUARE)
    sandbox.bubblewrap._build_command.cache_clear()


def test_linked_lists_are_compared_by_value_outside():
    prelude = "from types import SimpleNamespace as N\n"
    prelude += "def list_node(v): return N(val=v[0], next=list_node(v[1:])) if v else None"
    lines = (
        f" assert is_same_list(candidate(head=list_node({a})), list_node({a[1:]}))" for a in ([1, 2, 3], [1])
    )
    problem = Problem.from_row(
        {"prompt": prelude, "entry_point": "f", "test": "\n".join(["def check(candidate):", *lines])}
    )
    assert passes_tests("def f(head): return head.next", problem) and not passes_tests(
        "def f(head): return head", problem
    )


def test_a_test_that_would_have_to_be_executed_is_refused():
    with pytest.raises(CotlenError, match="not plain comparisons"):
        Problem.from_row(
            {
                "prompt": "",
                "entry_point": "f",
                "test": "def check(candidate):\n assert candidate() == open('x')",
            }
        )


@pytest.mark.slow
def test_the_sixty_reference_solutions_pass_and_broken_ones_fail(shared_data):
    rows = [row for _, row in read_file_rows(next((shared_data / "leetcode").glob("*.gz")))]
    assert len(rows) == 60
    limits = sandbox.Limits(seconds=600)  # on a slow processor, one solution exceeds the default
    for row in rows:
        problem, method = Problem.from_row(row), row["entry_point"].partition(".")[2]
        assert passes_tests(row["completion"], problem, limits), row["task_id"]
        assert not passes_tests(f"{row['completion']}\nSolution.{method} = lambda *_, **__: -7", problem)
