"""The size variants of PlenOctrees, which the paper names by the 1.9, 1.4, 0.4 and 0.3 GB of its trees."""

from typing import NamedTuple


class Variant(NamedTuple):
    strict: bool = False  # whether a cell needs a much higher weight in some ray to stay
    loose: bool = False  # whether the box is left much larger than the object
    coarser: int = 0  # levels


VARIANTS = {
    "full": Variant(),
    "medium": Variant(strict=True),
    "small": Variant(strict=True, loose=True),
    "tiny": Variant(strict=True, coarser=1),
}
