"""From a posed capture to a data set of the object alone, which is kept, and made a photo at a time."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bakelight.capture.layouts.transforms import frame_of
from bakelight.capture.model import Capture, Photo
from bakelight.capture.records import is_made_from, put_aside, write_record
from bakelight.cutout.consensus import Solid
from bakelight.cutout.finding import ADVICE, find_object, read_prompt, spread_out
from bakelight.cutout.matting import cut_out
from bakelight.cutout.segmenter import Segmenter
from bakelight.cutout.sheet import draw_sheet
from bakelight.errors import BakelightError, warn
from bakelight.files import atomic_write, move, scratch_beside
from bakelight.geometry.rays import Box
from bakelight.progress import Progress, Report

SHEET = "masks.jpg"
_POSES, _SOLID = "transforms.json", "solid.npz"
_MOST_VIEWS = 80
_LEAST_OVERLAP = 0.7
_LEAST_KEPT = 0.5


def cut_object(
    capture: Capture, digest: str, folder: Path, at: str | None, weights: Path | None, force: bool, report: Report
) -> None:
    """Leave the data set in `folder`, unless it is there already. `digest` identifies the capture."""
    prompt, segmenter = read_prompt(at, capture) if at else None, cache(lambda: Segmenter(weights))
    frames = {photo: frame_of(photo.camera) for photo in capture.photos}
    record, finished = {"photos": digest, "at": at, "masks": capture.masks}, (folder / _POSES).is_file()
    used = folder.exists() and any(folder.glob("[!.]*"))
    if not (used and is_made_from(folder, record, capture.root, "the object")):
        if finished and not force:
            raise BakelightError(f"{folder}: holds another object.\nChoose another output, or replace it with --force.")
        segmenter()  # if the model cannot be had, what is there stays
        if used:
            with scratch_beside(folder) as scratch:
                put_aside(folder, scratch / "replaced") if finished else move(folder, scratch / "replaced")
        write_record(folder, record)
    elif finished:
        report(Progress("cut", 1, note=f"Using the object in {folder}."))
        return

    if not (folder / _SOLID).is_file():
        found = find_object(capture, prompt, segmenter(), report)
        with atomic_write(folder / _SOLID) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, cells=found.cells, scale=found.box.scale, offset=found.box.offset)
    with np.load(folder / _SOLID) as arrays:
        solid = Solid(arrays["cells"], Box(arrays["scale"], arrays["offset"]))

    centre, cutouts = solid.points().mean(axis=0), dict[Photo, Path | None]()
    photos = spread_out(capture.within("train"), centre, _MOST_VIEWS) + capture.within("test")
    for index, photo in enumerate(photos):
        report(Progress("cut", index / len(photos)))
        cutouts[photo] = _cut(photo, solid, segmenter, folder / "images" / f"{index:03} {photo.stem}.png")
    draw_sheet(cutouts, centre, folder / SHEET)

    kept = {photo: path.relative_to(folder).as_posix() for photo, path in cutouts.items() if path}
    if len(kept) < _LEAST_KEPT * len(photos):
        raise BakelightError(
            f"{folder / SHEET}: only {len(kept)} of {len(photos)} masks agree on one object.\n{ADVICE}"
        )
    content: dict[str, Any] = {"frames": [frames[photo] | {"file_path": name} for photo, name in kept.items()]}
    content["test_filenames"] = [name for photo, name in kept.items() if photo.split == "test"]
    with atomic_write(folder / _POSES) as temporary:
        temporary.write_text(json.dumps(content, indent=1), encoding="utf-8")
    write_record(folder, record)
    report(Progress("cut", 1, note=f"Cut the object out of {len(kept)} photos. Check them in {folder / SHEET}."))
    if len(kept) < len(photos):
        warn(f"left out {len(photos) - len(kept)} photos whose masks disagree with the others")


def _cut(photo: Photo, solid: Solid, segmenter: Callable[[], Segmenter], path: Path) -> Path | None:
    if not path.is_file():
        rgba, agreement = cut_out(photo, solid, segmenter())
        if agreement < _LEAST_OVERLAP:
            return None
        with atomic_write(path) as temporary:
            Image.fromarray(rgba).save(temporary, "PNG", compress_level=1, exif=photo.orientation.exif())
    return path
