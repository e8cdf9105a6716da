"""How kernels and their helpers are compiled."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload, register_jitable

from fastperc.base.notes import note
from fastperc.kernels.cache import DiskCache

F = TypeVar("F", bound=Callable[..., Any])


def _if_known(**options: bool) -> dict[str, bool]:
    """Those of these undocumented options that this Numba has."""
    with suppress(AttributeError):
        return {name: value for name, value in options.items() if hasattr(numba.core.cpu.CPUTargetOptions, name)}
    return {}


class _InlinedCode(JITCodeLibrary):
    """A helper's code. Numba would optimise it and make machine code of it, and then again in each caller."""

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            if function.linkage.name == "external":
                function.linkage = "available_externally"  # for inlining alone


class _HelperCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: None, *args: Any) -> None:
        super().__init__(typing, target, _InlinedCode(target.codegen(), "helper"), *args)


# Kernels allocate nothing, so they need no reference counts (`_nrt`). There is no fastmath: every
# sum has the order that its source gives it.
_OPTIONS = {"error_model": "numpy", **_if_known(_nrt=False, no_cfunc_wrapper=True)}
_INLINED = {**_OPTIONS, "forceinline": True, "pipeline_class": _HelperCompiler}


def skip_extensions() -> None:
    """Spare a process that runs only these kernels the search for other packages' Numba extensions."""
    with suppress(AttributeError):
        numba.core.entrypoints._already_initialized = True


class _Waited(threading.local):
    seconds = 0.0  # that this thread has spent loading and compiling kernels


waited = _Waited()


def kernel(function: F) -> F:
    """An entry point from Python. It runs without the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(AttributeError):  # as under NUMBA_DISABLE_JIT
        _keep_on_disk(dispatcher)
    return dispatcher


def _keep_on_disk(dispatcher: Any) -> None:
    disk, load_or_compile = DiskCache(dispatcher), dispatcher.compile

    def compile_for(types: tuple[object, ...]) -> object:
        start = time.perf_counter() - waited.seconds
        try:
            if disk.has(types):
                return load_or_compile(types)
            from fastperc.kernels.ahead import compiling_ahead

            with global_compiler_lock:
                _announce()
                with _without_collections(), compiling_ahead(dispatcher, types):
                    return load_or_compile(types)
        finally:
            waited.seconds = time.perf_counter() - start

    dispatcher._cache.load_overload = disk.load
    dispatcher._cache.save_overload = disk.save
    dispatcher.compile = compile_for


@cache
def _announce() -> None:
    note("Compiling code for this kind of job. Later runs skip this.")


@contextmanager
def _without_collections() -> Iterator[None]:
    """The compiler makes millions of objects, and looking for garbage among them takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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
