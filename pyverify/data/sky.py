"""Where a map's pixels lie on the sky."""

import math
from dataclasses import dataclass

import numpy as np

from pyverify.core.lengths import Stretch
from pyverify.core.types import Floats


@dataclass(frozen=True, eq=False)
class Pixels:
    """A pixel's size, shape and direction.

    Attributes:
        steps: Its columns are the (west, north) arcseconds of one step along x and one along y.
    """

    steps: Floats

    @property
    def side(self) -> float:
        """The side in arcseconds of a square with the same area."""
        return math.sqrt(abs(np.linalg.det(self.steps)))

    @property
    def from_north(self) -> Stretch:
        """From square pixels of that side, with north up and east to the left, to these."""
        return Stretch.of(np.linalg.inv(self.steps) * self.side)
