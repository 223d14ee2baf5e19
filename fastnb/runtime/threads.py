"""One shared pool that runs serial, GIL-free kernels side by side.

Numba's own threading layer is never touched: it aborts the process under concurrent callers or
after a fork.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

# Work is counted in rough nanoseconds of one core.
WORK_PER_THREAD = 70_000  # below this, waking a thread costs more than it saves
WORK_PER_STEP = 4_000_000  # Ctrl-C waits for one step

_local = threading.local()


@functools.cache
def _count_cores() -> int:
    try:
        import joblib
    except RuntimeError:  # no pool can be imported once the interpreter is exiting
        return 1
    return joblib.cpu_count()


@functools.cache
def _get_pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(1, _count_cores() - 1), "fastnb")  # the caller works too


def _reset_after_fork() -> None:
    _get_pool.cache_clear()
    _count_cores.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def choose_thread_count(n_jobs: int | None, work: float) -> int:
    """How many threads to give an amount of work."""
    useful_threads = int(work // WORK_PER_THREAD)
    if useful_threads < 2 or n_jobs == 1 or getattr(_local, "failures", None) is not None:
        return 1
    allowed = _count_cores()
    for variable in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        limit = os.environ.get(variable, "").split(",")[0].strip()
        if limit.isdecimal() and int(limit):
            allowed = min(allowed, int(limit))
    if n_jobs is not None:
        allowed = min(allowed, n_jobs if n_jobs > 0 else allowed + 1 + n_jobs)
    return max(1, min(allowed, useful_threads))


def run_parallel[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> list[Result]:
    """``[task(item) for item in items]`` on several threads, the caller's among them."""
    if n_threads < 2 or len(items) < 2:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = list(range(len(items)))[::-1]
    failures: list[BaseException] = []

    def work() -> None:
        _local.failures = failures
        try:
            while not failures:
                try:
                    index = pending.pop()
                except IndexError:
                    return
                results[index] = task(items[index])
        except BaseException as error:
            failures.append(error)
        finally:
            _local.failures = None

    futures = []
    try:
        try:
            for _ in range(min(n_threads, len(items)) - 1):
                futures.append(_get_pool().submit(work))
        except RuntimeError:  # the interpreter is exiting, or is out of threads
            pass
        work()
        for future in futures:
            if not future.cancel():
                future.result()
    except BaseException as error:  # Ctrl-C while waiting
        failures.append(error)
    if failures:
        raise failures[0]
    return results


def split_range(count: int, parts: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into at most `parts` near-equal spans that start on a multiple."""
    units = -(-count // multiple)
    parts = min(max(parts, 1), units)
    return list(pairwise([*(i * units // parts * multiple for i in range(parts)), count]))


def split_decreasing(
    count: int, n_threads: int, work_per_item: float, multiple: int, max_size: int
) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into spans that shrink, so that unequal threads end together."""
    min_size = min(2 * WORK_PER_THREAD / work_per_item, count / n_threads)
    max_size = min(max_size, int(WORK_PER_STEP / work_per_item) + 1)
    edges = [0]
    while edges[-1] < count:
        size = (count - edges[-1]) / (n_threads + 1) if n_threads > 1 else count
        size = -int(-min(max(size, min_size), max_size) // multiple) * multiple
        for _ in range(n_threads):
            edges.append(min(edges[-1] + size, count))
    return [(start, stop) for start, stop in pairwise(edges) if start < stop]


def iter_row_ranges(
    start: int, stop: int, work_per_row: float, least: int = 1
) -> Iterator[tuple[int, int]]:
    """Spans of rows short enough to interrupt. They end early once a sibling task has failed."""
    size = max(1, int(WORK_PER_STEP / work_per_row) // least) * least
    for first in range(start, stop, size):
        if getattr(_local, "failures", None):
            raise InterruptedError("Another task of this call has failed.")
        yield first, min(first + size, stop)
