"""Arrays that grow batch by batch, in memory while they are small, and else as `.npy` files."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastperc.base.arrays import Array, frozen
from fastperc.base.system import map_file

_HEADER_BYTES = 128  # of a .npy file; the data after it starts on a cache line
_LEAST_MAPPED = 1 << 14  # a process may have only some 65,000 mappings
_MOST_HELD = 1 << 20  # of an array that will be written to a file anyway


def load_array(path: Path) -> Array:
    """A `.npy` file that `Store` wrote. If it is large, it is read on demand."""
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        start = file.tell()  # on Windows, mapping the file moves this
        size = os.fstat(file.fileno()).st_size
        data = file.read() if size < _LEAST_MAPPED else map_file(file.fileno(), size)[start:]
    return frozen(np.frombuffer(data, dtype).reshape(shape))


class _Spool:
    """An array that grows at its end, and widens its type when a batch needs that."""

    def __init__(self, dtype: np.dtype[Any], tail: tuple[int, ...]) -> None:
        self.dtype, self.tail = dtype, tail
        self.rows = self.size = 0
        self.place: io.BytesIO | Path = io.BytesIO(bytes(_HEADER_BYTES))

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        """A file is open only while it is written, as a table may have thousands of arrays."""
        if isinstance(self.place, Path):
            with self.place.open("r+b") as file:
                yield file
        else:
            yield self.place

    def move_to(self, path: Path) -> None:
        assert isinstance(self.place, io.BytesIO)
        path.touch(0o600)
        path.write_bytes(self.place.getbuffer())
        self.place = path

    def append(self, batch: Array) -> None:
        dtype = np.promote_types(self.dtype, batch.dtype)
        with self._opened() as file:
            if dtype != self.dtype:
                self._widen(file, dtype)
            file.seek(_HEADER_BYTES + self.size * dtype.itemsize)
            file.write(np.ascontiguousarray(batch, dtype).reshape(-1).data)
        self.size += batch.size
        self.rows += len(batch)

    def _widen(self, file: IO[bytes], dtype: np.dtype[Any]) -> None:
        """In place, from the end backwards, so that nothing unread is overwritten."""
        step = 1 << 20
        for start in reversed(range(0, self.size, step)):
            file.seek(_HEADER_BYTES + start * self.dtype.itemsize)
            old = np.frombuffer(file.read(min(step, self.size - start) * self.dtype.itemsize), self.dtype)
            file.seek(_HEADER_BYTES + start * dtype.itemsize)
            file.write(old.astype(dtype).data)
        self.dtype = dtype

    def finish(self) -> Array:
        shape = (self.rows, *self.tail)
        if isinstance(self.place, io.BytesIO):
            return frozen(np.frombuffer(self.place.getvalue(), self.dtype, self.size, _HEADER_BYTES).reshape(shape))
        with self._opened() as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": self.dtype.str, "fortran_order": False, "shape": shape}
            )
            assert file.tell() == _HEADER_BYTES
        return load_array(self.place)


class Store(ExitStack):
    """Where a table's arrays grow. Past `memory` bytes, they go to `folder` or else to a temporary one."""

    def __init__(self, memory: int, folder: Path | None = None) -> None:
        super().__init__()
        self._room, self._folder = memory, folder
        self._most_held = _MOST_HELD if folder else memory
        self._spools: dict[str, _Spool] = {}
        self._files: dict[tuple[object, ...], tuple[Path, Array]] = {}  # holding the array keeps its address its own
        self._file_count = 0
        self.callback(self._files.clear)

    def append(self, name: str, batch: Array) -> None:
        if name not in self._spools:
            self._spools[name] = _Spool(batch.dtype, batch.shape[1:])
        spool = self._spools[name]
        if isinstance(spool.place, io.BytesIO):
            held = spool.size * spool.dtype.itemsize
            needed = (spool.size + batch.size) * max(spool.dtype.itemsize, batch.itemsize)
            self._room -= needed - held
            if self._room < 0 or needed > self._most_held:
                spool.move_to(self._new_file())
                self._room += needed
        spool.append(batch)

    def _new_file(self) -> Path:
        if self._folder is None:
            self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self._file_count += 1
        return self._folder / f"{self._file_count}.npy"

    def finish(self, name: str) -> Array:
        spool = self._spools.pop(name)
        array = spool.finish()
        if isinstance(spool.place, Path):
            self._files[_identity(array)] = spool.place, array
        return array

    def discard(self) -> None:
        """Forget the arrays that are under way."""
        self._spools.clear()

    def has_room_for(self, size: int) -> bool:
        return size <= self._room

    def keep(self, array: Array) -> Array:
        """A whole array, moved to a file if it does not fit."""
        if array.nbytes <= min(self._room, self._most_held) or _identity(array) in self._files:
            self._room -= array.nbytes
            return array
        self.append("whole", array)
        return self.finish("whole")

    def file_of(self, array: Array) -> Path:
        """The file that holds this array. It is written now if there is none."""
        if _identity(array) in self._files:
            return self._files[_identity(array)][0]
        path = self._new_file()
        path.touch(0o600)
        np.save(path, np.ascontiguousarray(array))
        return path


def _identity(array: Array) -> tuple[object, ...]:
    return array.ctypes.data, array.shape, array.dtype
