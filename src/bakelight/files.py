"""Writing files so that an interruption never leaves half of one."""

import glob
import itertools
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bakelight.errors import WriteError

_PAUSES = (0.05, 0.2, 0.5, 1, 2)  # in seconds, between tries at a rename


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder that holds `path`, and report a failure to write as one message about it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise WriteError(
            f"{path}: cannot be written ({error.strerror}).", "Choose another location, or make room there."
        ) from error


def _partial_name(path: Path) -> Path:
    """A unique hidden name beside `path`.

    It is not from `tempfile`, which on Windows takes an unwritable folder for a name clash, and retries for hours.
    """
    return path.parent / f".{path.name[:32]}.{secrets.token_hex(6)}.partial"


def move(source: Path, target: Path) -> None:
    """Rename `source` to `target`, replacing it, with retries.

    Windows refuses while either is open, as it is for a moment in the viewer's server or a virus scanner.
    """
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and rename it to `path` if the block succeeds."""
    temporary = _partial_name(path)
    with writing(path):
        try:
            yield temporary
            move(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield a temporary folder beside `path`, from which things can be renamed to `path`."""
    scratch = _partial_name(path)
    with writing(path):
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)  # `remove_partials` takes what is left


def remove_partials(path: Path) -> None:
    """Remove the temporary files and folders that a killed process left beside `path`."""
    for partial in path.parent.glob(f".{glob.escape(path.name[:32])}.*.partial"):
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


def require_writable(path: Path) -> None:
    """Raise `WriteError` now, and not after long work, if no file can be made beside `path`."""
    with writing(path):
        (probe := _partial_name(path)).touch()
        probe.unlink()


def unused_name(path: Path) -> Path:
    """A free name to move a file or a folder aside to: scene.old.bake, then scene.old1.bake and so on."""
    names = (path.with_name(f"{path.stem}.old{number or ''}{path.suffix}") for number in itertools.count())
    return next(name for name in names if not name.exists())


def write_file(path: Path, content: bytes) -> None:
    """Write a whole file atomically."""
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)
