"""Compiled kernels on disk. A cache that is damaged, shared or read-only costs time, and never a job.

Numba's own is not used. It sees only the file that defines a function, and would run stale code after a change to a
helper elsewhere. It fails on a truncated file, and when no folder can be written. And it numbers its files, so two
processes that compile at once can leave the code for one signature or processor under the name of another.
"""

import functools
import hashlib
import pickle
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from bakelight.errors import BakelightError, warn
from bakelight.files import atomic_write


@functools.cache
def _compiler_digest() -> bytes:
    sources = b"".join(source.read_bytes() for source in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources + f"{sys.version} {numba.__version__} {llvmlite.__version__}".encode()).digest()


@functools.cache
def digest(compiled: Any) -> str:
    """A fingerprint of a kernel function, with the functions, constants and tuple types that it uses."""
    function = compiled.py_func
    code = function.__code__
    used = function.__defaults__, *map(function.__globals__.get, code.co_names)
    parts = code.co_code, code.co_consts, code.co_names, _described_value(used)
    return hashlib.sha256(_compiler_digest() + repr(parts).encode()).hexdigest()[:16]


def _described_value(used: Any) -> Any:
    if hasattr(used, "py_func"):
        return digest(used)
    if isinstance(used, tuple):
        return list(map(_described_value, used))
    if isinstance(used, np.ndarray):
        return used.dtype, used.tolist()
    return used if isinstance(used, int | float | np.generic) else getattr(used, "_fields", None)


def _described_type(of: Any) -> Any:
    """A type's name leaves out a named tuple's module and fields."""
    if isinstance(of, tuple | numba.types.BaseTuple):
        return getattr(of, "instance_class", None), getattr(of, "fields", ()), list(map(_described_type, of))
    return str(of)


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "bakelight")]
    return [Path(__file__).with_name("__pycache__"), Path(user_cache_dir("bakelight", appauthor=False))]


@functools.cache
def _warn_once() -> None:
    warn(
        f"compiled kernels cannot be kept in {' or '.join(map(str, _folders()))}, so every run compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that can be written"
    )


class Entry:
    """The file for one kernel function, compiled for some argument types and some target."""

    def __init__(self, body: Any, argument_types: Any, target: object) -> None:
        key = repr((digest(body), _described_type(argument_types), target))
        self._name = f"{body.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.kernel"

    def read(self) -> bytes | None:
        for folder in _folders():
            with suppress(OSError, zlib.error):
                return zlib.decompress((folder / self._name).read_bytes())
        return None

    def write(self, content: bytes) -> None:
        for folder in _folders():
            with suppress(BakelightError):
                with atomic_write(folder / self._name) as temporary:
                    temporary.write_bytes(zlib.compress(content, level=0))  # for its checksum
                return
        _warn_once()


class CpuCache(NullCache):  # type: ignore[misc]
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, body: Any, driver: str) -> None:
        self._body, self._driver = body, driver

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loaded code needs of `context.refresh()`, which imports the compiler
        content = self._entry(signature, context).read()
        return content and CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses that only this process has
            self._entry(signature, result.target_context).write(serialize.dumps(result._reduce()))

    def _entry(self, signature: Any, context: Any) -> Entry:
        return Entry(self._body, signature, (self._driver, context.codegen().magic_tuple()))
