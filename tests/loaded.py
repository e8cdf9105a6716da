"""What a source is read as, before any feature is fitted."""

import csv
import io
import warnings
from typing import NamedTuple

import numpy as np
from helpers import write

from fastperc.errors import FastpercWarning
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.inputs import Input
from fastperc.tables.loading import load_like, load_training
from fastperc.tables.source import Source, is_frame


class Read(NamedTuple):
    examples: Examples
    warnings: str

    @property
    def schema(self):
        return self.examples.schema

    @property
    def roles(self):
        return dict(zip(self.schema.columns.names, self.schema.columns.roles, strict=True))

    @property
    def labels(self):
        return self.schema.labels.classes[self.examples.own(self.examples.labels)].tolist()

    def __getitem__(self, name):
        """A column's numbers, seconds or texts, with `None` for a missing number."""
        j = self.schema.columns.names.index(name)
        cells = []
        for table in self.examples.tables:
            if self.roles[name] in ("number", "time"):
                values = table.numbers(np.array([j]), slice(0, table.rows))[:, 0].tolist()
                cells += [None if value != value else value for value in values]
            else:
                cells += table.column(j).cells.tolist(slice(None))
        return cells

    def content(self):
        """All that a model can depend on."""
        used = [name for name, role in self.roles.items() if role not in ("ignored", "label")]
        return [(self.roles[name], self[name]) for name in used], self.labels

    def later(self, content, labelled=False, **options):
        return _recorded(lambda: load_like(self.schema, _input(content, "later", options), labelled))


def _input(content, name, options):
    if is_frame(content):
        return Input.of(Source(content, **options))
    if isinstance(content, tuple):
        paths = [write(f"{name}-{n}", part) for n, part in enumerate(content)]
        return Input.of(Source(paths, cache=False, **options))
    return Input.of(Source(write(name, content), cache=False, **options))


def _recorded(load):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FastpercWarning)
        examples = load()
    return Read(examples, "\n".join(str(one.message) for one in caught if one.category is FastpercWarning))


def read(content, **options):
    """`content` is a frame, a file's content, or a tuple of several files' contents."""
    given = _input(content, "data", options)
    return _recorded(lambda: load_training(given, Settings()).examples.first(lambda examples: examples))


def as_csv(columns, separator=",", **options):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator="\n", **options)
    writer.writerows([list(columns), *zip(*columns.values(), strict=True)])
    return file.getvalue()


def labelled(**columns):
    rows = len(next(iter(columns.values())))
    return {**columns, "label": [["no", "yes"][n % 2] for n in range(rows)]}


def column(cells, separator=",", **options):
    """A file with these cells as its column `a`, read."""
    return read(as_csv(labelled(size=[n % 5 for n in range(len(cells))], a=cells), separator), **options)


def training_rows(run):
    return run.setup.training.first(lambda data: data)


def mangled(content, rng):
    data = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at, kind = rng.integers(min(len(data), 200) if rng.random() < 0.5 else len(data)), rng.integers(4)
        piece = rng.choice(
            [b'"', b",", b"\n", b"\r", b":", b" ", b"-", b"e999", b"\0", b"\xff", b"#", b"9" * 30, b"nan"]
        )
        data[at : [at + 1, at, at + 9, len(data)][kind]] = bytes([rng.integers(256)]) if kind == 0 else piece or b"\0"
    return bytes(data)
