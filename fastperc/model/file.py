"""The model file: one uncompressed .npz of plain arrays and JSON, as docs/model-file.md describes it.

A file is trusted for nothing. Whatever a kernel would rely on is checked before the model is handed over.
"""

import dataclasses
import json
import math
import tokenize
import typing
import zipfile
from typing import IO

import numpy as np

from fastperc import __version__
from fastperc.base.arrays import Array, frozen
from fastperc.base.stored import Json, Restorer, dump, need
from fastperc.errors import ModelError
from fastperc.features.registry import TRANSFORMS
from fastperc.features.transform import Transform
from fastperc.learners.families import FAMILIES
from fastperc.learners.protocol import State
from fastperc.model.migrations import MIGRATIONS
from fastperc.model.record import Record
from fastperc.settings import Settings

FORMAT, VERSION = "fastperc model", 2
_LEAST_PACKED = 1 << 16  # values in an array; smaller ones are stored whole, zeros and all
_FIELDS = [field.name for field in dataclasses.fields(Record) if field.name != "settings"]
_DAMAGE = (
    ValueError, LookupError, TypeError, AttributeError, EOFError, OSError, OverflowError, RuntimeError, SyntaxError,
    MemoryError, zipfile.BadZipFile, tokenize.TokenError,
)  # fmt: skip


def write(record: Record, file: IO[bytes]) -> None:
    arrays: dict[str, Array] = {}
    meta = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "settings": vars(record.settings) | {"threads": None, "memory": None},  # those suit this machine only
        "scaling": dump(record.state.scaling, "scaling", arrays),
        **{name: dump(getattr(record, name), name, arrays) for name in _FIELDS},
    }
    meta["packed"] = _pack(arrays)
    arrays["meta"] = np.frombuffer(json.dumps(meta, allow_nan=False).encode(), np.uint8)
    with zipfile.ZipFile(file, "w") as archive:  # np.savez can leave it open on a full disk
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _pack(arrays: dict[str, Array]) -> dict[str, Json]:
    """Replace each large array that has zeros by its other values and a mask. Returns the layouts of those."""
    layouts = {}
    for name, array in list(arrays.items()):
        if array.dtype != np.float64 or array.size < _LEAST_PACKED:
            continue
        if array.size - np.count_nonzero(array) > array.size // 64:  # the zeros outweigh a mask
            layouts[name] = {"shape": list(array.shape), "order": "C" if array.flags.c_contiguous else "F"}
            flat = (array if array.flags.c_contiguous else array.T).ravel()
            held = flat != 0
            arrays[name] = flat[held]
            arrays[f"{name}.mask"] = np.packbits(held)
    return layouts


def _unpack(arrays: dict[str, Array], layouts: dict[str, Json]) -> None:
    for name, layout in layouts.items():
        mask, size = arrays[f"{name}.mask"], math.prod(layout["shape"])
        need(0 <= 8 * mask.size - size < 8, name)
        flat = np.zeros(size)
        flat[np.unpackbits(mask, count=size).view(bool)] = arrays[name]
        arrays[name] = flat.reshape(layout["shape"], order=layout["order"])


def read(file: IO[bytes], name: str) -> Record:
    foreign = ModelError(f"{name} is not a fastperc model. Make one with: fastperc train DATA -o model.npz")
    try:
        if file.read(4) != b"PK\x03\x04":
            raise foreign
        with zipfile.ZipFile(file) as archive:
            if "meta.npy" not in archive.namelist():
                raise foreign
            # Without compression, no array can be larger than the file.
            need(all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist()), "its packing")
            meta = json.loads(_read_array(archive, "meta.npy").tobytes())
            if meta.get("format") != FORMAT:
                raise foreign
            if meta["version"] > VERSION:
                raise ModelError(
                    f"{name} has model format {meta['version']}, and fastperc {__version__} reads up to {VERSION}. "
                    "Upgrade fastperc."
                )
            arrays = {member.removesuffix(".npy"): _read_array(archive, member) for member in archive.namelist()}
        for version in range(meta["version"], VERSION):
            meta = MIGRATIONS[version](meta, arrays)
        return _record(meta, arrays)
    except ModelError:
        raise
    except _DAMAGE as error:
        raise ModelError(f"{name} is damaged ({error}). Restore it from a copy, or train again.") from None


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        need(not member.read(1), name)  # reading to the end also makes zipfile test its checksum
    return array


def _record(meta: Json, arrays: dict[str, Array]) -> Record:
    _unpack(arrays, meta.get("packed", {}))
    for name, array in arrays.items():
        if ".support" in name:
            arrays[name] = frozen(array)  # as rows always are, so that kernels compile once
    transforms = list({kind: None for kinds in TRANSFORMS.values() for kind in kinds})
    restore = Restorer(arrays, {State: FAMILIES, Transform: transforms})
    hints = typing.get_type_hints(Record)
    fields = {name: restore(hints[name], meta[name]) for name in _FIELDS if name in meta}
    record = Record(settings=Settings.of(**meta["settings"]), **fields)
    record.check()
    return record
