"""Turning plain Python functions into machine code, once: the options, the disk cache's key and the time spent."""

import functools
import hashlib
import types
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counting.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "fastmath": {"nnan", "nsz", "contract"}}

_compile_timer = event.TimingListener()
event.register("numba:compile", _compile_timer)


def seconds_compiling() -> float:
    """The time that this process has spent compiling kernels, which time budgets leave out."""
    return float(_compile_timer.duration) if _compile_timer.done else 0.0


def compiling() -> AbstractContextManager[None]:
    """For compilation that Numba does not announce itself."""
    return cast(AbstractContextManager[None], event.trigger_event("numba:compile", {"dispatcher": None, "args": ()}))


def _narrowed(constant: Any) -> Any:
    if isinstance(constant, tuple):
        return tuple(map(_narrowed, constant))
    return np.float32(constant) if type(constant) is float else constant


def kernel_function(function: Function) -> Function:
    """Make a function callable from kernels, which inline it. Its float literals become float32."""
    function.__code__ = function.__code__.replace(co_consts=_narrowed(function.__code__.co_consts))
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function))


def allocator(function: Function) -> Function:
    """A kernel function that returns scratch memory. It is pasted into its caller, which then owns that memory."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))


@functools.cache
def _compiler_digest() -> bytes:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


@functools.cache
def digest(compiled: Any) -> str:
    """A fingerprint of a kernel function, with the functions, constants and tuple types that it uses.

    Numba's own cache key sees only the file that defines a function, and would run stale code after a change
    to a helper elsewhere.
    """
    function = compiled.py_func
    code = function.__code__
    parts: list[object] = [code.co_code, code.co_consts, code.co_names]
    for name in code.co_names:
        used = function.__globals__.get(name)
        if hasattr(used, "py_func"):
            parts.append(digest(used))
        elif isinstance(used, int | float | np.generic):
            parts.append(used)
        elif hasattr(used, "_fields"):
            parts.append(used._fields)
    return hashlib.sha256(_compiler_digest() + repr(parts).encode()).hexdigest()[:16]


def with_body(driver: Callable[..., None], body: Any) -> Callable[..., None]:
    """A copy of `driver` whose global `BODY` is this. Numba caches neither closures nor functions as arguments."""
    copy = types.FunctionType(driver.__code__, {**driver.__globals__, "BODY": body}, body.__name__)
    copy.__qualname__ = f"{body.__name__}{driver.__name__}_{digest(body)}"
    return copy


def specialise(driver: Callable[..., None], body: Any) -> Any:
    """Compile `with_body` for the CPU, and keep it on disk."""
    return numba.njit(nogil=True, cache=True, **OPTIONS)(with_body(driver, body))
