"""The exceptions that stand for bad input, and the warning that goes with them."""

import errno
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches

# How libraries say so, other than by a `MemoryError`: PyTorch, Python's threads, and the loader of shared libraries.
_OUT_OF_MEMORY = "can't allocate memory", "bad_alloc", "can't start new thread", "failed to map segment"


class BakelightError(Exception):
    """Input that cannot be used. `cause` says where and what, `remedy` what to do, and `code` is for programs."""

    code = "bad_input"

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}\n{remedy}" if remedy else cause)
        self.cause, self.remedy = cause, remedy


class SettingError(BakelightError):
    """An option is misspelt or out of range, or clashes with another."""

    code = "bad_setting"


class CaptureError(BakelightError):
    """Photos, a video, masks or poses cannot be read, or do not fit together."""

    code = "bad_capture"


class SceneError(BakelightError):
    """A scene's file cannot be read, or the scene does not allow what is asked."""

    code = "bad_scene"


class OutputRefused(BakelightError):
    """Writing would replace something that must not be replaced."""

    code = "output_refused"


class WriteError(BakelightError):
    code = "cannot_write"


class ResumeError(BakelightError):
    """The folder holds another job, or what is left of this one cannot be used."""

    code = "cannot_resume"


class PoseError(BakelightError):
    """Poses cannot be found, or are wrong for the photos or the scene."""

    code = "bad_poses"


class TrainingError(BakelightError):
    """Training has no time, or has learnt nothing."""

    code = "training_failed"


class Unavailable(BakelightError):
    """A package, a model, a device or a port is not to be had."""

    code = "unavailable"


class OutOfMemory(BakelightError, MemoryError):
    code = "out_of_memory"

    def __init__(
        self,
        cause: str = "there is not enough memory for this.",
        remedy: str = "Close other programs, or ask for less: a larger --downscale, or a lower --resolution or --size.",
    ) -> None:
        super().__init__(cause, remedy)


class Stopped(BakelightError):
    """The caller's `stop` event was set."""

    code = "stopped"


class BakelightWarning(UserWarning):
    """Input that was used, but not all of it or not as it stood."""


def warn(message: str) -> None:
    warnings.warn(message, BakelightWarning, stacklevel=3)


def choose(what: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise SettingError(f"the {what} {value} is not available.", f"Choose from: {', '.join(map(str, choices))}.")


def require_known(names: Iterable[str], known: Collection[str], what: str) -> None:
    """Refuse a name that is not known, and offer the nearest that is."""
    for name in names:
        if name not in known:
            ending_so = [other for other in known if other.endswith(f".{name}")]  # a key without its tables
            (nearest,) = ending_so[:1] or get_close_matches(name, known, n=1, cutoff=0)
            raise SettingError(f"{name} is not {what}.", f"The nearest is {nearest}.")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether that is the error, or its cause."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    said = isinstance(error, RuntimeError | ImportError | OSError) and any(w in str(error) for w in _OUT_OF_MEMORY)
    return said or is_out_of_memory(error.__cause__)
