"""Mask files: finding them, reading them, and telling what they mean. White keeps a pixel, and black hides it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bakelight.capture.folders import files_in, folded, folders_under, sizes_of
from bakelight.capture.images import Orientation, Size, opened
from bakelight.errors import BakelightError, warn

MEANINGS = ("auto", "ignore", "empty", "off")
SHARED_MASK = "mask.png"
KEPT = 128  # the least value that keeps a pixel

_MOST_STRETCH = 1.03


def mask_folders(root: Path) -> list[Path]:
    return sizes_of(root / "masks") + sizes_of(root / "mask")


def find_masks(root: Path, names: Sequence[str]) -> list[Path | None]:
    """A mask for each photo, by its name within `root`: its namesake in `masks/`, or else the one `mask.png`."""
    shared = root / SHARED_MASK if (root / SHARED_MASK).is_file() and SHARED_MASK not in names else None
    keys = [_keys(name) for name in names]
    uses = Counter(key for own in keys for key in set(own))
    folders = [(folder, index) for folder in mask_folders(root) if (index := _index(folder))]
    if not folders:
        return [shared] * len(names)
    folder, index = folders[0]
    masks = [next((index[key] for key in own if key in index and uses[key] == 1), shared) for own in keys]
    if lacking := [name for name, mask in zip(names, masks, strict=True) if mask is None]:
        warn(f"{folder}: has no mask for {len(lacking)} of {len(names)} photos, such as {lacking[0]}")
    return masks


def _index(folder: Path) -> dict[str, Path]:
    paths = (path for inner in folders_under(folder) for path in files_in(inner))
    return {folded(path.relative_to(folder).with_suffix("").as_posix()): path for path in paths}


def _keys(name: str) -> list[str]:
    """For images/a.jpg, a mask may be a.jpg.png (COLMAP), a.png or a_mask.png, with or without the folder."""
    parts = PurePosixPath(folded(name)).parts
    tails = [PurePosixPath(*parts[start:]) for start in range(len(parts))]
    return [key for tail in tails for key in (str(tail), str(tail.with_suffix("")), f"{tail.with_suffix('')}_mask")]


def read_mask(path: Path, size: Size, wanted: Orientation, drawn_on: Orientation | None = None) -> NDArray[np.uint8]:
    """(height, width). Unless its shape says otherwise, it was `drawn_on` the photo as that is wanted."""
    with opened(path) as image:
        mask = _levels(image)
    for orientation in (likely := drawn_on or wanted), likely.other():
        turned = orientation.turn(mask, wanted)
        slack = _MOST_STRETCH + 2 / min(*size, *turned.size)
        if 1 / slack < turned.width * size[1] / (turned.height * size[0]) < slack:
            return np.asarray(turned.resize(size, Image.Resampling.BOX))
    raise BakelightError(
        f"{path}: its size, {mask.width}×{mask.height}, is not in the proportions of its photo.\n"
        "Make the mask again, without cropping or rotating the photo."
    )


def _levels(image: Image.Image) -> Image.Image:
    """Programs write what they keep as alpha, as white, as a colour or as 1. Here it becomes 255."""
    if image.has_transparency_data and (alpha := image.convert("RGBA").getchannel("A")).getextrema() != (255, 255):
        return alpha
    grey = image.mode == "L" or image.mode.startswith("I")
    values = np.asarray(image) if grey else np.asarray(image.convert("RGB")).max(axis=2)
    return Image.fromarray((values * np.float32(255 / max(int(values.max()), 1)) + 0.5).astype(np.uint8))


def look_like_cut_outs(masks: Sequence[NDArray[np.uint8]]) -> bool:
    """Whether small masks of one size outline an object, and not a passer-by, the sky or a lens's circle."""
    kept = np.array(masks) >= KEPT
    border = np.concatenate([kept[:, 0], kept[:, -1], kept[:, :, 0], kept[:, :, -1]], axis=1)
    return bool(border.mean() < 0.25 and 0 < kept.mean() < 0.7 and (kept != kept[0]).any())
