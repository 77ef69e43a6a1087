"""Concurrent requests to a server."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice


def map_concurrently[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], concurrency: int
) -> Iterator[tuple[int, Result]]:
    """Yield each item's index and result as it finishes. After an exception, no further item starts."""
    pending = enumerate(items)
    fatal_error = None
    running: dict[Future[Result], int] = {}
    pool = ThreadPoolExecutor(concurrency)
    try:
        while True:
            for index, item in islice(pending, 0 if fatal_error else concurrency - len(running)):
                running[pool.submit(function, item)] = index
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index = running.pop(future)
                fatal_error = fatal_error or future.exception()
                if not future.exception():  # requests in flight are kept even after a fatal error
                    yield index, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if fatal_error:
        raise fatal_error
