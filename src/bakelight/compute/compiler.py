"""Compiling plain Python functions to machine code with Numba."""

import types
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from bakelight.compute.cache import CpuCache, digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counting.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "fastmath": {"nnan", "nsz", "contract"}}


def compiling() -> AbstractContextManager[None]:
    """Announce a compilation that Numba does not announce itself, so that the work clock leaves it out."""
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
    """Declare a kernel function that returns scratch memory. It is inlined, so its caller owns that memory."""
    return cast(Function, numba.njit(inline="always", **OPTIONS)(function))


def with_body(driver: Callable[..., None], body: Any) -> Callable[..., None]:
    """Copy `driver` with its global `BODY` set to `body`. Numba caches neither closures nor function arguments."""
    copy = types.FunctionType(driver.__code__, {**driver.__globals__, "BODY": body}, body.__name__)
    copy.__qualname__ = f"{body.__name__}{driver.__name__}_{digest(body)}"  # names its machine code
    return copy


def specialise(driver: Callable[..., None], body: Any) -> Any:
    """Compile `with_body(driver, body)` for the CPU, cached on disk."""
    compiled = numba.njit(nogil=True, **OPTIONS)(with_body(driver, body))
    compiled._cache = CpuCache(body, driver.__name__)
    return compiled
