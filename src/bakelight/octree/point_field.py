"""The one interface through which any field is asked about points."""

from typing import Protocol

from torch import Tensor

from bakelight.geometry.basis import Basis
from bakelight.geometry.ndc import Space
from bakelight.scene.interface import About


class PointField(Protocol):
    """Points are tensors of shape (n, 3) in the unit cube of its `space`, on the current device."""

    @property
    def space(self) -> Space: ...
    @property
    def basis(self) -> Basis: ...
    @property
    def about(self) -> About: ...

    def values_at(self, points: Tensor, colours: bool) -> tuple[Tensor, Tensor]:
        """The density in the units of its box, which counts as 0 where it is negative, and the coefficients (n, 3, B).

        Without `colours`, the second may be anything.
        """
