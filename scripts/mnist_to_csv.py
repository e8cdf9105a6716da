"""Write data/mnist_train.csv and data/mnist_test.csv from the IDX files in data/mnist."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl

from fastperc.base.arrays import Array
from fastperc.base.files import replacing

DATA = Path(__file__).resolve().parent.parent / "data"


def mnist(part: str) -> tuple[Array, Array]:
    """The pixels and labels of "train" or "test"."""
    prefix = DATA / "mnist" / {"train": "train", "test": "t10k"}[part]
    with gzip.open(f"{prefix}-images-idx3-ubyte.gz") as images, gzip.open(f"{prefix}-labels-idx1-ubyte.gz") as labels:
        pixels = np.frombuffer(images.read(), np.uint8, offset=16).reshape(-1, 784)
        return pixels.copy(), np.frombuffer(labels.read(), np.uint8, offset=8)


def write_csv(path: Path, X: Array, y: Array) -> None:
    with replacing(path) as file:
        pl.DataFrame(X).insert_column(0, pl.Series("label", y)).write_csv(file, include_header=False)


if __name__ == "__main__":
    for name in ("train", "test"):
        write_csv(DATA / f"mnist_{name}.csv", *mnist(name))
        print(f"Wrote data/mnist_{name}.csv")
