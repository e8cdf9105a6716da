"""Where compiled kernels are kept.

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
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import xxhash

from fastperc.base import system
from fastperc.base.digests import code_version
from fastperc.base.files import replacing

_UNUSED_SECONDS = 30 * 24 * 3600


class DiskCache:
    """One kernel's files. Any failure here, be it the disk's or a change in Numba, only costs a compilation."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher

    def _path(self, types: object) -> Path:
        kernel, config = self.dispatcher, numba.config
        key = types, kernel.targetctx.codegen().magic_tuple(), config.BOUNDSCHECK, config.OPT
        return folder() / f"{kernel.__module__}.{kernel.__name__}-{xxhash.xxh3_128_hexdigest(repr(key).encode())}"

    def _read(self, types: object) -> bytes:
        """Nothing, if the file is missing or damaged."""
        with suppress(Exception):
            stored = self._path(types).read_bytes()
            if stored[:16] == xxhash.xxh3_128_digest(stored[16:]):
                return stored[16:]
        return b""

    def has(self, types: object) -> bool:
        return bool(self._read(types))

    def load(self, *args: Any, **_: object) -> object:
        # Numba's loader would first refresh the context, which imports most of the compiler and
        # SciPy. Code that is compiled already needs neither.
        with suppress(Exception):
            types, context = args
            return numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(self._read(types)))
        return None

    def save(self, *args: Any, **_: object) -> None:
        with suppress(Exception):
            types, result = args
            result.library._shared_module = _outline(result.library._final_module)
            code = pickle.dumps(result._replace(type_annotation="")._reduce())
            with replacing(self._path(types)) as file:
                file.write(xxhash.xxh3_128_digest(code) + code)
            for other in folder().parent.glob("kernels-*"):
                if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(other)


def _outline(module: llvm.ModuleRef) -> llvm.ModuleRef:
    """The names that a module defines, without their code.

    Beside the machine code, Numba would keep the module itself, for callers to inline. No kernel calls another, and
    parsing the module is most of the time that loading takes.
    """
    functions = [f'define void @"{one.name}"() {{ ret void }}' for one in module.functions if not one.is_declaration]
    variables = [f'@"{one.name}" = global i8 0' for one in module.global_variables if not one.is_declaration]
    return llvm.parse_assembly("\n".join(functions + variables))


@functools.cache
def folder() -> Path:
    """The folder for this version of the kernels. It holds code, so only its owner may write there."""
    version = xxhash.xxh3_64_hexdigest(f"{numba.__version__} {sys.version} {code_version('kernels')}".encode())
    for home in (lambda: os.environ.get("NUMBA_CACHE_DIR") or system.cache_home(), tempfile.gettempdir):
        with suppress(OSError, RuntimeError):  # the latter if there is no home folder
            root = Path(home(), f"fastperc-{system.user()}").expanduser()
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if system.is_private(root):
                own = root / f"kernels-{version}"
                own.mkdir(exist_ok=True)
                os.utime(own)
                return own
    raise PermissionError("no private folder for compiled kernels")
