"""Reaching a Dask cluster, and parts of a data set that live on its workers."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Generic, TypeVar

from fastperc import __version__
from fastperc.base.parts import Parts
from fastperc.errors import FastpercError, SettingsError, require

require("distributed", "dask", "Training on a cluster")

import distributed  # noqa: E402
from distributed import Client, Future  # noqa: E402

P = TypeVar("P", covariant=True)
T = TypeVar("T")
_WAIT_SECONDS = 8


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    """A client of the cluster at `scheduler`, or of a new one whose `workers` listen on loopback only."""
    with ExitStack() as stack:
        address = scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",  # Dask serves HTTP even without its dashboard
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,  # it would count the mapped cache, which the system can page out
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = stack.enter_context(Client(address, timeout=_WAIT_SECONDS))
        except (OSError, ValueError) as error:
            raise FastpercError(
                f"No Dask scheduler answers at {scheduler} ({error}). Is `dask scheduler` running there?"
            ) from None
        yield client


class Call(Generic[T]):
    """A function that travels inside its task, so that no worker's death can lose what it holds."""

    def __init__(self, function: Callable[..., T]) -> None:
        self.function = function

    def __call__(self, *args: object) -> T:
        return self.function(*args)


class Cluster:
    """A client whose workers are there, and have this version of fastperc."""

    def __init__(self, client: Client | None) -> None:
        try:
            self.client = client or distributed.get_client()
        except ValueError:
            raise SettingsError("A Dask collection needs a cluster. Pass client=distributed.Client(...).") from None
        try:
            self.client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            address = self.client.scheduler.address
            raise FastpercError(f"The cluster has no workers. Start one with: dask worker {address}") from None
        # A lambda travels by value, so it runs even where fastperc is missing.
        versions = self.client.run(lambda: __import__("fastperc").__version__, on_error="return")
        for worker, version in versions.items():
            if version != __version__:
                raise FastpercError(f"The worker at {worker} needs fastperc {__version__}, but reports: {version}")
        self.workers = sorted(versions)

    def submit(self, function: Callable[..., object], *args: object, place: int | None = None) -> Future:
        """Start a task. Those of one `place` go to one worker, as long as it lives."""
        where = (
            {} if place is None else {"workers": [self.workers[place % len(self.workers)]], "allow_other_workers": True}
        )
        return self.client.submit(Call(function), *args, key=f"fastperc-{os.urandom(8).hex()}", **where)

    def gather(self, futures: Sequence[Future]) -> list[T]:
        try:
            return self.client.gather(list(futures))
        except (distributed.KilledWorker, distributed.CancelledError, distributed.comm.CommClosedError) as error:
            raise FastpercError(f"The cluster could not finish a task: {error}") from None


class Remote(Parts[P]):
    """Parts on a cluster. Part n lives at place n, and its tasks go there."""

    def __init__(self, cluster: Cluster, futures: Sequence[Future]) -> None:
        self.cluster, self.futures = cluster, futures

    def map(self, function: Callable[[P], T]) -> Parts[T]:
        return Remote(self.cluster, self._submitted(function))

    def _submitted(self, function: Callable[[P], T]) -> list[Future]:
        return [self.cluster.submit(function, one, place=n) for n, one in enumerate(self.futures)]

    def each(self, function: Callable[[P], T]) -> list[T]:
        return self.cluster.gather(self._submitted(function))

    def first(self, function: Callable[[P], T]) -> T:
        return Remote[P](self.cluster, self.futures[:1]).each(function)[0]

    def together(self, function: Callable[[Sequence[P]], T]) -> T:
        results: list[T] = self.cluster.gather([self.cluster.submit(function, list(self.futures), place=0)])
        return results[0]
