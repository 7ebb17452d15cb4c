"""What changes as training goes on. `progress` goes from 0 to 1 over the budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bakelight.training.adam import Adam

_WARM_UP_STEPS = 20


def between(first: float, last: float, progress: float) -> float:
    """A schedule that is straight on a log scale, and level outside 0 to 1."""
    return float(first * (last / first) ** min(max(progress, 0), 1))


@dataclass(frozen=True, kw_only=True)
class FieldRates:
    """Adam's for a hash grid and its layers. They warm up, stay level, and then fall in a straight line."""

    table: float
    layers: float = 0.01
    falling_from: float  # a progress
    last_share: float

    def share(self, steps: int, progress: float) -> float:
        """Of the full rates."""
        return min(1, steps / _WARM_UP_STEPS) * float(np.interp(progress, (self.falling_from, 1), (1, self.last_share)))

    def step(self, optimisers: Sequence[Adam], share: float) -> None:
        """The table's optimiser comes first."""
        table, *layers = optimisers
        table.step(self.table * share)
        for layer in layers:
            layer.step(self.layers * share)
