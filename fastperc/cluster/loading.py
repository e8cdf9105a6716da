"""Reading a training set on a cluster. Workers read their own files or partitions; no row reaches the client."""

import os
import socket
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from fastperc.base import limits
from fastperc.cluster.client import Call, Client, Cluster, Future, Remote
from fastperc.cluster.dealing import dealt
from fastperc.errors import DataError, SettingsError, prefix_errors
from fastperc.settings import Settings, flag
from fastperc.tables.inputs import Input, following, summary_of
from fastperc.tables.labelling import Labelled
from fastperc.tables.loading import Loaded, infer_schema, request_for
from fastperc.tables.matching import Needs
from fastperc.tables.readers.plan import Request
from fastperc.tables.reading import FileReader
from fastperc.tables.schema import Schema
from fastperc.tables.source import Source
from fastperc.tables.table import Table

_LOCAL_ONLY = ("kernel", "penalty", "holdout")


def is_collection(given: Input) -> bool:
    return hasattr(given.matrix, "dask") or hasattr(given.source.paths, "dask")


def load_shards(
    client: Client | None,
    given: Input,
    settings: Settings,
    earlier: Schema | None,
    classes: Sequence[object],
    has_validation: bool,
) -> Loaded:
    for name in _LOCAL_ONLY if has_validation else (*_LOCAL_ONLY, "calibrate"):
        if getattr(settings, name):
            advice = "Give --validation FILE" if name in ("holdout", "calibrate") else "Drop it"
            raise SettingsError(f"{flag(name)} cannot be distributed. {advice}, or train on one machine.")
    cluster = Cluster(client)
    request = request_for(earlier, given.source, Needs())
    if given.is_files:
        tables = _read_files(cluster, given.source, request, settings.memory)
    else:
        tables = _read_partitions(cluster, given, request)
    options = replace(given.source, paths=[])
    schema, labelled, summaries = infer_schema(tables, options, settings, earlier, classes)
    rows = sum(summary.rows for summary in summaries)
    return Loaded(schema, dealt(cast(Remote[Labelled], labelled), schema, rows, settings.memory), summaries)


def _list_files(source: Source) -> list[str]:
    with prefix_errors(f"worker on {socket.gethostname()}"):
        return source.files()


def _read_file(path: str, source: Source, request: Request, memory: int | None) -> Table:
    with prefix_errors(f"worker on {socket.gethostname()}"):
        return FileReader(path, source, request, memory or limits.default_memory(), 1).read()


def _read_files(cluster: Cluster, source: Source, request: Request, memory: int | None) -> Remote[Table]:
    if "-" in source.patterns():
        raise DataError("Workers cannot read standard input. Name files that they can see.")
    source = replace(
        source,
        paths=[os.path.abspath(path) for path in source.patterns()],
        labels=source.labels and os.path.abspath(source.labels),
        cache_dir=source.cache_dir and os.path.abspath(source.cache_dir),
    )
    listings: list[list[str]] = cluster.gather([cluster.submit(partial(_list_files, source))])
    first, *others = listings[0]
    tables = [cluster.submit(partial(_read_file, first, source, request, memory), place=0)]
    request = following(request, Remote[Table](cluster, tables).first(summary_of))
    tables += [
        cluster.submit(partial(_read_file, path, source, request, memory), place=n) for n, path in enumerate(others, 1)
    ]
    return Remote(cluster, tables)


def _read_partition(options: Source, request: Request, number: int, X: Any, y: object, weights: object) -> Table | None:
    if not len(X):
        return None
    name = f"partition {number}"
    given = (
        Input(replace(options, paths=X), None, y, weights) if hasattr(X, "columns") else Input(options, X, y, weights)
    )
    with prefix_errors(name):
        table = given.read_memory(request, 1)
    return replace(table, origin=table.origin._replace(name=name))


def _read_partitions(cluster: Cluster, given: Input, request: Request) -> Remote[Table]:
    from dask import delayed

    options = replace(given.source, paths=[])
    tasks = [
        delayed(Call(partial(_read_partition, options, request, n)))(*own) for n, own in enumerate(_partitions(given))
    ]
    futures: list[Future] = cluster.client.compute(tasks)
    is_filled = Remote[Table | None](cluster, futures).each(lambda table: table is not None)
    if not any(is_filled):
        raise DataError("X has no rows.")
    return Remote(cluster, [future for future, filled in zip(futures, is_filled, strict=True) if filled])


def _partitions(given: Input) -> list[tuple[object, ...]]:
    """Matching blocks of rows of X, y and the weights."""
    if not is_collection(given):
        raise DataError("A cluster reads its own rows. Pass paths, a Dask array or a Dask data frame.")
    X: Any = given.source.paths if given.matrix is None else given.matrix
    X = X.rechunk({1: -1}) if hasattr(X, "rechunk") and X.ndim == 2 else X

    def blocks(values: Any) -> Sequence[object]:
        if values is None:
            return [None] * X.npartitions
        if not hasattr(values, "dask"):
            raise DataError("With a Dask collection, y and sample_weight are Dask collections or column names.")
        if hasattr(values, "rechunk") and hasattr(X, "chunks") and values is not X and values.shape == X.shape[:1]:
            values = values.rechunk(X.chunks[:1])
        if values.npartitions != X.npartitions:
            raise DataError(f"X has {X.npartitions} partitions, but y or sample_weight has {values.npartitions}.")
        # Dask's optimiser would fuse small partitions, and those of X in another way than those of y.
        found = values.to_delayed(optimize_graph=False)
        return list(found.ravel()) if isinstance(found, np.ndarray) else found

    return list(zip(blocks(X), blocks(given.y), blocks(given.weights), strict=True))
