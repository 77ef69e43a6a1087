"""The sandbox's entry point: set resource limits, evaluate the calls, and write their values as JSON."""

import json
import os
import resource
import sys
from typing import Any


def serialize_node(node: Any) -> list[Any]:
    """Convert a LeetCode linked list or tree to the list that its tests construct it from."""
    values, queue = [], [node]
    for node in queue:
        values.append(None if node is None else node.val)
        if node is not None:
            queue += [node.next] if hasattr(node, "next") else [node.left, node.right]
    while values and values[-1] is None:
        values.pop()
    return values


def main() -> None:
    request = json.load(sys.stdin)
    results_fd = os.dup(1)
    null_fd = os.open(os.devnull, os.O_RDWR)
    limits = {
        "CPU": request["seconds"],
        "AS": request["memory"],
        "FSIZE": request["output"],
        "CORE": 0,
        "NOFILE": 32,
    }
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))
    for stream in (0, 1, 2):
        os.dup2(null_fd, stream)
    sys.setrecursionlimit(100_000)
    sys.path.append("/packages")
    namespace: dict[str, Any] = {"__name__": "solution"}
    sys.modules["solution"] = type(sys)("solution")  # dataclasses look their module up
    exec(request["prelude"], namespace)
    exec(request["program"], namespace)
    texts = [json.dumps(eval(call, namespace), default=serialize_node) for call in request["calls"]]
    with os.fdopen(results_fd, "w") as file:
        file.write(f"[{','.join(texts)}]")


if __name__ == "__main__":
    main()
