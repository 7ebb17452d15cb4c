"""From a trained lattice to a scene: keep what the photos see, and blank the rest."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bakelight.merf.flags import block_values_in_use, texels_in_use
from bakelight.merf.lattice import Lattice
from bakelight.merf.scene import Merf
from bakelight.merf.survey import Seen


def trimmed(trained: Merf, seen: Seen) -> Merf:
    """The values that remain are the trained ones, byte for byte."""
    given = trained.lattice.rounded()
    present = seen.blocks & given.present
    lattice = Lattice.of_bytes(given.planes.copy(), given.blocks[given.table[present]], present)
    _blank(lattice.planes, texels_in_use(seen.cells, lattice.plane_resolution))
    _blank(lattice.blocks, block_values_in_use(seen.cells, lattice))
    return replace(Merf.of(trained), lattice=lattice, occupied=seen.cells)


def _blank(values: NDArray[np.uint8], used: NDArray[np.bool_]) -> None:
    whole = values.view(np.int64)  # eight channels
    whole *= used[..., None]
