"""Recognising a capture's layout by its content."""

from os import PathLike
from pathlib import Path

from bakelight.capture import blender, nsvf
from bakelight.capture.model import Capture
from bakelight.errors import BakelightError

CaptureLike = Capture | str | PathLike[str]

_READERS = (blender, nsvf)


def read_capture(source: CaptureLike, *, holdout: int | None = None, downscale: int = 1) -> Capture:
    """Read a posed data set's cameras. Its photos are decoded only when they are needed."""
    capture = source if isinstance(source, Capture) else _read(Path(source))
    return (capture if holdout is None else capture.holding_out(holdout)).downscaled(downscale)


def _read(path: Path) -> Capture:
    if not path.exists():
        raise BakelightError(f"{path}: no such file or folder.\nCheck the path.")
    root = path.parent if path.is_file() and path.match("transforms_*.json") else path
    for reader in _READERS:
        if reader.recognises(root):
            capture: Capture = reader.read(root)
            if not capture.photos:
                raise BakelightError(f"{root}: has no photos.\nCopy them in beside the poses.")
            return capture
    raise BakelightError(
        f"{path}: is not a posed capture.\n"
        "Give a folder with transforms_train.json (Blender), or with rgb/, pose/ and intrinsics.txt (NSVF)."
    )
