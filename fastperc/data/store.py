"""Arrays that grow batch by batch, on disk or in memory."""

import io
import mmap
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastperc.arrays import Array, frozen

_HEADER_BYTES = 128  # of a .npy file; the data after it starts on a cache line


class Spool:
    """An array that grows at its end, as a .npy file, and widens its type when a batch needs that."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.dtype, self.size = file, np.dtype(np.uint8), 0
        self.tail: tuple[int, ...] = ()
        self.rows = 0
        file.write(bytes(_HEADER_BYTES))

    def append(self, batch: Array) -> None:
        dtype = np.promote_types(self.dtype, batch.dtype)
        if dtype != self.dtype:
            self._widen(dtype)
        self.file.write(np.ascontiguousarray(batch, dtype).reshape(-1).data)
        self.size, self.rows, self.tail = self.size + batch.size, self.rows + len(batch), batch.shape[1:]

    def _widen(self, dtype: np.dtype[Any]) -> None:
        """In place, from the end backwards, so that nothing unread is overwritten."""
        step = 1 << 20
        for start in reversed(range(0, self.size, step)):
            self.file.seek(_HEADER_BYTES + start * self.dtype.itemsize)
            old = np.frombuffer(self.file.read(min(step, self.size - start) * self.dtype.itemsize), self.dtype)
            self.file.seek(_HEADER_BYTES + start * dtype.itemsize)
            self.file.write(old.astype(dtype).data)
        self.dtype = dtype
        self.file.seek(_HEADER_BYTES + self.size * dtype.itemsize)

    def finish(self) -> Array:
        shape = (self.rows, *self.tail)
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": shape}
        self.file.seek(0)
        np.lib.format.write_array_header_1_0(self.file, header)
        assert self.file.tell() == _HEADER_BYTES
        self.file.flush()
        if isinstance(self.file, io.BytesIO):
            buffer: Any = self.file.getvalue()
        else:
            buffer = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ)
        return frozen(np.frombuffer(buffer, self.dtype, self.size, _HEADER_BYTES).reshape(shape))


class Store:
    """Where a table's arrays grow: as files in `folder`, else in memory until they pass `memory` bytes."""

    def __init__(self, folder: Path | None, memory: int) -> None:
        self.folder, self.room = folder, memory
        self.spools: dict[str, Spool] = {}

    def append(self, name: str, batch: Array) -> None:
        if name not in self.spools:
            self.spools[name] = Spool(io.BytesIO() if self.folder is None else _private(self.folder / f"{name}.npy"))
        spool = self.spools[name]
        if isinstance(spool.file, io.BytesIO):
            itemsize = max(spool.dtype.itemsize, batch.itemsize)
            self.room -= (spool.size + batch.size) * itemsize - spool.size * spool.dtype.itemsize
            if self.room < 0:
                held, spool.file = spool.file, tempfile.TemporaryFile()  # noqa: SIM115 - see `close`
                spool.file.write(held.getbuffer())
        spool.append(batch)

    def finish(self) -> dict[str, Array]:
        return {name: spool.finish() for name, spool in self.spools.items()}

    def close(self) -> None:
        for spool in self.spools.values():
            spool.file.close()


def _private(path: Path) -> IO[bytes]:
    path.touch(0o600)
    return path.open("r+b")
