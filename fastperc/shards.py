"""A training set that lives on a Dask cluster. Workers read their own shards; no row reaches the client."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from fastperc import __version__, limits
from fastperc.arrays import Array
from fastperc.data.columns import Request
from fastperc.data.dataset import Dataset
from fastperc.data.loading import Given, agree, following, require_both_sides
from fastperc.data.reading import about, read_columns, read_file, read_memory
from fastperc.data.schema import Schema
from fastperc.data.source import Source
from fastperc.data.table import Facts, Part, Table
from fastperc.errors import DataError, FastpercError, SettingsError, require
from fastperc.mixing import learner_for
from fastperc.settings import Settings, flag

require("distributed", "dask", "Training on a cluster")

import distributed  # noqa: E402
from dask.sizeof import sizeof  # noqa: E402

_LOCAL_ONLY = ("kernel", "penalty", "holdout")
_WAIT_SECONDS = 8


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[Any]:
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
            client = stack.enter_context(distributed.Client(address, timeout=_WAIT_SECONDS))
        except (OSError, ValueError) as error:
            raise FastpercError(
                f"No Dask scheduler answers at {scheduler} ({error}). Is `dask scheduler` running there?"
            ) from None
        yield client


class Shards:
    """Stands in for a `Dataset` wherever rows themselves are not needed."""

    def __init__(
        self, client: Any, schema: Schema, parts: Sequence[Part], futures: list[Any], notes: list[str]
    ) -> None:
        self.client, self.schema, self.tables, self.futures, self.notes = (client, schema, parts, futures, notes)
        self.counts = np.array(self.each_part(Dataset.class_counts))
        self.count = self.total = int(self.counts.sum())
        self.nbytes = sum(part.facts.rows * part.facts.width for part in parts)

    learner = staticmethod(learner_for)

    def class_counts(self) -> Array:
        return self.counts.sum(axis=0)

    def each_part(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return self.each_shard(_without_number, function, *args)

    def each_shard(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """`function(shard, its number, *args)` for each shard, on the worker that holds it."""
        call = _Call(function, args)
        return _gather(
            self.client, self.client.map(call, self.futures, range(len(self.futures)), key="fastperc", pure=False)
        )


class _Call:
    """Arguments that travel inside their task, so that no worker's death can lose them."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args

    def __call__(self, *first: Any) -> Any:
        return self.function(*first, *self.args)


def _without_number(data: Dataset, _: int, function: Callable[..., Any], *args: Any) -> Any:
    return function(data, *args)


def _gather(client: Any, futures: Any) -> Any:
    try:
        return client.gather(futures)
    except (distributed.KilledWorker, distributed.CancelledError, distributed.comm.CommClosedError) as error:
        raise FastpercError(f"The cluster could not finish a task: {error}") from None


class _FileTable(Table):
    """If Dask moves it, only the way to read it travels."""

    recipe: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_shard, (*self.recipe, self.facts)


@sizeof.register(Dataset)
def _dataset_size(data: Dataset) -> int:
    return int(data.nbytes)  # this keeps each task on the worker that has its rows


def _read_shard(
    path: str, source: Source, request: Request, memory: int | None, expected: Facts | None = None
) -> Table:
    with about(f"worker on {socket.gethostname()}"):
        table = _FileTable(**vars(read_file(path, source, request, memory or limits.default_memory(), 1)))
        if expected is not None and table.facts != expected:
            raise DataError(f"{path}: it is not as it was when training began.")
    table.recipe = path, source, request, memory
    return table


def _list_files(source: Source) -> list[str]:
    with about(f"worker on {socket.gethostname()}"):
        return source.files()


def _read_partition(X: Any, y: Any, weights: Any, request: Request, number: int) -> Table:
    with about(f"partition {number}"):
        return replace(read_memory(X, y, weights, request, 1), name=f"partition {number}")


def _part(table: Table) -> Part:
    return Part(table.name, table.facts, table.cache)


def _dataset(table: Table, schema: Schema, memory: int | None) -> Dataset:
    return Dataset(schema, [table], memory or limits.default_memory())


def _partitions(given: Given) -> list[tuple[Any, ...]]:
    """Matching blocks of rows of X, y and the weights. A name, or nothing, goes with every block."""
    X = given.X
    if not hasattr(X, "dask"):
        raise DataError("A cluster reads its own rows. Pass paths, a Dask array or a Dask data frame.")
    X = X.rechunk({1: -1}) if hasattr(X, "rechunk") and X.ndim == 2 else X

    def blocks(values: Any) -> Any:
        if not hasattr(values, "dask"):
            if not isinstance(values, str | None):
                raise DataError("With a Dask collection, y and sample_weight are Dask collections or column names.")
            return [values] * X.npartitions
        if hasattr(values, "rechunk") and hasattr(X, "chunks") and values is not X and values.shape == X.shape[:1]:
            values = values.rechunk(X.chunks[:1])
        if values.npartitions != X.npartitions:
            raise DataError(f"X has {X.npartitions} partitions, but y or sample_weight has {values.npartitions}.")
        delayed = values.to_delayed()
        return delayed.ravel() if isinstance(delayed, np.ndarray) else delayed

    return list(zip(blocks(X), blocks(given.y), blocks(given.weights), strict=True))


def _workers(client: Any) -> list[str]:
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError:
        raise FastpercError(
            f"The cluster has no workers. Start one with: dask worker {client.scheduler.address}"
        ) from None
    # A lambda travels by value, so it runs even where fastperc is missing.
    versions = client.run(lambda: __import__("fastperc").__version__, on_error="return")
    for worker, version in versions.items():
        if version != __version__:
            raise FastpercError(f"The worker at {worker} needs fastperc {__version__}, but reports: {version}")
    return sorted(versions)


def load_shards(
    client: Any, given: Given, settings: Settings, earlier: Schema | None, classes: Sequence[Any], validated: bool
) -> Shards:
    for name in (*_LOCAL_ONLY, *(() if validated else ("calibrate",))):
        if getattr(settings, name):
            advice = "Give --validation FILE" if name in ("holdout", "calibrate") else "Drop it"
            raise SettingsError(f"{flag(name)} cannot be distributed. {advice}, or train on one machine.")
    try:
        client = client or distributed.get_client()
    except ValueError:
        raise SettingsError("A Dask collection needs a cluster. Pass client=distributed.Client(...).") from None
    workers, source = _workers(client), given.source()
    if source is not None:
        if "-" in source.patterns():
            raise DataError("Workers cannot read standard input. Name files that they can see.")
        here = {
            name: getattr(source, name) and os.path.abspath(getattr(source, name)) for name in ("labels", "cache_dir")
        }
        source = replace(source, paths=[os.path.abspath(path) for path in source.patterns()], **here)

    def submit(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return client.submit(_Call(function, args), key=f"fastperc-read-{os.urandom(8).hex()}", **options)

    def read_files(source: Source, request: Request) -> list[Any]:
        files = _gather(client, submit(_list_files, source))
        if not (request.columns or request.width):
            first = _gather(client, submit(read_columns, files[0], source, request))
            notes[:], request = first.notes, following(request, first)
        return [
            submit(_read_shard, path, source, request, settings.memory, workers=[worker], allow_other_workers=True)
            for path, worker in zip(files, cycle(workers))
        ]

    def read_partitions(source: Source | None, request: Request) -> list[Any]:
        from dask import delayed

        blocks = _partitions(given._replace(y=given.X.columns[source.label]) if source else given)

        def start(number: int, request: Request) -> Any:
            return delayed(_Call(_read_partition, (request, number)))(*blocks[number])

        first = client.compute(start(0, request))
        request = following(request, _gather(client, client.submit(_part, first, pure=False)).facts)
        return [first, *client.compute([start(number, request) for number in range(1, len(blocks))])]

    def read(source: Source | None, request: Request) -> list[Part]:
        tables[:] = read_files(source, request) if source and source.paths else read_partitions(source, request)
        parts[:] = _gather(client, client.map(_part, tables, pure=False))
        return parts

    notes: list[str] = []
    parts: list[Part] = []
    tables: list[Any] = []
    schema, more = agree(read, source, settings, earlier, classes)
    filled = [table for table, part in zip(tables, parts, strict=True) if part.facts.rows]
    futures = client.map(_Call(_dataset, (schema, settings.memory)), filled, key="fastperc-shard", pure=False)
    shards = Shards(client, schema, parts, futures, notes + more)
    if schema.labels.is_binarised and not earlier:
        require_both_sides(shards.class_counts())
    return shards
