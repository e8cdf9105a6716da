"""The model file: one uncompressed .npz of plain arrays and JSON, as docs/model-file.md describes it.

A file is trusted for nothing. Whatever a kernel would rely on is checked here first.
"""

import dataclasses
import json
import math
import os
import tokenize
import types
import typing
import zipfile
from typing import Any

import numpy as np

from fastperc import __version__, limits
from fastperc.arrays import STORAGE, Array, Csr, check_csr, csr, frozen
from fastperc.calibration import Calibration
from fastperc.data.columns import CATEGORY, LABEL, NUMBER, ROLES, WEIGHT
from fastperc.data.schema import Schema
from fastperc.epochs import State
from fastperc.errors import ModelError
from fastperc.files import replacing
from fastperc.linear import LinearState
from fastperc.record import Epoch, Record
from fastperc.scaling import Scaling
from fastperc.settings import Settings
from fastperc.support import KernelState

FORMAT, VERSION = "fastperc model", 1
_DAMAGE = (
    ValueError, KeyError, TypeError, AttributeError, EOFError, OSError, OverflowError, RuntimeError, SyntaxError,
    MemoryError, zipfile.BadZipFile, tokenize.TokenError,
)  # fmt: skip


def save(record: Record, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, Any] = {}
    meta = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "schema": dataclasses.asdict(record.schema),
        "settings": vars(record.settings) | {"threads": None, "memory": None},  # those suit this machine only
        "epoch": record.epoch,
        "history": [vars(epoch) for epoch in record.history],
        "calibration": record.calibration and vars(record.calibration),
        "scaling": _split(record.state.scaling, "scaling", arrays),
        "state": _split(record.state, "state", arrays),
        "latest": record.latest and _split(record.latest, "latest", arrays),
    }
    arrays["meta"] = np.frombuffer(json.dumps(meta, allow_nan=False).encode(), np.uint8)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:  # np.savez can leave it open on a full disk
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _split(value: Any, prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Move a dataclass's arrays into `arrays`, and return its plain fields."""
    plain = {}
    for name, item in ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value)):
        if isinstance(item, Csr):
            arrays |= {f"{prefix}.{name}.{part}": getattr(item, part) for part in ("values", "indices", "starts")}
        elif isinstance(item, np.ndarray):
            arrays[f"{prefix}.{name}"] = item
        elif item is not None and name != "scaling":
            plain[name] = item
    return plain


def load(path: str | os.PathLike[str]) -> Record:
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}.") from None
    foreign = ModelError(f"{path} is not a fastperc model. Make one with: fastperc train DATA -o model.npz")
    try:
        with file:
            if file.read(4) != b"PK\x03\x04":
                raise foreign
            with zipfile.ZipFile(file) as archive:
                if "meta.npy" not in archive.namelist():
                    raise foreign
                # Without compression, no array can be larger than the file.
                _need(all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist()), "its packing")
                meta = json.loads(_read(archive, "meta.npy").tobytes())
                if meta.get("format") != FORMAT:
                    raise foreign
                if meta["version"] > VERSION:
                    raise ModelError(
                        f"{path} has model format {meta['version']}, and fastperc {__version__} reads up to {VERSION}. "
                        "Upgrade fastperc."
                    )
                return _record(meta, {name.removesuffix(".npy"): _read(archive, name) for name in archive.namelist()})
    except ModelError:
        raise
    except _DAMAGE as error:
        raise ModelError(f"{path} is damaged ({error}). Restore it from a copy, or train again.") from None


def _read(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        _need(not member.read(1), name)  # reading to the end also makes zipfile test its checksum
    return array


def _need(sound: Any, what: str) -> None:
    if not sound:
        raise ValueError(f"{what} is not as expected")


def _typed(value: Any, hint: Any) -> Any:
    """A JSON value as the annotated type, checked all the way down."""
    if isinstance(hint, types.UnionType):  # all unions here are `X | None`
        return None if value is None else _typed(value, typing.get_args(hint)[0])
    if dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return hint(**{name: _typed(item, hints[name]) for name, item in value.items()})  # type: ignore[operator]
    if typing.get_origin(hint) is list:
        _need(isinstance(value, list), "a list")
        (inner,) = typing.get_args(hint)
        return [_typed(item, inner) for item in value]
    _need(type(value) is hint or (hint is float and type(value) is int), f"the {hint.__name__} {value!r:.40}")
    _need(hint is str or (math.isfinite(value) if hint is float else 0 <= value < 2**62), f"the number {value!r:.40}")
    return float(value) if hint is float else value


def _record(meta: dict[str, Any], arrays: dict[str, Array]) -> Record:
    schema, settings = _typed(meta["schema"], Schema), Settings.of(**meta["settings"])
    _check_schema(schema)
    width, classes = schema.width, len(schema.labels.names)

    def array(name: str, *shape: int | None, dtypes: Any = (np.float64,), below: int | None = None) -> Array:
        found = arrays[name]
        fits = found.ndim == len(shape) and all(
            want in (None, have) for want, have in zip(shape, found.shape, strict=False)
        )
        _need(fits and found.dtype in dtypes and np.isfinite(found).all(), name)
        _need(below is None or ((found >= 0) & (found < below)).all(), name)
        return found

    kind, peak = _typed(meta["scaling"]["kind"], str), _typed(meta["scaling"]["peak"], float)
    _need(kind in ("standard", "common", "none") and 1 / limits.MAGNITUDE <= peak <= limits.MAGNITUDE, "the scaling")
    scaling = Scaling(
        kind, peak, *([array("scaling.gain", width), array("scaling.centre", width)] if kind == "standard" else [])
    )
    _need(scaling.gain is None or (scaling.gain > 0).all(), "the scaling")

    def linear(name: str) -> State:
        outputs, unit = classes if classes > 2 else 1, _typed(meta[name]["unit"], float)
        _need(unit > 0, "the unit")
        return LinearState(
            scaling,
            unit,
            array(f"{name}.weights", outputs, width),
            array(f"{name}.bias", outputs),
            _typed(meta[name]["clock"], int),
            array(f"{name}.sums", outputs, width) if settings.average else None,
            array(f"{name}.bias_sums", outputs) if settings.average else None,
            array(f"{name}.paid", outputs, width) if settings.l1_l2[0] else None,
        )

    def kernel(name: str) -> State:
        def whole(field: str, *shape: int | None, below: int = 2**62) -> Array:
            return np.ascontiguousarray(array(f"{name}.{field}", *shape, dtypes=(np.int64,), below=below))

        count, made = len(whole("origins", None)), len(whole("rows", None))
        if f"{name}.support" in arrays:
            support: Any = frozen(array(f"{name}.support", count, width, dtypes=STORAGE))
        else:
            values = array(f"{name}.support.values", None, dtypes=STORAGE)
            parts = values, arrays[f"{name}.support.indices"], arrays[f"{name}.support.starts"]
            check_csr(*parts, (count, width))
            support = csr(*parts, width)
        gamma, clock = _typed(meta[name]["gamma"], float), _typed(meta[name]["clock"], int)
        assert settings.kernel is not None
        return KernelState(
            scaling=scaling,
            kernel=settings.kernel,
            gamma=gamma,
            degree=settings.degree,
            average=settings.average,
            class_count=classes,
            support=support,
            origins=whole("origins", count),
            rows=whole("rows", made, below=count),
            classes=whole("classes", made, 2, below=classes),
            steps=array(f"{name}.steps", made),
            clocks=whole("clocks", made),
            clock=clock,
            converged=_typed(meta[name]["converged"], bool),
        )

    state = kernel if settings.kernel else linear
    calibration, history = (_typed(meta["calibration"], Calibration | None), _typed(meta["history"], list[Epoch]))
    _need(calibration is None or len(calibration.offsets) == classes, "the calibration")
    _need(0 < _typed(meta["epoch"], int) <= len(history), "the history")
    return Record(
        schema,
        settings,
        state("state"),
        meta["epoch"],
        history,
        state("latest") if meta["latest"] else None,
        calibration,
    )


def _check_schema(schema: Schema) -> None:
    labels, columns = schema.labels, schema.columns
    _need(0 < schema.width <= limits.FEATURES and len(schema.means) in (0, schema.numeric), "the width")
    _need(2 <= len(set(labels.names)) == len(labels.names) <= limits.CLASSES, "the list of classes")
    _need(labels.kind in ("int", "float", "bool", "str") and len(labels.classes), "the kind of label")
    _need(not labels.is_binarised or len(labels.names) == 2, "the list of classes")
    _need(
        schema.image is None or (len(schema.image) > 1 and math.prod(schema.image) == schema.width), "the image shape"
    )
    if columns is None:
        _need(not schema.categories, "the list of categories")
        return
    _need(len(columns.names) == len(columns.roles) and set(columns.roles) <= set(ROLES), "the list of columns")
    counts = [columns.roles.count(role) for role in (NUMBER, CATEGORY, LABEL, WEIGHT)]
    _need(counts[:2] == [schema.numeric, len(schema.categories)] and max(counts[2:]) <= 1, "the list of columns")
    _need(columns.rival is None, "the list of columns")
