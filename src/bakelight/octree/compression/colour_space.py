"""The axes along which a tree's colours are quantised.

A leaf's logits become three *tints*, the principal axes of colour, each with a base value and up to 15 *lobes*:
the principal functions of direction, as seen from where the cameras are. In that space squared error is error in
the logits, and most values are near zero. A viewer folds the lobes once a ray, and then shades from bytes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.compute import (
    Buffer,
    Width,
    any_of,
    element,
    for_kernel,
    kernel,
    length_of,
    load,
    maximum,
    static_width,
    store,
)
from bakelight.geometry.harmonics import CONSTANT_HARMONIC, basis_at

TERMS = 16  # a tint's base and its lobes
ALL_TERMS = 3 * TERMS
_CLIPPING_COST = 0.1  # against rounding: what falls out of range is shrunk, which shows little
_SAMPLE = 100_000
_UNSEEN_WEIGHT = 0.02  # the weight of directions that no camera looks along
UNIT, MAX_SHIFT = 0.02, 4  # a term counts in logits of UNIT × 2^shift


class ColourSpace(NamedTuple):
    """A linear map between a leaf's colour coefficients and its terms."""

    tints: NDArray[np.float32]  # (3, 3): [tint, channel]
    lobes: NDArray[np.float32]  # (3, TERMS, basis): what one unit of each term adds
    mean: NDArray[np.float32]  # (3, basis)
    analysis: NDArray[np.float32]  # (3·basis, 3, TERMS): from coefficients less the mean to terms
    strengths: NDArray[np.float32]  # (3, TERMS): the variance of each term
    shifts: NDArray[np.uint8]  # (3, TERMS)

    def terms(self, coefficients: NDArray[Any]) -> NDArray[np.float16]:
        """Transform coefficients to terms (leaves, 3, TERMS), within ±127.

        A leaf that does not fit is one whose large terms saturate the sigmoid or cancel out. Clipping one of them would
        change its colour, so all are shrunk together towards grey.
        """
        matrix = self.analysis.reshape(len(self.analysis), -1)
        grey = -self.mean.ravel() @ matrix
        terms = transform(coefficients.reshape(len(coefficients), -1), matrix, grey)
        _shrink_to_fit(len(terms), for_kernel(terms), grey.clip(-100, 100))
        return terms.reshape(-1, 3, TERMS)


def fit(coefficients: NDArray[Any], importance: NDArray[np.float32], directions: NDArray[np.float64]) -> ColourSpace:
    """Fit a colour space by weighted PCA. `directions` (n, 3) are a sample of those along which the tree is seen."""
    size, stride = coefficients.shape[-1], len(coefficients) // _SAMPLE + 1
    sample, weights = (
        coefficients[::stride].astype(np.float64),
        importance[::stride] / importance[::stride].sum(dtype=float),
    )
    basis = basis_at(directions, size)
    mean_basis = basis.mean(axis=0, dtype=np.float64)
    varying = (basis - mean_basis)[:, 1:]
    whiten = np.linalg.cholesky(varying.T @ varying / len(basis) + np.eye(size - 1) * _UNSEEN_WEIGHT / (4 * math.pi))
    bases, rest = sample @ mean_basis, sample[:, :, 1:] @ whiten
    mean = np.zeros((3, size))
    mean[:, 0] = weights @ bases / CONSTANT_HARMONIC
    spread = np.concatenate([rest, 0.1 * (bases - weights @ bases)[:, :, None]], axis=2)  # lobes cost most
    tints = _principal_axes(np.einsum("ncb,ndb->cd", spread * weights[:, None, None], spread, optimize=True))
    forward, back = np.zeros((2, 3, TERMS, size))
    forward[:, 0], back[:, 0, 0] = mean_basis, 1 / CONSTANT_HARMONIC
    for tint, values in enumerate(np.einsum("ncb,tc->tnb", rest, tints, optimize=True)):
        principal = _principal_axes((values * weights[:, None]).T @ values)[: TERMS - 1]
        lobes = slice(1, len(principal) + 1)
        forward[tint, lobes, 1:], back[tint, lobes, 1:] = principal @ whiten.T, principal @ np.linalg.inv(whiten)
        back[tint, lobes, 0] = -back[tint, lobes, 1:] @ mean_basis[1:] / CONSTANT_HARMONIC
    analysis = np.einsum("tc,tkb->cbtk", tints, forward).reshape(3 * size, 3, TERMS)
    terms = np.tensordot((sample - mean).reshape(len(sample), -1), analysis, 1)
    # Each term takes the unit at which rounding and clipping together cost least.
    units = UNIT * 2.0 ** np.arange(MAX_SHIFT + 1)
    errors = [
        _CLIPPING_COST * np.tensordot(weights, np.maximum(np.abs(terms) - 127 * u, 0) ** 2, 1) + u**2 / 12
        for u in units
    ]
    shifts = np.argmin(errors, axis=0).astype(np.uint8)
    arrays = tints, back * units[shifts, None], mean, analysis / units[shifts], np.tensordot(weights, terms**2, 1)
    return ColourSpace._make([*(np.asarray(array, np.float32) for array in arrays), shifts])


def _principal_axes(covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """The eigenvectors as rows, strongest first."""
    return np.asarray(np.linalg.eigh(covariance)[1].T[::-1], np.float64)


def transform(rows: NDArray[Any], matrix: NDArray[np.floating], shift: NDArray[np.floating]) -> NDArray[np.float16]:
    """`rows @ matrix + shift`, from bytes or halves to halves, with no float32 copy of either."""
    result = np.empty((len(rows), matrix.shape[1]), np.float16)
    stacked = np.vstack([matrix, shift]).astype(np.float32)
    _transform(len(rows), for_kernel(rows), stacked, static_width(matrix.shape[1]), for_kernel(result))
    return result


@kernel(grain=4096)
def _transform(row: int, rows: Buffer, matrix: Buffer, width: Width, result: Buffer) -> None:
    inputs, n = rows.shape[1], length_of(width)
    summed = load(matrix, inputs * n, width)
    for column in range(inputs):
        summed += load(matrix, column * n, width) * load(rows, row * inputs + column, 1)
    store(result, row * n, summed)


@kernel(grain=8192)
def _shrink_to_fit(leaf: int, terms: Buffer, grey: Buffer) -> None:
    centre = load(grey, 0, ALL_TERMS)
    offset = load(terms, leaf * ALL_TERMS, ALL_TERMS) - centre
    excess = maximum(offset / (127.0 - centre), -offset / (127.0 + centre))
    if any_of(excess > 1.0):
        max_excess = 1.0
        for term in range(ALL_TERMS):
            max_excess = max(max_excess, element(excess, term))
        store(terms, leaf * ALL_TERMS, centre + offset / max_excess)
