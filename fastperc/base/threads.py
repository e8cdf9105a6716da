"""Ordinary threads, started per call, so that forks and concurrent callers are safe."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fastperc.base.system import cores

A = TypeVar("A")
B = TypeVar("B")


def threads_for(values: int, threads: int | None = None) -> int:
    """How many threads a pass over so many values repays."""
    return 1 if values < 1 << 21 else threads or cores()


def lazy_map(function: Callable[[A], B], items: Iterable[A], threads: int) -> Iterator[B]:
    """`map`, in order, with at most `threads` items under way beyond the one being handed over."""
    if threads <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        pending: deque[Future[B]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def parallel_map(function: Callable[[A], B], items: Sequence[A], threads: int) -> list[B]:
    """`map`, all at once. The caller works too, so a short job need not wait for a thread to get a core."""
    helpers = min(threads, len(items)) - 1
    if helpers < 1:
        return [function(item) for item in items]
    left = deque(enumerate(items))
    results = {}

    def work() -> None:
        while True:
            try:
                n, item = left.popleft()
            except IndexError:
                return
            results[n] = function(item)

    pool = ThreadPoolExecutor(helpers)
    try:
        helping = [pool.submit(work) for _ in range(helpers)]
        work()
        for future in helping:
            future.result()
    finally:
        left.clear()  # after a failure or Ctrl-C, the helpers take nothing more
        pool.shutdown(wait=False)
    return [results[n] for n in range(len(items))]


def prefetched(items: Iterator[A]) -> Iterator[A]:
    """The same items, each made on another thread while the caller works on the one before."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
    finally:
        pool.shutdown(wait=False)


def spans(count: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
