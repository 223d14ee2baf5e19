"""An ordered, parallel map in bounded memory."""

import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from fastnb.likelihoods.base import check_n_jobs
from fastnb.runtime.threads import choose_thread_count

_MAX_WORKERS = 4  # one thread consumes the results, and cannot keep up with more


@contextlib.contextmanager
def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Generator[Item], n_jobs: int | None
) -> Iterator[Iterator[Result]]:
    """``map(function, items)``, with one thread producing the items and others mapping them.

    Results and errors keep the order of the items. No thread outlives the block.
    """
    check_n_jobs(n_jobs)
    worker_count = min(choose_thread_count(n_jobs, 1e12), _MAX_WORKERS)
    if worker_count == 1:
        with contextlib.closing(items):
            yield map(function, items)
        return
    end: Any = object()
    producer, workers = ThreadPoolExecutor(1), ThreadPoolExecutor(worker_count)

    def process_item(item: Future[Item]) -> Any:
        return end if item.result() is end else function(item.result())

    def iter_results() -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        while True:
            while len(pending) <= worker_count:
                pending.append(workers.submit(process_item, producer.submit(next, items, end)))
            if (result := pending.popleft().result()) is end:
                return
            yield result

    try:
        yield iter_results()
    finally:
        producer.shutdown(cancel_futures=True)
        workers.shutdown(cancel_futures=True)
        items.close()
