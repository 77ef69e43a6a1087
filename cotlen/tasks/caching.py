"""Caching for functions of a task, which a study calls with the same arguments for each of its runs."""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, cast

from cotlen.tasks.task import Task


def cache_for_built_in_tasks[Function: Callable[..., Any]](function: Function) -> Function:
    """Cache `function`, whose first argument is a `Task`, by the `repr` of its arguments.

    A user's task is never cached, because a notebook can edit whatever its methods read. Replacing a method of a
    built-in task starts a new entry.
    """
    results: dict[tuple[object, ...], Any] = {}

    @wraps(function)
    def dispatch(task: Task, *arguments: Any) -> Any:
        if not type(task).__module__.startswith("cotlen.tasks."):
            return function(task, *arguments)
        methods = (method.__code__ for method in vars(type(task)).values() if isfunction(method))
        key = (repr((task, arguments)), *methods)  # settings may hold lists, which have no hash
        if key not in results:
            results[key] = function(task, *arguments)
        return results[key]

    return cast(Function, dispatch)
