"""Reading the text files of a capture, with errors that say where."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bakelight.capture import limits
from bakelight.errors import BakelightError, CaptureError


@contextmanager
def error_context(source: Path | str, remedy: str) -> Iterator[None]:
    """Report a value that is missing, misspelt or impossible as one message about `source`."""
    try:
        yield
    except OSError as error:
        raise CaptureError(f"{source}: cannot be read ({error.strerror}).", remedy) from error
    except UnicodeError as error:
        raise CaptureError(f"{source}: is not UTF-8 text.", "Save it as UTF-8.") from error
    except KeyError as error:
        raise CaptureError(f"{source}: lacks {error}.", remedy) from error
    except (
        BakelightError,
        ArithmeticError,
        AttributeError,
        IndexError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        if isinstance(error, BakelightError) and error.remedy:  # it names its own source and remedy
            raise
        raise CaptureError(f"{source}: {error}.", remedy) from error


def read_text(path: Path) -> str:
    limits.require_size(path, limits.POSE_FILE_BYTES)
    return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"is cut short or not valid JSON (line {error.lineno}: {error.msg})") from error


def read_rows(path: Path) -> list[list[float]]:
    """The numbers on each line that has any. `#` starts a comment."""
    lines = (line.partition("#")[0].split() for line in read_text(path).splitlines())
    return [[float(word) for word in line] for line in lines if line]
