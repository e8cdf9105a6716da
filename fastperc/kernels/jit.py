"""How kernels are compiled, and where the compiled code is kept.

Numba's own `cache=True` misses edits to callees, fails on a damaged file or an unwritable folder,
and can mix up signatures when processes race on its index. So each compiled signature is one
checksummed file here, named after everything that shaped its code.

That takes a few of Numba's internals. Each use is guarded: if a release changes them, kernels are
compiled in every run, or keep reference counts, and give the same results.
"""

import functools
import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
import xxhash
from numba.extending import overload, register_jitable

from fastperc.base import system
from fastperc.base.digests import code_version
from fastperc.base.files import replacing
from fastperc.base.notes import note

F = TypeVar("F", bound=Callable[..., Any])

_UNUSED_SECONDS = 30 * 24 * 3600


def _if_known(**options: bool) -> dict[str, bool]:
    """Those of these undocumented options that this Numba has."""
    with suppress(AttributeError):
        return {name: value for name, value in options.items() if hasattr(numba.core.cpu.CPUTargetOptions, name)}
    return {}


# Kernels allocate nothing, so they need no reference counts (`_nrt`). There is no fastmath: every
# sum has the order that its source gives it.
_OPTIONS = {"error_model": "numpy", **_if_known(_nrt=False)}
_INLINED = _OPTIONS | {"forceinline": True}


def skip_extensions() -> None:
    """Spare a process that runs only these kernels the search for other packages' Numba extensions."""
    with suppress(AttributeError):
        numba.core.entrypoints._already_initialized = True


def kernel(function: F) -> F:
    """An entry point from Python. It runs without the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **_if_known(no_cfunc_wrapper=True))(function)
    with suppress(AttributeError):  # as under NUMBA_DISABLE_JIT
        cache = _DiskCache(f"{function.__module__}.{function.__name__}")
        dispatcher._cache.load_overload = cache.load
        dispatcher._cache.save_overload = cache.save
    return dispatcher


def helper(function: F) -> F:
    """A function that kernels call. It is inlined, and compiled only for the types that reach it."""
    return register_jitable(**_INLINED)(function)


def by_type(choose: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that depends on its arguments' types: `choose` takes those and returns the function."""

    def name(*args: Any) -> None:
        raise TypeError(f"{choose.__name__} exists only inside kernels")

    overload(name, jit_options=_INLINED, strict=False)(choose)
    return name


def class_of(numba_type: Any) -> Any:
    """The named tuple that a Numba type stands for, or `None`."""
    return getattr(numba_type, "instance_class", None)


class _Waited(threading.local):
    seconds = 0.0  # that this thread has spent loading and compiling kernels
    since = 0.0


waited = _Waited()


class _DiskCache:
    """Any failure here, be it the disk's or a change in Numba, only costs a compilation."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _path(self, signature: object, context: Any) -> Path:
        config = numba.config
        key = signature, context.codegen().magic_tuple(), config.BOUNDSCHECK, config.OPT
        return _folder() / f"{self.name}-{xxhash.xxh3_128_hexdigest(repr(key).encode())}"

    def load(self, *args: Any, **_: object) -> object:
        # Numba's loader would first refresh the context, which imports most of the compiler and
        # SciPy. Code that is compiled already needs neither.
        waited.since = time.perf_counter()
        with suppress(Exception):
            signature, context = args
            stored = self._path(signature, context).read_bytes()
            if stored[:16] == xxhash.xxh3_128_digest(stored[16:]):
                result = numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(stored[16:]))
                waited.seconds += time.perf_counter() - waited.since
                return result
        _announce()
        return None

    def save(self, *args: Any, **_: object) -> None:
        with suppress(Exception):
            signature, result = args
            code = pickle.dumps(result._reduce())
            path = self._path(signature, result.target_context)
            with replacing(path) as file:
                file.write(xxhash.xxh3_128_digest(code) + code)
            for other in path.parent.parent.glob("kernels-*"):
                if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(other)
        waited.seconds += time.perf_counter() - waited.since


@functools.cache
def _announce() -> None:
    note("Compiling kernels for this kind of job. Later runs skip this.")


@functools.cache
def _folder() -> Path:
    """The folder for this version of the kernels. It holds code, so only its owner may write there."""
    version = xxhash.xxh3_64_hexdigest(f"{numba.__version__} {sys.version} {code_version('kernels')}".encode())
    for home in (lambda: os.environ.get("NUMBA_CACHE_DIR") or system.cache_home(), tempfile.gettempdir):
        with suppress(OSError, RuntimeError):  # the latter if there is no home folder
            root = Path(home(), f"fastperc-{system.user()}").expanduser()
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if system.is_private(root):
                folder = root / f"kernels-{version}"
                folder.mkdir(exist_ok=True)
                os.utime(folder)
                return folder
    raise PermissionError("no private folder for compiled kernels")
