"""Caching for functions of a task, which a study calls with the same arguments for each of its runs."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from cotlen.tasks.task import Task


def cache_for_built_in_tasks[Function: Callable[..., Any]](function: Function) -> Function:
    """Cache `function`, whose first argument is a `Task`, by the `repr` of its arguments.

    A user's task is never cached, because a notebook can edit its class in place.
    """
    results: dict[str, Any] = {}

    @wraps(function)
    def dispatch(task: Task, *arguments: Any) -> Any:
        if not type(task).__module__.startswith("cotlen.tasks."):
            return function(task, *arguments)
        key = repr((task, arguments))  # settings may hold lists, which have no hash
        if key not in results:
            results[key] = function(task, *arguments)
        return results[key]

    return cast(Function, dispatch)
