"""Real spherical harmonics up to degree 4, with the order (l² + l + m) and signs that PlenOctree files assume.

A harmonic of degree l vanishes on |m| meridian planes and l − |m| circles of latitude, so it is a product of l
linear factors. Tabulating the factors lets a kernel evaluate the whole basis for one ray as one short vector.
"""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_DEGREE = 4
BASIS_SIZES = tuple((degree + 1) ** 2 for degree in range(MAX_DEGREE + 1))
CONSTANT_HARMONIC = 0.5 / math.sqrt(math.pi)


def _factors(degree: int, order: int) -> NDArray[np.float64]:
    """The linear factors of one harmonic, (MAX_DEGREE, 4). Each row holds the coefficients of x, y, z and 1."""
    m = abs(order)
    latitudes = np.polynomial.Legendre.basis(degree).deriv(m).convert(kind=np.polynomial.Polynomial)
    # sin(mφ) = 2^(m−1)·Π sin(φ + kπ/m), and cos(mφ) is the same a quarter period on.
    angles = [(k + (0.5 if order > 0 else 0)) * math.pi / m for k in range(m)]
    rows = [[math.sin(angle), math.cos(angle), 0, 0] for angle in angles]
    rows += [[0, 0, 1, -root] for root in latitudes.roots().astype(float)]
    factors = np.array(rows + [[0, 0, 0, 1]] * (MAX_DEGREE - degree), np.float64)
    norm = math.sqrt((2 * degree + 1) / (4 * math.pi) * math.factorial(degree - m) / math.factorial(degree + m))
    factors[0] *= norm * latitudes.coef[-1] * ((-1) ** m * 2 ** (m - 0.5) if m else 1)
    return factors


@functools.cache
def factor_table(size: int) -> NDArray[np.float32]:
    """The linear factors of the first `size` harmonics, (MAX_DEGREE, 4, size), for `basis_vector`."""
    harmonics = [_factors(degree, m) for degree in range(math.isqrt(size)) for m in range(-degree, degree + 1)]
    return np.stack(harmonics, axis=-1).astype(np.float32)


def basis_at(directions: ArrayLike, size: int) -> NDArray[np.float32]:
    """The first `size` harmonics at unit directions (n, 3), as (n, size)."""
    table = factor_table(size)
    return np.asarray((np.asarray(directions, np.float32) @ table[:, :3] + table[:, 3:]).prod(axis=0))


def degrees_of(size: int) -> NDArray[np.int64]:
    """The degree l of each of the first `size` harmonics."""
    return np.sqrt(np.arange(size)).astype(np.int64)
