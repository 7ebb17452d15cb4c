"""A scene from a capture's cameras: its pictures, their scores, and how long they take."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bakelight import metrics
from bakelight.capture.images import on_background
from bakelight.capture.model import Capture, Photo
from bakelight.capture.reading import CaptureLike, read_capture
from bakelight.compute import map_on_threads, on_device, thread_count
from bakelight.errors import BakelightError, warn
from bakelight.export.pictures import write_depth, write_picture
from bakelight.pipeline.loading import SceneLike, load
from bakelight.progress import Progress, Report, silent
from bakelight.scene.interface import Frame, Scene
from bakelight.version import __version__


@dataclass(frozen=True)
class ViewScore:
    name: str  # the photo's stem
    file: str
    psnr: float
    ssim: float
    lpips: float | None
    resolution: tuple[int, int]
    trained_on: bool | None  # if so, the score says nothing of new views. None if the scene keeps no record


@dataclass(frozen=True)
class Scores:
    psnr: float
    ssim: float
    lpips: float | None
    views: list[ViewScore]
    trained_on: int  # how many of the views the scene was trained on
    resolution: tuple[int, int] | None  # width and height, if all views share them
    version: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Speed:
    ms_per_frame: float
    views: int
    resolution: tuple[int, int]
    threads: int
    device: str


def evaluate(
    scene: SceneLike,
    capture: CaptureLike,
    *,
    split: str = "test",
    holdout: int | None = None,
    downscale: int = 1,
    masks: str | None = None,
    lpips: bool = False,
    weights: str | PathLike[str] | None = None,
    device: str = "auto",
    report: Report = silent,
) -> Scores:
    """Score the 8-bit pictures that `render` would write against the photos, and average over the views.

    `lpips` adds that, with VGG16 from the folder `weights` or else from the Hugging Face Hub.
    """
    loaded, read = _open(scene, capture, holdout, downscale, device, masks)
    seen = {view.fingerprint for view in loaded.about.trained_on}

    lpips = lpips or bool(weights)
    perceive = _perceiver(weights, device) if lpips else lambda *_: None
    least_side = metrics.LPIPS_SIDE if lpips else metrics.SSIM_WINDOW

    def score(pair: tuple[Photo, Frame]) -> ViewScore | None:
        photo, frame = pair
        if min(photo.size) < least_side:
            raise BakelightError(f"{photo.path}: is too small to score.\nThat needs {least_side} pixels a side.")
        rgba, ignored = photo.read_masked()
        if ignored is not None and ignored.all():
            return None
        pictures = np.asarray(frame.image(), np.float32) / 255, on_background(rgba, frame.background)
        psnr, ssim = metrics.psnr(*pictures, ignored), metrics.ssim(*pictures, ignored)
        trained_on = photo.fingerprint() in seen if seen else None
        return ViewScore(photo.stem, photo.name, psnr, ssim, perceive(*pictures, ignored), photo.size, trained_on)

    batches = _frames(loaded, read.select(split), "score", device, report)
    if not (views := [view for pairs in batches for view in map_on_threads(score, pairs) if view]):
        raise BakelightError(
            f"{read.root}: the masks leave nothing to score.\nWhite keeps a pixel, and black hides it."
        )
    if trained_on := sum(bool(view.trained_on) for view in views):
        warn(f"the scene was trained on {trained_on} of these {len(views)} views, so this is not a test score")
    elif not seen and any(photo.split == "train" for photo in read.select(split)):
        warn("the scene does not record its training photos, so these views may be among them")
    return Scores(
        psnr=statistics.fmean(view.psnr for view in views),
        ssim=statistics.fmean(view.ssim for view in views),
        lpips=statistics.fmean(view.lpips or 0 for view in views) if lpips else None,
        views=views,
        trained_on=trained_on,
        resolution=views[0].resolution if len({view.resolution for view in views}) == 1 else None,
        version=__version__,
        settings={
            "split": split,
            "holdout": holdout,
            "downscale": downscale,
            "masks": read.masks,
            "scene": loaded.about.settings,
        },
    )


def _perceiver(weights: str | PathLike[str] | None, device: str) -> Callable[..., float | None]:
    from bakelight.metrics.perceptual import Lpips  # which loads PyTorch

    with on_device(device):
        return Lpips(None if weights is None else Path(weights))


def render(
    scene: SceneLike,
    cameras: CaptureLike,
    output: str | PathLike[str],
    *,
    split: str = "test",
    holdout: int | None = None,
    downscale: int = 1,
    transparent: bool = False,
    depth: bool = False,
    device: str = "auto",
    report: Report = silent,
) -> list[Path]:
    """Write a PNG for each view, named by its photo's stem, and with `depth` a `STEM.depth.npy` beside it."""
    loaded, read = _open(scene, cameras, holdout, downscale, device)
    photos = read.select(split)
    paths = dict(zip(photos, _picture_paths(photos, Path(output)), strict=True))
    if taken := {path.resolve() for path in paths.values()} & {photo.path.resolve() for photo in read.photos}:
        raise BakelightError(f"{min(taken)}: is one of the capture's photos.\nRender into another folder.")

    def write(pair: tuple[Photo, Frame]) -> None:
        photo, frame = pair
        write_picture(paths[photo], frame.image(transparent), exif=photo.orientation.exif())
        if depth:
            write_depth(paths[photo], frame)

    for pairs in _frames(loaded, photos, "render", device, report):
        map_on_threads(write, pairs)
    return list(paths.values())


def bench(
    scene: SceneLike,
    cameras: CaptureLike,
    *,
    views: int = 8,
    holdout: int | None = None,
    downscale: int = 1,
    device: str = "auto",
) -> Speed:
    """The median time from a camera to finished pixels, over evenly spaced test views (any views, if it has none)."""
    if views < 1:
        raise BakelightError(f"{views} views cannot be timed.\nUse 1 or more.")
    loaded, read = _open(scene, cameras, holdout, downscale, device)
    photos = read.within("test") or read.within("all")
    chosen = [photos[index].camera for index in sorted({view * len(photos) // views for view in range(views)})]
    seconds, size = [], (chosen[0].width, chosen[0].height)
    with on_device(device) as used:
        loaded.render(chosen[0].resized(8, 8))  # loads the kernel and builds the lookup structure
        for camera in chosen:
            start = time.perf_counter()
            loaded.render(camera)
            seconds.append(time.perf_counter() - start)
    return Speed(1e3 * statistics.median(seconds), len(chosen), size, thread_count(), used.spoken)


def _open(
    scene: SceneLike, capture: CaptureLike, holdout: int | None, downscale: int, device: str, masks: str | None = None
) -> tuple[Scene, Capture]:
    with on_device(device):
        loaded = load(scene)
    options = loaded.about.reading_options(holdout=holdout, masks=masks)
    return loaded, read_capture(capture, downscale=downscale, **options)


def _frames(
    scene: Scene, photos: list[Photo], stage: str, device: str, report: Report
) -> Iterator[list[tuple[Photo, Frame]]]:
    """A few frames at a time, so that each thread has one to work on."""
    for start in range(0, len(photos), thread_count()):
        report(Progress(stage, start / len(photos)))
        with on_device(device):
            pairs = [(photo, scene.render(photo.camera)) for photo in photos[start : start + thread_count()]]
        yield pairs
    report(Progress(stage, 1))


def _picture_paths(photos: list[Photo], folder: Path) -> list[Path]:
    """Photos that share a stem, as splits often do, go into their split's subfolder, numbered if need be."""
    stems, used = Counter(photo.stem for photo in photos), Counter[Path]()
    paths = []
    for photo in photos:
        path = folder / (photo.split if stems[photo.stem] > 1 else "") / photo.stem
        used[path] += 1
        paths.append(path.with_name(f"{path.name}{f' ({used[path]})' * (used[path] > 1)}.png"))
    return paths
