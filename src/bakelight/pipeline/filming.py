"""A scene along a camera path, as a film or as its frames."""

import re
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path

from PIL import Image

from bakelight.capture.images import Size
from bakelight.compute import on_device
from bakelight.errors import BakelightError
from bakelight.export.film_plan import MOST_SIDE, film_cameras, is_folder
from bakelight.export.pictures import DepthRange, depth_file, write_depth, write_picture
from bakelight.files import claim_output
from bakelight.geometry.camera import Camera, some_of, within_pixels
from bakelight.pipeline.loading import SceneLike, load
from bakelight.progress import Progress, Report, silent
from bakelight.scene.interface import Frame, Scene

_MOST_RAYS = 1 << 27
_RANGE_FRAMES, _RANGE_PIXELS = 24, 1 << 18
_FRAME_FILE = re.compile(r"\d{5}\.(png|depth\.npy)")


def render_film(
    scene: SceneLike,
    output: str | PathLike[str],
    *,
    path: str | PathLike[str] = "orbit",
    size: str | Size | None = None,
    seconds: float | None = None,
    fps: float | None = None,
    supersample: int = 2,
    transparent: bool = False,
    depth: bool = False,
    device: str = "auto",
    force: bool = False,
    report: Report = silent,
) -> Path:
    """Write an .mp4, .webm, .mov or .gif, or else a folder of PNG frames, and return its path.

    `path` is "orbit", "spiral" or a camera path as nerfstudio writes it. Each pixel is the mean of `supersample`²
    rays. With `depth` a film shows depth as colour, and PNG frames get a `.depth.npy` each.
    """
    target = Path(output)
    with on_device(device):
        loaded = load(scene)
        cameras, fps = film_cameras(loaded.about, path, target, size, seconds, fps, transparent)
        size = cameras[0].width, cameras[0].height
        if supersample not in range(1, 9) or max(size) * supersample > 2 * MOST_SIDE:
            raise BakelightError(f"a film of this size cannot be supersampled {supersample} times.\nUse 1 to 8.")
        if size[0] * size[1] * supersample**2 > _MOST_RAYS:
            raise BakelightError("one frame would not fit in memory.\nUse a lower --size or --supersample.")
        if is_folder(target):
            earlier = {file for file in target.glob("*") if _FRAME_FILE.fullmatch(file.name)}
            claim_output(min(earlier, default=target / "00000.png"), force)
            files = _write_frames(loaded, cameras, target, supersample, transparent, report)
            files += _write_depths(loaded, cameras, files, report) if depth else []
            for file in earlier.difference(files):  # those that a longer film left would play on after this one's
                file.unlink()
            return target
        from bakelight.export.video import writing_video  # frames need no PyAV

        claim_output(target, force)
        paint = _depth_range(loaded, cameras).picture if depth else Frame.image
        with writing_video(target, size, fps, transparent, loaded.about.title) as append:
            _film(loaded, cameras, supersample, lambda frame: paint(frame, transparent), report, append)
    return target


def _film(
    scene: Scene,
    cameras: list[Camera],
    supersample: int,
    paint: Callable[[Frame], Image.Image],
    report: Report,
    append: Callable[[Image.Image], None],
) -> None:
    """Each frame is shrunk and encoded while the next is rendered."""
    with ThreadPoolExecutor(1) as encoder:
        pending: Future[None] = encoder.submit(lambda: None)
        for index, camera in enumerate(cameras):
            report(Progress("film", index / len(cameras)))
            frame = scene.render(camera.scaled(supersample))
            pending.result()
            pending = encoder.submit(lambda finer: append(paint(finer).reduce(supersample)), frame)
        pending.result()
    report(Progress("film", 1))


def _depth_range(scene: Scene, cameras: list[Camera]) -> DepthRange:
    some = [cameras[index] for index in some_of(len(cameras), _RANGE_FRAMES)]
    return DepthRange.of(map(scene.render, within_pixels(some, _RANGE_PIXELS)))


def _write_frames(
    scene: Scene, cameras: list[Camera], folder: Path, supersample: int, transparent: bool, report: Report
) -> list[Path]:
    files = [folder / f"{index:05}.png" for index in range(len(cameras))]
    names, paint = iter(files), partial(Frame.image, transparent=transparent)
    _film(scene, cameras, supersample, paint, report, lambda picture: write_picture(next(names), picture))
    return files


def _write_depths(scene: Scene, cameras: list[Camera], pictures: list[Path], report: Report) -> list[Path]:
    """At the pixels' centres, since a mean over a silhouette is a depth at which nothing lies."""
    for index, (camera, picture) in enumerate(zip(cameras, pictures, strict=True)):
        report(Progress("depth", index / len(cameras)))
        write_depth(picture, scene.render(camera))
    return list(map(depth_file, pictures))
