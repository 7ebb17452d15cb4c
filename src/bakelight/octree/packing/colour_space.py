"""The axes along which a tree's colours are quantised.

A leaf's logits become three *tints*, the principal axes of colour, each with a base value and up to 15 *lobes*:
the principal functions of direction, as seen from where the cameras are. In that space squared error is error in
the logits, and most values are near zero. A viewer folds the lobes once a ray, and then shades from bytes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import Buffer, Width, for_kernel, kernel, length_of, load, static_width, store
from bakelight.geometry.camera import Camera, unit
from bakelight.geometry.harmonics import CONSTANT_HARMONIC, basis_at

TERMS = 16  # a tint's base and its lobes
_SAMPLE = 100_000
_ANYWHERE = 0.02  # the weight of directions that no camera looks along
_SPREAD = 0.15  # of a camera's rays about its axis
_FINEST_STEP = 0.02
_CLIPPED = 0.01  # the percentage of leaves whose values may fall outside a byte


class ColourSpace(NamedTuple):
    tints: NDArray[np.float32]  # (3, 3): [tint, channel]
    lobes: NDArray[np.float32]  # (3, TERMS, basis): what one unit of each term adds
    mean: NDArray[np.float32]  # (3, basis)
    analysis: NDArray[np.float32]  # (3·basis, 3, TERMS): from coefficients less the mean to terms
    strengths: NDArray[np.float32]  # (3, TERMS): the variance of each term
    steps: tuple[float, float]  # in logits, of a unit of a base and of a lobe

    def terms(self, coefficients: NDArray[Any], which: slice) -> NDArray[np.float16]:
        """Each leaf's terms of each tint, flat."""
        matrix = self.analysis[:, :, which].reshape(len(self.analysis), -1)
        return transform(coefficients.reshape(len(coefficients), -1), matrix, -self.mean.ravel() @ matrix)


def fit(coefficients: NDArray[Any], importance: NDArray[np.float32], cameras: Sequence[Camera]) -> ColourSpace:
    size, every = coefficients.shape[-1], len(coefficients) // _SAMPLE + 1
    sample, weights = (
        coefficients[::every].astype(np.float64),
        importance[::every] / importance[::every].sum(dtype=float),
    )
    axes = np.array([camera.forward for camera in cameras])
    random = np.random.default_rng(0)
    basis = basis_at(unit(axes[random.integers(len(axes), size=4096)] + random.normal(0, _SPREAD, (4096, 3))), size)
    usual = basis.mean(axis=0, dtype=np.float64)
    varying = (basis - usual)[:, 1:]
    whiten = np.linalg.cholesky(varying.T @ varying / len(basis) + np.eye(size - 1) * _ANYWHERE / (4 * math.pi))
    bases, rest = sample @ usual, sample[:, :, 1:] @ whiten
    mean = np.zeros((3, size))
    mean[:, 0] = weights @ bases / CONSTANT_HARMONIC
    spread = np.concatenate([rest, 0.1 * (bases - weights @ bases)[:, :, None]], axis=2)  # lobes cost most
    tints = _principal(np.einsum("ncb,ndb->cd", spread * weights[:, None, None], spread, optimize=True))
    forward, back = np.zeros((2, 3, TERMS, size))
    forward[:, 0], back[:, 0, 0] = usual, 1 / CONSTANT_HARMONIC
    for tint, values in enumerate(np.einsum("ncb,tc->tnb", rest, tints, optimize=True)):
        principal = _principal((values * weights[:, None]).T @ values)[: TERMS - 1]
        lobes = slice(1, len(principal) + 1)
        forward[tint, lobes, 1:], back[tint, lobes, 1:] = principal @ whiten.T, principal @ np.linalg.inv(whiten)
        back[tint, lobes, 0] = -back[tint, lobes, 1:] @ usual[1:] / CONSTANT_HARMONIC
    analysis = np.einsum("tc,tkb->cbtk", tints, forward).reshape(3 * size, 3, TERMS)
    terms = np.tensordot((sample - mean).reshape(len(sample), -1), analysis, 1)
    base_step, lobe_step = (
        max(float(np.percentile(np.abs(part).max(axis=(1, 2)), 100 - _CLIPPED)) / 127, _FINEST_STEP)
        for part in (terms[:, :, :1], terms[:, :, 1:])
    )
    scale = np.array([base_step] + [lobe_step] * (TERMS - 1))
    arrays = tints, back * scale[:, None], mean, analysis / scale, np.tensordot(weights, terms**2, 1)
    narrow: list[Any] = [np.asarray(array, np.float32) for array in arrays]
    return ColourSpace._make([*narrow, (base_step, lobe_step)])


def _principal(covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """Its eigenvectors as rows, strongest first."""
    return np.asarray(np.linalg.eigh(covariance)[1].T[::-1], np.float64)


def transform(rows: NDArray[Any], matrix: NDArray[np.floating], shift: NDArray[np.floating]) -> NDArray[np.float16]:
    """`rows @ matrix + shift`, from bytes or halves to halves, with no float32 copy of either."""
    result = np.empty((len(rows), matrix.shape[1]), np.float16)
    stacked = np.vstack([matrix, shift]).astype(np.float32)
    _transform(len(rows), for_kernel(rows), stacked, static_width(matrix.shape[1]), for_kernel(result))
    return result


@kernel(share=4096)
def _transform(row: int, rows: Buffer, matrix: Buffer, width: Width, result: Buffer) -> None:
    inputs, n = rows.shape[1], length_of(width)
    summed = load(matrix, inputs * n, width)
    for column in range(inputs):
        summed += load(matrix, column * n, width) * load(rows, row * inputs + column, 1)
    store(result, row * n, summed)
