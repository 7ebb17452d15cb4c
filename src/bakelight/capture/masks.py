"""Mask files: finding them, reading them, and telling what they mean. White keeps a pixel, and black hides it."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageOps

from bakelight.capture.folders import files_in, folded_name, folders_under, scaled_copies
from bakelight.capture.images import Orientation, Size, opened
from bakelight.errors import CaptureError, warn

MEANINGS = ("auto", "ignore", "empty", "off")
SHARED_MASK = "mask.png"
KEEP_THRESHOLD = 128  # the lowest value that keeps a pixel

_MAX_STRETCH = 1.03
_BESIDE, _INVERTED = re.compile(r"(.+)[._]mask", re.IGNORECASE), "dynamic_mask_"
_MAX_LABEL = 16  # a mask with no higher value numbers objects, and is not a picture


def mask_folders(root: Path) -> list[Path]:
    return scaled_copies(root / "masks") + scaled_copies(root / "mask")


def is_mask(path: Path) -> bool:
    """Whether a file's name marks it as a mask, and not a photo."""
    return bool(_BESIDE.fullmatch(path.stem)) or path.name == SHARED_MASK or _is_inverted(path)


def _is_inverted(path: Path) -> bool:
    """Whether this is one of instant-ngp's masks, which are white where they hide."""
    return path.name.startswith(_INVERTED)


def find_masks(root: Path, names: Sequence[str]) -> list[Path | None]:
    """A mask for each photo, by its name within `root`: its namesake in `masks/` or beside it, or else `mask.png`."""
    shared = root / SHARED_MASK if (root / SHARED_MASK).is_file() and SHARED_MASK not in names else None
    keys = [_keys(name) for name in names]
    uses = Counter(key for photo_keys in keys for key in set(photo_keys))
    folders = [(folder, index) for folder in mask_folders(root) if (index := _index(folder))]
    folder, index = folders[0] if folders else (root, _beside(root, names))
    if not index:
        return [shared] * len(names)
    masks = [next((index[key] for key in photo_keys if key in index and uses[key] == 1), shared) for photo_keys in keys]
    if lacking := [name for name, mask in zip(names, masks, strict=True) if mask is None]:
        warn(f"{folder}: has no mask for {len(lacking)} of {len(names)} photos, such as {lacking[0]}")
    return masks


def _index(folder: Path) -> dict[str, Path]:
    """The masks under a folder, by folded path without the suffix."""
    paths = (path for inner in folders_under(folder) for path in files_in(inner))
    return {folded_name(path.relative_to(folder).with_suffix("").as_posix()): path for path in paths}


def _beside(root: Path, names: Sequence[str]) -> dict[str, Path]:
    """The masks that lie beside the photos, by their photos' folded paths without the suffix."""
    index = {}
    for folder in {PurePosixPath(name).parent for name in names}:
        for path in filter(is_mask, files_in(root / folder)):
            match = _BESIDE.fullmatch(path.stem)
            index[folded_name(str(folder / (match[1] if match else path.stem.removeprefix(_INVERTED))))] = path
    return {key: path for key, path in index.items() if path.name != SHARED_MASK}


def _keys(name: str) -> list[str]:
    """For images/a.jpg, a mask may be a.jpg.png (COLMAP), a.png or a_mask.png, with or without the folder."""
    parts = PurePosixPath(folded_name(name)).parts
    tails = [PurePosixPath(*parts[start:]) for start in range(len(parts))]
    return [key for tail in tails for key in (str(tail), str(tail.with_suffix("")), f"{tail.with_suffix('')}_mask")]


def masks_are_upright(masks: Sequence[tuple[Path, int, Size]]) -> bool | None:
    """Whether masks follow their photos' EXIF tags, or None if their shapes do not tell.

    Each mask comes with its photo's tag and stored size.
    """
    verdicts = set()
    for path, tag, (width, height) in masks:
        if tag > 4 and width != height:
            with opened(path) as image:
                verdicts.add((image.width > image.height) != (width > height))
    return verdicts.pop() if len(verdicts) == 1 else None


def read_mask(path: Path, size: Size, wanted: Orientation, upright: bool | None) -> NDArray[np.uint8]:
    """Read a mask as bytes (height, width) of `size`, in the orientation `wanted`.

    It is taken to have been drawn in that orientation, unless its shape or `upright` says otherwise.
    """
    with opened(path) as image:
        mask = ImageOps.invert(_levels(image)) if _is_inverted(path) else _levels(image)
    for orientation in (likely := wanted if upright is None else Orientation(wanted.tag, upright)), likely.other():
        turned = orientation.turn(mask, wanted)
        slack = _MAX_STRETCH + 2 / min(*size, *turned.size)
        if 1 / slack < turned.width * size[1] / (turned.height * size[0]) < slack:
            return np.asarray(turned.resize(size, Image.Resampling.BOX))
    raise CaptureError(
        f"{path}: its size, {mask.width}×{mask.height}, is not in the proportions of its photo.",
        "Make the mask again, without cropping or rotating the photo.",
    )


def _levels(image: Image.Image) -> Image.Image:
    """A mask as grey levels in which 255 keeps. Programs mark what they keep by alpha, white, a colour or 1."""
    if (
        image.has_transparency_data
        and np.asarray(alpha := image.convert("RGBA").getchannel("A")).min() < KEEP_THRESHOLD
    ):
        return alpha
    if image.mode.startswith("I"):  # Pillow has no tables for 16 bits
        return Image.fromarray(_to_full_range(values := np.asarray(image), int(values.max())))
    grey = image.convert("L") if image.mode in ("1", "L") else reduce(ImageChops.lighter, image.convert("RGB").split())
    highest = int(np.asarray(grey).max())
    return grey.point(_to_full_range(np.arange(256, dtype=np.uint8).clip(max=highest), highest).tolist())


def _to_full_range(values: NDArray[np.integer], highest: int) -> NDArray[np.uint8]:
    scaled = (values > 0) * 255 if highest <= _MAX_LABEL else values * np.float32(255 / highest) + 0.5
    return scaled.astype(np.uint8)


def look_like_cut_outs(masks: Sequence[NDArray[np.uint8]]) -> bool:
    """Whether small masks of one size outline an object, and not a passer-by, the sky or a lens's circle."""
    kept = np.array(masks) >= KEEP_THRESHOLD
    border = np.concatenate([kept[:, 0], kept[:, -1], kept[:, :, 0], kept[:, :, -1]], axis=1)
    edges, areas = border.mean(axis=1), kept.mean(axis=(1, 2))  # their medians, since a few masks may be wrong
    return bool(np.median(edges) < 0.25 and kept.any() and np.median(areas) < 0.7 and (kept != kept[0]).any())
