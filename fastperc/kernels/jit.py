"""How kernels are compiled, and where the compiled code is kept.

Numba's own `cache=True` misses edits to callees, fails on a damaged file or an unwritable folder,
and can mix up signatures when processes race on its index. So each compiled signature is one
checksummed file here, named after everything that shaped its code.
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
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.extending import overload, register_jitable

from fastperc.files import replacing
from fastperc.notices import log

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counts (`_nrt`). There is no fastmath: every
# sum has the order that its source gives it.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_INLINED = _OPTIONS | {"forceinline": True}
_UNUSED_SECONDS = 30 * 24 * 3600


def kernel(function: F) -> F:
    """An entry point from Python. It runs without the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    if hasattr(dispatcher, "_cache"):  # it is the bare function under NUMBA_DISABLE_JIT
        dispatcher._cache = _DiskCache(f"{function.__module__}.{function.__name__}")
    return dispatcher


def helper(function: F) -> F:
    """A function that kernels call. It is inlined, and compiled only for the types that reach it."""
    return register_jitable(**_INLINED)(function)


def by_type(choose: Callable[..., Any]) -> Any:
    """A helper that depends on its arguments' types: `choose` takes those and returns the function."""

    def name(*args: Any) -> None:
        raise TypeError(f"{choose.__name__} exists only inside kernels")

    overload(name, jit_options=_INLINED, strict=False)(choose)
    return name


class _Waited(threading.local):
    seconds = 0.0  # that this thread has spent loading and compiling kernels
    since = 0.0


waited = _Waited()


class _DiskCache(NullCache):
    def __init__(self, name: str) -> None:
        self.name = name

    def _path(self, signature: Any, context: Any) -> Path:
        config = numba.config
        key = signature, context.codegen().magic_tuple(), config.BOUNDSCHECK, config.OPT
        return _folder() / f"{self.name}-{xxhash.xxh3_128_hexdigest(repr(key).encode())}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's loader would first refresh `context`, which imports most of the compiler and
        # SciPy. Code that is compiled already needs neither.
        waited.since = time.perf_counter()
        with suppress(OSError):
            stored = self._path(signature, context).read_bytes()
            if stored[:16] == xxhash.xxh3_128_digest(stored[16:]):
                result = CompileResult._rebuild(context, *pickle.loads(stored[16:]))
                waited.seconds += time.perf_counter() - waited.since
                return result
        _announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        code = pickle.dumps(result._reduce())
        with suppress(OSError):
            path = self._path(signature, result.target_context)
            with replacing(path) as file:
                file.write(xxhash.xxh3_128_digest(code) + code)
            for other in path.parent.parent.glob("kernels-*"):
                if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(other)
        waited.seconds += time.perf_counter() - waited.since


@functools.cache
def _announce() -> None:
    log.info("Compiling kernels for this kind of job. Later runs skip this.")


@functools.cache
def _folder() -> Path:
    """The folder for this version of the kernels. It holds code, so only its owner may write there."""
    here = Path(__file__).parent
    digest = xxhash.xxh3_64(f"{numba.__version__} {sys.version}".encode())
    for source in [*sorted(here.glob("*.py")), here.parent / "arrays.py"]:
        digest.update(source.read_bytes())
    home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    for place in (lambda: os.path.expanduser(home), tempfile.gettempdir):
        with suppress(OSError):
            root = Path(place(), f"fastperc-{os.getuid()}")
            if root.parts[0] == "~":  # there is no home folder
                continue
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = root.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o077 and os.access(root, os.W_OK):
                folder = root / f"kernels-{digest.hexdigest()}"
                folder.mkdir(exist_ok=True)
                os.utime(folder)
                return folder
    raise PermissionError("no private folder for compiled kernels")
