"""Recognising a capture's layout by its content."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from bakelight.capture.capture import Capture
from bakelight.capture.folders import folders_in
from bakelight.capture.footage import Footage, find_footage, has_pictures, is_result
from bakelight.capture.layouts import colmap, llff, nsvf, transforms
from bakelight.capture.masks import find_masks, masks_are_upright
from bakelight.errors import BakelightError, CaptureError, warn
from bakelight.public import public

CaptureLike = Capture | str | PathLike[str]


@public
def read_capture(
    source: CaptureLike, *, holdout: int | None = None, downscale: int = 1, masks: str | None = None
) -> Capture:
    """Read a posed data set, and return it as a `Capture`. Its photos are decoded only when they are needed.

    `source` is a folder or a pose file in the Blender, nerfstudio, NSVF, COLMAP or LLFF layout. `holdout=N` makes every
    Nth photo a test view, if the data set has none. `downscale=N` shrinks the photos N times. `masks` says what masks
    hide: "empty" space, pixels to "ignore", nothing ("off"), or by default whichever their shapes suggest.
    """
    capture = open_input(source)
    if isinstance(capture, Footage):
        raise CaptureError(
            f"{source}: has no poses.",
            "`make` and `poses` find them, and leave them in the folder `capture` of their output. Give that.",
        )
    capture = capture.with_masks(masks or "auto")
    return (capture if holdout is None else capture.holding_out(holdout)).downscaled(downscale)


def open_input(source: CaptureLike) -> Capture | Footage:
    """Open any input: as a `Capture` if it has poses, and otherwise as `Footage`."""
    return source if isinstance(source, Capture) else _read_posed(Path(source)) or find_footage(Path(source))


def _read_posed(path: Path) -> Capture | None:
    """Read a data set, or None if there are no poses. A folder without photos stands for the one data set in it."""
    if not path.exists():
        raise CaptureError(f"{path}: no such file or folder.", "Check the path.")
    capture = _read_layout(path)
    if capture is None and not has_pictures(path):
        folders = folders_in(path)
        if any(has_pictures(folder) for folder in folders if not is_result(folder)):
            folders = [folder for folder in folders if not is_result(folder)]  # its photos may have changed since
        inner = [found for folder in folders if (found := _read_layout(folder))]
        if len(inner) > 1:
            raise CaptureError(f"{path}: holds {len(inner)} data sets.", f"Give one of them, such as {inner[0].root}.")
        capture = next(iter(inner), None)
    if capture is None:
        return None
    if not capture.photos:
        raise CaptureError(f"{path}: has no photos.", "Copy them in beside the poses.")
    return _with_masks_oriented(_with_mask_files(_without_borrowed_validation(capture)))


def _read_layout(path: Path) -> Capture | None:
    """Try each layout's reader. To add a layout, write a module in `layouts` and call its `read` here.

    COLMAP comes before LLFF, whose poses come from a model that is often still there and knows the distortion too.
    """
    if capture := transforms.read(path) or nsvf.read(path):
        return capture
    try:
        return colmap.read(path) or llff.read(path)
    except BakelightError as error:
        if (capture := llff.read(path)) is None:
            raise
        warn(f"{error.cause} Using the LLFF poses")
        return capture


def _with_mask_files(capture: Capture) -> Capture:
    if any(photo.mask for photo in capture.photos):
        return capture
    names = list(dict.fromkeys(photo.name for photo in capture.photos))
    masks = dict(zip(names, find_masks(capture.root, names), strict=True))
    return replace(capture, photos=tuple(replace(photo, mask=masks[photo.name]) for photo in capture.photos))


def _with_masks_oriented(capture: Capture) -> Capture:
    """Settle whether masks follow the EXIF tags.

    A half turn leaves a mask's shape as it is, so those of photos with a quarter turn have to tell.
    """
    tagged = [
        (p.mask, p.orientation.tag, p.orientation.size(p.size))
        for p in capture.photos
        if p.mask and p.orientation.tag > 1
    ]
    upright = masks_are_upright(tagged)
    if upright is None and any(tag <= 4 or width == height for _, tag, (width, height) in tagged):
        warn(f"{capture.root}: nothing tells whether masks follow the EXIF rotations. They are read as the photos are")
    if upright is None:
        return capture
    return replace(capture, photos=tuple(replace(photo, mask_upright=upright) for photo in capture.photos))


def _without_borrowed_validation(capture: Capture) -> Capture:
    """Drop validation views that are in another split too.

    Data sets often repeat another split as "val" to satisfy a loader. Test views must not steer training.
    """
    if not capture.within("val"):
        return capture
    others = {photo.path.resolve() for photo in capture.photos if photo.split != "val"}
    kept = tuple(photo for photo in capture.photos if photo.split != "val" or photo.path.resolve() not in others)
    if borrowed := len(capture.photos) - len(kept):
        warn(f"{capture.root}: ignoring {borrowed} validation views that are also training or test views")
    return replace(capture, photos=kept)
