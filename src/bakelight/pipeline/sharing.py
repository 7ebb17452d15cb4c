"""Compressing and exporting a scene."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path

from bakelight.capture.model import Capture
from bakelight.capture.reading import CaptureLike, read_capture
from bakelight.capture.text import blaming
from bakelight.compute import on_device
from bakelight.errors import BakelightError, choose, warn
from bakelight.export import web
from bakelight.pipeline import methods
from bakelight.pipeline.loading import SceneLike, files_of, load_baked, name_of, place_of, require_scene_name
from bakelight.pipeline.outputs import Outputs
from bakelight.pipeline.photos import for_training, show_photos
from bakelight.pipeline.places import scene_file
from bakelight.progress import Report, silent
from bakelight.provenance import Origin
from bakelight.public import public
from bakelight.scene.interface import Scene
from bakelight.viewer.pages import INDEX, POSTER, PREVIEW, SCENE, SCRIPT

_GEOMETRY = {"points": ".ply", "mesh": ".glb"}
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


@public
def compress(
    scene: SceneLike,
    output: str | PathLike[str] | None = None,
    *,
    size: int | str | None = None,
    photos: CaptureLike | None = None,
    force: bool = False,
    report: Report = silent,
) -> Scene:
    """A much smaller scene, also written to `output` if that is given.

    It looks almost the same or, with `size` (bytes, or text such as "10MB"), is the best that fits. It is tuned on
    the training views of `photos`, or else on the scene's own pictures.
    """
    most_bytes, given = _bytes_in(size), load_baked(scene)
    capture, origin = _read_photos(photos, given), Origin("compressed scene", (given.fingerprint(),))
    if output is not None:
        require_scene_name(Path(output))
        Outputs(force, files_of(scene), capture.files() if capture else ()).claim(Path(output), origin)
    sealed = given if given.compressed and given.is_sealed() else given.sealed(origin)  # so its bytes are counted
    small = _compressed(sealed, most_bytes, capture, report)
    small = small if small is given else small.sealed(origin)
    small = small.with_about(small.about.without_folders())
    if most_bytes is not None and len(small.to_bytes()) > most_bytes:  # the new seal deflated a byte or two worse
        small = small.with_about(replace(small.about, seal=None))
    if output is not None:
        small.save(output)
    return small


def _read_photos(photos: CaptureLike | None, scene: Scene) -> Capture | None:
    return None if photos is None else read_capture(photos, **scene.about.reading_options())


def _compressed(scene: Scene, most_bytes: int | None, capture: Capture | None, report: Report) -> Scene:
    if scene.compressed and (most_bytes is None or len(scene.to_bytes()) <= most_bytes):
        return scene
    pixels = None
    if capture is not None:
        scene, pixels = show_photos(scene, for_training(capture, report, **scene.about.reading_options())[0])
    with on_device("cpu"):
        return methods.using(scene.method).compress(scene, most_bytes, pixels, report)


@public
def export_scene(
    scene: SceneLike,
    output: str | PathLike[str],
    *,
    format: str,
    title: str | None = None,
    compress: bool = True,
    size: int | str | None = None,
    photos: CaptureLike | None = None,
    resolution: int | None = None,
    triangles: int | None = None,
    force: bool = False,
    report: Report = silent,
) -> str | None:
    """Write a scene as "html", "site", "svox", "volrend", "merf", "points" or "mesh".

    For the first two, return HTML that embeds it. The last two have at most `resolution` voxels along a side.
    """
    given, path = load_baked(scene), Path(output)
    method = methods.using(given.method)
    choose("format", format, ("html", "site", *method.FOREIGN_FORMATS, *_GEOMETRY))
    if (size is not None or photos is not None) and (format not in ("html", "site") or not compress):
        raise BakelightError("--size and --photos apply only to a compressed page or site.\nLeave them out.")
    if (resolution is not None and format not in _GEOMETRY) or (triangles is not None and format != "mesh"):
        raise BakelightError("--resolution is for points or a mesh, and --triangles for a mesh.\nLeave them out.")
    if format in _GEOMETRY and path.suffix.lower() != (suffix := _GEOMETRY[format]):
        raise BakelightError(f"{path}: --format {format} writes a {suffix} file.\nGive a name that ends in {suffix}.")
    most_bytes, capture = _bytes_in(size), _read_photos(photos, given)
    outputs = Outputs(force, files_of(scene), capture.files() if capture else ())
    origin = Origin("page" if format == "html" else format, (given.fingerprint(),))
    if format == "site":
        for name in (INDEX, SCENE, POSTER, PREVIEW, SCRIPT):
            outputs.claim(path / name, origin, sealed_in=path / SCRIPT)
    elif format == "html":
        outputs.claim(path, origin)
    else:
        for file in method.foreign_files(given, path) if format in method.FOREIGN_FORMATS else [path]:
            outputs.claim(file)
    if format in method.FOREIGN_FORMATS:
        method.write_foreign(given, format, path)
        if not methods.reader_of(scene_file(path)):
            warn(f"{path}: Bakelight opens a {format} file only under a name that ends in .npz")
        return None
    title = (given.about.title or name_of(scene)) if title is None else title
    if format in _GEOMETRY:
        from bakelight.export import meshes, surface  # their libraries are slow to import

        meshes.check_triangles(triangles)
        with on_device("cpu"), blaming(place_of(scene), "Give a scene that shows something solid."):
            found = surface.surface_of(given, method.extent(given), resolution, report)
        if format == "mesh":
            meshes.write_mesh(found, path, title, triangles, report)
        else:
            meshes.write_points(found, path)
        return None
    shown = _compressed(given, most_bytes, capture, report) if compress else given
    with on_device("cpu"):
        if format == "html":
            return web.write_page(shown, path, title, origin)
        return web.write_site(shown, method.preview(shown), path, title, origin)


def _bytes_in(size: int | str | None) -> int | None:
    if not isinstance(size, str):
        return size
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmg]i?|)b?\s*", size.lower())):
        raise BakelightError(f"{size!r} is not a size.\nWrite it as 500kB or 10MB.")
    return int(float(match[1]) * _BYTES[match[2]])
