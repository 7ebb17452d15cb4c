"""Writing files so that an interruption never leaves half of one."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bakelight.errors import BakelightError


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and rename it to `path` if the block succeeds."""
    temporary = path.parent / f".{secrets.token_hex(6)}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise BakelightError(
            f"{path}: cannot be written ({error.strerror}).\nChoose another place, or make room there."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
