"""Getting a capture ready to learn from: posed, small enough for memory, and on a scene's record."""

import hashlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from bakelight.capture.footage import Footage
from bakelight.capture.masks import MEANINGS
from bakelight.capture.model import Capture
from bakelight.capture.posing.finding import find_poses
from bakelight.capture.reading import CaptureLike, look_at, read_capture
from bakelight.capture.sizing import fitting_downscale, require_room
from bakelight.compute import map_on_threads, on_device
from bakelight.errors import BakelightError, choose, warn
from bakelight.geometry.camera import spread_of
from bakelight.geometry.rays import camera_table
from bakelight.pipeline.places import CAPTURE_FOLDER, OBJECT_FOLDER
from bakelight.pipeline.registration import register
from bakelight.pipeline.stopping import stopping_cleanly
from bakelight.pipeline.workspace import occupying
from bakelight.progress import Progress, Report, silent
from bakelight.public import public
from bakelight.scene.interface import Scene, TrainingView
from bakelight.training.pixels import Pixels

_FAR_SPREADS = 64  # from the origin, as in a survey. Beyond that, float32 would hide a change of pose
_MASK_NOTES = {
    "empty": "What the masks hide is taken as empty space (--masks empty).",
    "ignore": "What the masks hide is ignored (--masks ignore).",
}


@public
def poses(
    capture: CaptureLike,
    output: str | PathLike[str],
    *,
    frames: int | None = None,
    masks: str | None = None,
    object: bool = False,
    object_at: str | None = None,
    weights: str | PathLike[str] | None = None,
    device: str = "auto",
    force: bool = False,
    report: Report = silent,
) -> Capture:
    """Find the poses of a video or a folder of photos, and write them as the data set `capture` in `output`.

    With `object` or `object_at`, go on to cut the object out, as the data set `object`, and return that.
    """
    found, folder, cutting = look_at(capture), Path(output), object or bool(object_at)
    if isinstance(found, Capture) and not cutting:
        raise BakelightError(
            f"{capture}: has poses already ({found.layout}).\nTo find them anew, give the folder of its photos."
        )
    with occupying(folder), stopping_cleanly():
        whole = posed(found, folder, frames, masks, force, report, again=force and not cutting)
        if not cutting:
            return whole
        with on_device(device):
            return object_in(read_capture(whole, masks=masks), folder, object_at, weights, force, report)


def posed(
    found: Capture | Footage,
    output: Path,
    frames: int | None,
    masks: str | None,
    force: bool,
    report: Report,
    again: bool = False,
) -> Capture:
    """A capture with the poses that it has, or else with those that are found for it."""
    choose("meaning of masks", masks or "auto", MEANINGS)
    if frames is not None and (isinstance(found, Capture) or not found.videos):
        warn(f"{found.root}: is not a video, so --frames has no effect")
    if isinstance(found, Capture):
        return found
    folder = output / CAPTURE_FOLDER
    find_poses(found, folder, frames=frames, masked=masks != "off", force=force, again=again, report=report)
    return read_capture(folder, masks=masks)


def object_in(
    capture: Capture, output: Path, at: str | None, weights: str | PathLike[str] | None, force: bool, report: Report
) -> Capture:
    from bakelight.cutout.cutting import cut_object  # which loads PyTorch

    digest = digest_of(capture, training_views(capture))
    cut_object(capture, digest, output / OBJECT_FOLDER, at, None if weights is None else Path(weights), force, report)
    return read_capture(output / OBJECT_FOLDER)


def for_training(
    source: CaptureLike, report: Report, holdout: int | None, masks: str | None, downscale: int | None = None
) -> tuple[Capture, int]:
    """The capture and its downscale, which by default is the least that fits in memory."""
    capture = read_capture(source, holdout=holdout, masks=masks)
    if note := _MASK_NOTES.get(capture.masks or ""):
        report(Progress("read", 0, note=note))
    factor = fitting_downscale(capture) if downscale is None else downscale
    if downscale is None and factor > 1:
        camera = capture.photos[0].camera.shrunk(factor)
        note = f"Shrinking the photos to {camera.width}×{camera.height} (--downscale {factor}), to fit in memory."
        report(Progress("read", 0, note=note))
    capture = capture.downscaled(factor)
    require_room(capture)
    return capture, factor


def training_views(capture: Capture) -> tuple[TrainingView, ...]:
    photos = capture.select("train")
    return tuple(map_on_threads(lambda photo: TrainingView(photo.name, photo.fingerprint(), photo.camera), photos))


def digest_of(capture: Capture, views: Sequence[TrainingView]) -> str:
    """Tells apart any two captures that would train differently. `views` are its `training_views`."""
    photos, digest = capture.within("train"), hashlib.sha256(camera_table([view.camera for view in views]).tobytes())
    cameras = [view.camera for view in views]
    positions, spread = np.array([camera.position for camera in cameras]), spread_of(cameras)
    if np.abs(positions).max() > _FAR_SPREADS * spread:
        digest.update(np.round(positions / 2 ** np.floor(np.log2(spread)) * 2**16).astype(np.int64).tobytes())
    for photo, view in zip(photos, views, strict=True):
        digest.update(view.fingerprint.encode() + (photo.mask.read_bytes() if photo.mask else b""))
    return digest.hexdigest()[:16]


def show_photos(scene: Scene, capture: Capture, report: Report = silent) -> tuple[Scene, Pixels]:
    """The scene on record as trained on a capture, and that capture's pixels in its frame, with its corrections."""
    capture = register(scene, capture, report)
    views = training_views(capture)
    corrections = [view.correction for view in scene.about.recognised(views)]
    return scene.having_seen(views), Pixels.read(capture).corrected(corrections)
