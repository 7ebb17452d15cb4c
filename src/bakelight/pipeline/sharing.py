"""Compressing and exporting a scene."""

import re
from contextlib import suppress
from os import PathLike
from pathlib import Path

from bakelight.capture.reading import CaptureLike
from bakelight.capture.text import blaming
from bakelight.compute import on_device
from bakelight.errors import BakelightError, choose, warn
from bakelight.export import web
from bakelight.files import claim_output
from bakelight.pipeline import methods
from bakelight.pipeline.description import info
from bakelight.pipeline.loading import SceneLike, claim_scene, load_baked, name_of, place_of, require_apart
from bakelight.pipeline.photos import for_training, show_photos
from bakelight.pipeline.places import MERF_PARAMETERS, scene_file
from bakelight.progress import Report, silent
from bakelight.scene.interface import Scene
from bakelight.viewer.pages import INDEX, POSTER, PREVIEW, SCENE, SCRIPT

_FOLDERS = {"site": (INDEX, SCENE, POSTER, PREVIEW), "merf": (MERF_PARAMETERS,)}  # formats, and the files to claim
_GEOMETRY = {"points": ".ply", "mesh": ".glb"}
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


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
    if output is not None:
        require_apart(scene, Path(output))
        claim_scene(Path(output), force or _is_derived(Path(output)))
    if given.compressed and (most_bytes is None or len(given.to_bytes()) <= most_bytes):
        small = given
    else:
        pixels = None
        if photos is not None:
            given, pixels = show_photos(given, for_training(photos, report, **given.about.reading_options())[0])
        with on_device("cpu"):
            small = methods.using(given.method).compress(given, most_bytes, pixels, report)
    if output is not None:
        small.save(output)
    return small


_compress = compress  # `export_scene` has an option of that name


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
    for file in [path / name for name in _FOLDERS[format]] if format in _FOLDERS else [path]:
        require_apart(scene, file)
        of_earlier_site = format == "site" and file.name != INDEX and (path / SCRIPT).is_file()
        claim_output(file, force or of_earlier_site or _is_derived(file))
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
    shown = _compress(given, size=size, photos=photos, report=report) if compress else given
    with on_device("cpu"):
        if format == "html":
            return web.write_page(shown, path, title)
        return web.write_site(shown, method.preview(shown), path, title)


def _is_derived(path: Path) -> bool:
    """An earlier page or compressed scene can be made again, so replacing it needs no `force`."""
    with suppress(BakelightError):
        return path.is_file() and (web.is_page(path) or info(path).get("encoding") == "packed")
    return False


def _bytes_in(size: int | str | None) -> int | None:
    if not isinstance(size, str):
        return size
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmg]i?|)b?\s*", size.lower())):
        raise BakelightError(f"{size!r} is not a size.\nWrite it as 500kB or 10MB.")
    return int(float(match[1]) * _BYTES[match[2]])
