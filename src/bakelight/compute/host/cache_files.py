"""Checksummed files in the cache folder. One that is missing, damaged or unwritable is a miss, never an error."""

import zlib
from contextlib import suppress
from pathlib import Path

import numba
from numba.misc.appdirs import user_cache_dir

from bakelight.errors import BakelightError
from bakelight.files import atomic_write


def cache_folders() -> list[Path]:
    """The folders that are searched for cached files. Files are written to the first that allows it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "bakelight")]
    return [Path(__file__).parents[1] / "__pycache__", Path(user_cache_dir("bakelight", appauthor=False))]


def read_cached(name: str) -> bytes | None:
    """The content of a cached file, or None if no folder has an intact one."""
    for folder in cache_folders():
        with suppress(OSError, zlib.error):
            return zlib.decompress((folder / name).read_bytes())
    return None


def write_cached(name: str, content: bytes) -> bool:
    """Store a file, and return whether any folder took it."""
    for folder in cache_folders():
        with suppress(BakelightError):
            with atomic_write(folder / name) as temporary:
                temporary.write_bytes(zlib.compress(content, level=0))  # for its checksum
            return True
    return False
