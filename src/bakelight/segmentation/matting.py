"""Cutting the object out of one photo at full detail, by segmenting a crop round the solid's outline."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from bakelight.capture.capture import Photo
from bakelight.geometry.rays import project_points
from bakelight.segmentation.consensus import SIDE, Solid, overlap
from bakelight.segmentation.segmenter import Segmenter

_MARGIN = 0.15  # round the object, as a fraction of its size
_INSET = 1.0  # pixels. Those on the very edge hold the background's colour too, which would show as a fringe
_SPECK = 0.01  # parts and holes under this fraction of the object's area are the segmenter's noise


def cut_out(photo: Photo, solid: Solid, segmenter: Segmenter) -> tuple[NDArray[np.uint8], float]:
    """The photo as straight RGBA with only the object, and the overlap of its mask with the solid's outline."""
    rgba, size, pixels = photo.read().copy(), np.array(photo.size), project_points(photo.camera, solid.points())
    if not (outline := solid.outline(photo.camera)).any():
        return rgba, 0
    corners = np.percentile(pixels[(np.abs(pixels) < 1e5).all(axis=1)], (0, 100), axis=0).clip(0, size)
    margin = _MARGIN * np.ptp(corners, axis=0).max() + 4
    (left, top), (right, bottom) = crop = (corners + np.array([[-margin], [margin]])).clip(0, size).astype(int)
    deepest = np.unravel_index(ndimage.distance_transform_edt(np.pad(outline, 1))[1:-1, 1:-1].argmax(), outline.shape)
    point, box = ((at - crop[0]) / np.ptp(crop, axis=0) for at in ((np.flip(deepest) + 0.5) / SIDE * size, corners))

    def fitted(logits: NDArray[np.float32]) -> tuple[float, NDArray[np.bool_]]:
        inside = np.zeros(rgba.shape[:2], np.bool_)
        inside[top:bottom, left:right] = _mask_of(logits, (right - left, bottom - top))
        return overlap(np.asarray(Image.fromarray(inside).resize((SIDE, SIDE))), outline), inside

    candidates = segmenter.segment(Image.fromarray(rgba[top:bottom, left:right]), point, box)
    agreement, inside = max((fitted(candidate.logits) for candidate in candidates), key=lambda pair: pair[0])
    depth, alpha = ndimage.distance_transform_edt(inside[top:bottom, left:right]), np.zeros_like(rgba[..., 3])
    alpha[top:bottom, left:right] = 255 * (ndimage.gaussian_filter(depth, 0.6) - _INSET).clip(0, 1) + 0.5
    rgba[..., 3] = np.minimum(rgba[..., 3], alpha)
    rgba[alpha == 0] = 0
    return rgba, agreement


def _mask_of(logits: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.bool_]:
    """Threshold the logits at `size`, and remove specks and small holes."""
    inside = (
        np.asarray(Image.fromarray(ndimage.gaussian_filter(logits, 0.7)).resize(size, Image.Resampling.BICUBIC)) > 0
    )
    min_area = _SPECK * inside.sum()
    for side in (True, False):
        parts = ndimage.label(inside == side)[0]
        inside[(np.bincount(parts.ravel()) < min_area)[parts] & (parts > 0)] = not side
    return inside
