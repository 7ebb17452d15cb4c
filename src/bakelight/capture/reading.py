"""Recognising a capture's layout by its content."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path

from bakelight.capture import llff, nsvf, transforms
from bakelight.capture.model import Capture
from bakelight.errors import BakelightError, BakelightWarning

CaptureLike = Capture | str | PathLike[str]

_READERS = (transforms, nsvf, llff)


def read_capture(source: CaptureLike, *, holdout: int | None = None, downscale: int = 1) -> Capture:
    """Read a posed data set's cameras. Its photos are decoded only when they are needed."""
    capture = source if isinstance(source, Capture) else _read(Path(source))
    return (capture if holdout is None else capture.holding_out(holdout)).downscaled(downscale)


def _read(root: Path) -> Capture:
    if not root.exists():
        raise BakelightError(f"{root}: no such file or folder.\nCheck the path.")
    for reader in _READERS:
        if reader.recognises(root):
            capture: Capture = reader.read(root)
            if not capture.photos:
                raise BakelightError(f"{root}: has no photos.\nCopy them in beside the poses.")
            return _without_borrowed_validation(capture)
    raise BakelightError(
        f"{root}: is not a posed capture.\n"
        "Give a folder with transforms.json, transforms_train.json (Blender), poses_bounds.npy (LLFF), "
        "or rgb/, pose/ and intrinsics.txt (NSVF)."
    )


def _without_borrowed_validation(capture: Capture) -> Capture:
    """Data sets often repeat another split as "val" to satisfy a loader. Test views must not steer training."""
    others = {photo.path.resolve() for photo in capture.photos if photo.split != "val"}
    kept = tuple(photo for photo in capture.photos if photo.split != "val" or photo.path.resolve() not in others)
    if borrowed := len(capture.photos) - len(kept):
        message = f"{capture.root}: ignoring {borrowed} validation views that are also training or test views"
        warnings.warn(message, BakelightWarning, stacklevel=2)
    return replace(capture, photos=kept)
