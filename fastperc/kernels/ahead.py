"""Compiling on the other cores what a job will need next.

Numba compiles one function at a time in a process. So worker processes compile the job's later kernels into the disk
cache, where this process finds them. If a worker fails, this process compiles what is missing once it needs it.
With no core to spare it compiles the whole list itself, so that later jobs of the kind need not wait.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fastperc.base.digests import PACKAGE
from fastperc.base.system import cores
from fastperc.kernels.cache import DiskCache, folder
from fastperc.kernels.jit import skip_extensions
from fastperc.kernels.usual import JOBS, Variant

_MOST_WORKERS = 3  # each takes about 200 MB
_PATIENCE = 60  # seconds

_unseen = dict(JOBS)
_crews: list["_Crew"] = []  # those that nothing has waited for yet


class _Crew:
    """This process and its workers. They take the numbers of a job's variants from one pipe, so none is done twice."""

    def __init__(self, job: str, under_way: Variant) -> None:
        self.job, self.variants = job, JOBS[job].variants
        missing = [n for n, one in enumerate(self.variants) if one != under_way and not _is_cached(one)]
        self.queue, entrance = os.pipe()
        os.write(entrance, bytes(missing))
        os.close(entrance)
        self.workers: list[subprocess.Popen[bytes]] = []
        with suppress(OSError):
            for _ in range(min(_spare_cores(), len(missing), _MOST_WORKERS)):
                self.workers.append(self._start_worker())
        for worker in self.workers:  # the job may find all that it needs in the cache, and never wait for them
            threading.Thread(target=worker.wait, daemon=True).start()

    def _start_worker(self) -> subprocess.Popen[bytes]:
        paths = os.pathsep.join([*filter(os.path.isabs, sys.path), str(PACKAGE.parent)])
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, self.job],
            stdin=self.queue,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
        )

    def finish(self) -> None:
        _work(self.job, self.queue)
        for worker in self.workers:
            if not all(map(_is_cached, self.variants)):
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(_PATIENCE)
        self.dismiss()

    def dismiss(self) -> None:
        _crews.remove(self)
        os.close(self.queue)
        for worker in self.workers:
            worker.kill()
            worker.wait()


def _spare_cores() -> int:
    """None in a pool's process, whose siblings have the other cores, or in a program that only embeds Python."""
    is_python = os.path.basename(sys.executable or "").lower().startswith("python")
    return cores() - 1 if is_python and multiprocessing.parent_process() is None else 0


def _has_cache() -> bool:
    with suppress(OSError):
        return bool(folder())
    return False


def _is_cached(variant: Variant) -> bool:
    return DiskCache(variant.kernel).has(variant.types)


def _work(job: str, queue: int) -> None:
    while number := os.read(queue, 1):
        kernel, types = JOBS[job].variants[number[0]]
        type(kernel).compile(kernel, types)  # Numba's own method, which starts no further crew


def _finish_crews_with(variant: Variant) -> None:
    for crew in [crew for crew in _crews if variant in crew.variants]:
        crew.finish()


@contextmanager
def compiling_ahead(kernel: object, types: tuple[object, ...]) -> Iterator[None]:
    """Around the compiling of a kernel: wait for any crew that has it in hand, or start one if it is a job's sign.

    The caller holds Numba's compiler lock, which also guards the crews.
    """
    wanted = Variant(kernel, types)
    try:
        _finish_crews_with(wanted)
        for name, job in list(_unseen.items()):
            if (kernel in job.signs or wanted in job.signs) and _has_cache() and not _is_cached(wanted):
                del _unseen[name]
                _crews.append(_Crew(name, wanted))
        yield
        _finish_crews_with(wanted)
    except BaseException:  # such as Ctrl-C
        for crew in list(_crews):
            crew.dismiss()
        raise


if __name__ == "__main__":
    gc.disable()
    skip_extensions()
    _work(sys.argv[1], sys.stdin.fileno())
    os._exit(0)  # the teardown would keep the job waiting
