"""Keeping positions exact in formats that store them as float32."""

import numpy as np
from numpy.typing import NDArray

_MAX_CELLS = 1 << 16  # from the origin, at which float32 still resolves a hundredth of a cell


def local_origin(centre: NDArray[np.float64], cell: float) -> NDArray[np.float64]:
    """Choose an origin from which float32 resolves detail of size `cell` round `centre`.

    It is the world's own origin unless that is too far away, as in survey coordinates. Then it is `centre`, rounded.
    """
    if np.abs(centre).max() <= _MAX_CELLS * cell:
        return np.zeros(3)
    return np.round(centre, -int(np.ceil(np.log10(cell))) - 1)
