"""Scoring a scene's pictures against the photos."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bakelight import metrics
from bakelight.capture.capture import Photo
from bakelight.capture.images import on_background
from bakelight.capture.reader import CaptureLike
from bakelight.compute import map_on_threads, on_device
from bakelight.errors import CaptureError, warn
from bakelight.events import Report, silent
from bakelight.pipeline.load import SceneLike
from bakelight.pipeline.render import open_scene_and_capture, render_batches
from bakelight.public import public
from bakelight.scene.frame import Frame
from bakelight.version import __version__


@dataclass(frozen=True)
class ViewScore:
    """The scores of one view."""

    name: str  # the photo's stem
    file: str
    psnr: float
    ssim: float
    lpips: float | None
    resolution: tuple[int, int]
    trained_on: bool | None  # if so, the score says nothing of new views. None if the scene keeps no record


@dataclass(frozen=True)
class Scores:
    """The result of `evaluate`: the means over all views, and each view's scores."""

    psnr: float
    ssim: float
    lpips: float | None
    views: list[ViewScore]
    trained_on: int  # how many of the views the scene was trained on
    resolution: tuple[int, int] | None  # width and height, if all views share them
    version: str
    settings: dict[str, Any]


@public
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
    """Score a scene or a checkpoint against photos, and return `Scores`: the mean `psnr` and `ssim`, and each view's.

    Scores are of the 8-bit pictures that `render` would write. `split` chooses the views: "test", "train", "val" or
    "all". `holdout`, `downscale` and `masks` are as for `read_capture`, and `holdout` and `masks` default to the
    scene's. `lpips` adds LPIPS, with VGG16 from the folder `weights` or else from the Hugging Face Hub.
    """
    loaded, posed = open_scene_and_capture(scene, capture, holdout, downscale, device, masks)
    seen = {view.fingerprint for view in loaded.about.trained_on}

    lpips = lpips or bool(weights)
    lpips_of = _lpips_metric(weights, device) if lpips else lambda *_: None
    min_side = metrics.LPIPS_SIDE if lpips else metrics.SSIM_WINDOW

    def score(pair: tuple[Photo, Frame]) -> ViewScore | None:
        photo, frame = pair
        if min(photo.size) < min_side:
            raise CaptureError(f"{photo.path}: is too small to score.", f"That needs {min_side} pixels a side.")
        rgba, ignored = photo.read_masked()
        if ignored is not None and ignored.all():
            return None
        pictures = np.asarray(frame.image(), np.float32) / 255, on_background(rgba, frame.background)
        psnr, ssim = metrics.psnr(*pictures, ignored), metrics.ssim(*pictures, ignored)
        trained_on = photo.fingerprint() in seen if seen else None
        return ViewScore(photo.stem, photo.name, psnr, ssim, lpips_of(*pictures, ignored), photo.size, trained_on)

    batches = render_batches(loaded, posed.select(split), "score", device, report)
    if not (views := [view for pairs in batches for view in map_on_threads(score, pairs) if view]):
        raise CaptureError(
            f"{posed.root}: the masks leave nothing to score.", "White keeps a pixel, and black hides it."
        )
    if trained_on := sum(bool(view.trained_on) for view in views):
        warn(f"the scene was trained on {trained_on} of these {len(views)} views, so this is not a test score")
    elif not seen and any(photo.split == "train" for photo in posed.select(split)):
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
            "holdout": loaded.about.reading_options(holdout=holdout)["holdout"],
            "downscale": downscale,
            "masks": posed.masks,
            "scene": loaded.about.settings,
        },
    )


def _lpips_metric(weights: str | PathLike[str] | None, device: str) -> Callable[..., float | None]:
    from bakelight.metrics.perceptual import Lpips  # which loads PyTorch

    with on_device(device):
        return Lpips(None if weights is None else Path(weights))
