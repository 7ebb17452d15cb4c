"""The one exception that stands for bad input, and the warning that goes with it."""

import errno
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches

# How libraries say so, other than by a `MemoryError`: PyTorch, Python's threads, and the loader of shared libraries.
_OUT_OF_MEMORY = "can't allocate memory", "bad_alloc", "can't start new thread", "failed to map segment"


class BakelightError(Exception):
    """Input that cannot be used. The message names the file, the cause and the remedy."""


class OutOfMemory(BakelightError, MemoryError):
    def __init__(self) -> None:
        super().__init__(
            "there is not enough memory for this.\n"
            "Close other programs, or ask for less: a larger --downscale, or a lower --resolution, --planes or --size."
        )


class BakelightWarning(UserWarning):
    """Input that was used, but not all of it or not as it stood."""


def warn(message: str) -> None:
    warnings.warn(message, BakelightWarning, stacklevel=3)


def choose(what: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise BakelightError(f"the {what} {value} is not available.\nChoose from: {', '.join(map(str, choices))}.")


def require_known(names: Iterable[str], known: Collection[str], what: str) -> None:
    """Refuse a name that is not known, and offer the nearest that is."""
    for name in names:
        if name not in known:
            (nearest,) = get_close_matches(name, known, n=1, cutoff=0)
            raise BakelightError(f"{name} is not {what}.\nThe nearest is {nearest}.")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether that is the error, or its cause."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    said = isinstance(error, RuntimeError | ImportError | OSError) and any(w in str(error) for w in _OUT_OF_MEMORY)
    return said or is_out_of_memory(error.__cause__)
