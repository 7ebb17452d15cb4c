"""`render`: pictures of a scene from a capture's cameras."""

from collections import Counter
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from bakelight.capture.capture import Capture, Photo
from bakelight.capture.reader import CaptureLike, read_capture
from bakelight.compute import map_on_threads, on_device, thread_count
from bakelight.errors import OutputRefused
from bakelight.events import Progress, Report, silent
from bakelight.export.pictures import depth_file, write_render
from bakelight.pipeline.load import SceneLike, files_of, load
from bakelight.pipeline.outputs import Outputs
from bakelight.pipeline.registration.register import align_by_known_photos
from bakelight.provenance import Origin, digest_of
from bakelight.public import public
from bakelight.scene.frame import Frame
from bakelight.scene.scene import Scene


@public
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
    force: bool = False,
    device: str = "auto",
    report: Report = silent,
) -> list[Path]:
    """Render a scene from a data set's cameras into the folder `output`, and return the paths of the PNGs.

    `split` chooses the views: "test", "train", "val" or "all". `holdout` and `downscale` are as for `read_capture`.
    `transparent` writes alpha in place of the background. `depth` adds a `STEM.depth.npy` to each picture: the distance
    along each ray in world units.

    Each picture is named by its photo's stem. Earlier renders of the same scene from the same poses are replaced, and
    other files only with `force`. A data set that is posed in another frame is moved into the scene's, if it has photos
    that the scene knows.
    """
    loaded, capture = open_scene_and_capture(scene, cameras, holdout, downscale, device)
    photos = capture.select(split)
    paths = dict(zip(photos, _picture_paths(photos, Path(output)), strict=True))
    photo_folders = {file.parent for photo in capture.photos for file in (photo.path, photo.mask) if file}
    for folder in {path.parent for path in paths.values()}:
        if folder.is_dir() and any(map(folder.samefile, photo_folders)):
            raise OutputRefused(f"{folder}: holds the capture's photos or masks.", "Render into another folder.")
    outputs, fingerprint = Outputs(force, files_of(scene), capture.files()), loaded.fingerprint()
    origins = {photo: Origin("render", (fingerprint + digest_of(photo.camera.pose.tobytes()),)) for photo in photos}
    for photo, path in paths.items():
        for file in (path, depth_file(path)) if depth else (path,):
            outputs.claim(file, origins[photo], sealed_in=path)

    def write(pair: tuple[Photo, Frame]) -> None:
        photo, frame = pair
        picture, exif = frame.image(transparent), photo.orientation.exif()
        write_render(paths[photo], picture, frame.depth if depth else None, origins[photo], exif=exif)

    for pairs in render_batches(loaded, photos, "render", device, report):
        map_on_threads(write, pairs)
    return list(paths.values())


def open_scene_and_capture(
    scene: SceneLike, capture: CaptureLike, holdout: int | None, downscale: int, device: str, masks: str | None = None
) -> tuple[Scene, Capture]:
    """Load a scene, and read a capture in the scene's frame, by default with the scene's holdout and masks."""
    with on_device(device):
        loaded = load(scene)
        options = loaded.about.reading_options(holdout=holdout, masks=masks)
        return loaded, align_by_known_photos(loaded, read_capture(capture, downscale=downscale, **options))


def render_batches(
    scene: Scene, photos: list[Photo], stage: str, device: str, report: Report
) -> Iterator[list[tuple[Photo, Frame]]]:
    """Yield the photos with their rendered frames, in batches of one for each thread."""
    for start in range(0, len(photos), thread_count()):
        report(Progress(stage, start / len(photos)))
        with on_device(device):
            pairs = [(photo, scene.render(photo.camera)) for photo in photos[start : start + thread_count()]]
        yield pairs
    report(Progress(stage, 1))


def _picture_paths(photos: list[Photo], folder: Path) -> list[Path]:
    """A PNG's path for each photo. Those with the same stem go into their split's subfolder, numbered if need be."""
    stems, used = Counter(photo.stem for photo in photos), Counter[Path]()
    paths = []
    for photo in photos:
        path = folder / (photo.split if stems[photo.stem] > 1 else "") / photo.stem
        used[path] += 1
        paths.append(path.with_name(f"{path.name}{f' ({used[path]})' * (used[path] > 1)}.png"))
    return paths
