"""A scene along a camera path, as a film or as its frames."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from PIL import Image

from bakelight.capture.images import Size
from bakelight.compute import on_device
from bakelight.errors import BakelightError, warn
from bakelight.export.camera_path import read_camera_path
from bakelight.export.pictures import DepthRange, depth_file, write_depth, write_picture
from bakelight.export.tours import TOURS
from bakelight.files import claim_output
from bakelight.geometry.camera import Camera, some_of, within_pixels
from bakelight.pipeline.loading import SceneLike, load
from bakelight.progress import Progress, Report, silent
from bakelight.scene.interface import About, Frame, Scene

# The shorter side and the frames a second. A GIF counts time in hundredths of a second, and is heavy.
_USUAL, _USUAL_GIF = (720, 30.0), (360, 25.0)
_WIDEST = 16 / 9
_MOST_FRAMES, _MOST_FPS, _MOST_GIF_FPS, _MOST_SIDE, _MOST_RAYS = 100_000, 240, 50, 16_384, 1 << 27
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
        cameras, fps = _cameras(loaded.about, path, target, _size_in(size), seconds, fps, transparent)
        size = cameras[0].width, cameras[0].height
        if supersample not in range(1, 9) or max(size) * supersample > 2 * _MOST_SIDE:
            raise BakelightError(f"a film of this size cannot be supersampled {supersample} times.\nUse 1 to 8.")
        if size[0] * size[1] * supersample**2 > _MOST_RAYS:
            raise BakelightError("one frame would not fit in memory.\nUse a lower --size or --supersample.")
        if _is_folder(target):
            with _writing_frames(target, len(cameras), depth, force) as files:
                names = iter(files)
                _film(
                    loaded,
                    cameras,
                    supersample,
                    lambda frame: frame.image(transparent),
                    report,
                    lambda picture: write_picture(next(names), picture),
                )
                # At the pixels' centres, since a mean over a silhouette is a depth at which nothing lies.
                for index, (camera, file) in enumerate(zip(cameras, files, strict=True) if depth else ()):
                    report(Progress("depth", index / len(cameras)))
                    write_depth(file, loaded.render(camera))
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


def _is_folder(target: Path) -> bool:
    return target.is_dir() or not target.suffix


@contextmanager
def _writing_frames(folder: Path, count: int, depth: bool, force: bool) -> Iterator[list[Path]]:
    """Frames that a longer film left would play on after this one's, so they go."""
    files = [folder / f"{index:05}.png" for index in range(count)]
    earlier = {file for file in folder.glob("*") if _FRAME_FILE.fullmatch(file.name)}
    claim_output(min(earlier, default=files[0]), force)
    yield files
    for file in earlier.difference(files, map(depth_file, files if depth else ())):
        file.unlink()


def _cameras(
    about: About,
    path: str | PathLike[str],
    target: Path,
    size: Size | None,
    seconds: float | None,
    fps: float | None,
    transparent: bool,
) -> tuple[list[Camera], float]:
    """The camera of each frame, and the frames a second."""
    is_gif = target.suffix.lower() == ".gif"
    if isinstance(path, str) and path in TOURS:
        (tour, own_seconds), (side, own_fps) = TOURS[path], _USUAL_GIF if is_gif else _USUAL
        own_size, listed = _photos_shape(about, side), None
    else:
        listed = read_camera_path(Path(path))
        own_size, own_fps, own_seconds = listed.size, listed.fps, len(listed.cameras) / listed.fps
    most_fps = _MOST_GIF_FPS if is_gif else _MOST_FPS  # browsers slow a faster GIF down to 10 frames a second
    seconds, fps = own_seconds if seconds is None else seconds, min(own_fps, most_fps) if fps is None else fps
    if not (0.01 <= fps <= most_fps and 0 < seconds * fps <= _MOST_FRAMES):
        raise BakelightError(
            f"{target}: cannot be {seconds:g} s long at {fps:g} frames a second.\n"
            f"Give a positive --seconds and an --fps up to {most_fps}, for at most {_MOST_FRAMES:,} frames."
        )
    frames, size = max(round(seconds * fps), 1), size or own_size
    if not _is_folder(target):
        from bakelight.export.video import fitting_size

        if (fitting := fitting_size(target, size, transparent)) != size:
            warn(f"{target.suffix} needs even sides, so the film is {fitting[0]}x{fitting[1]}")
        size = fitting
    return listed.sampled(frames, size) if listed else [view.camera(*size) for view in tour(about, frames)], fps


def _photos_shape(about: About, side: int) -> Size:
    """A wider picture than the photos would show what none of them saw."""
    aspect = _WIDEST
    if about.cameras and (camera := about.cameras[0]).projection == "perspective":
        across, down, _ = abs(about.view.up @ camera.pose[:3, :3])
        aspect = (camera.width / camera.height) ** (1 if down >= across else -1)  # it may be stored on its side
    longer = 2 * round(side * min(max(aspect, 1 / aspect), _WIDEST) / 2)
    return (longer, side) if aspect >= 1 else (side, longer)


def _size_in(size: str | Size | None) -> Size | None:
    if size is None:
        return None
    match = re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", size if isinstance(size, str) else "x".join(map(str, size)))
    if not match or not all(0 < int(side) <= _MOST_SIDE for side in match.groups()):
        raise BakelightError(f"{size!r} is not a film's size.\nWrite it as 1280x720, with sides up to {_MOST_SIDE:,}.")
    return int(match[1]), int(match[2])
