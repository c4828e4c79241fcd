"""The four types of a coefficient. They say where a number came from, not whether it is right."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Types = NDArray[np.uint8]


class Provenance(IntEnum):
    """The code of each type. Zero is `NO_SIGNAL`, so a cleared buffer claims nothing."""

    NO_SIGNAL = 0
    MEASURED = 1
    CONFOUNDED = 2
    UNVERIFIED = 3

    @property
    def label(self) -> str:
        """The name that the command prints, such as `no-signal`."""
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True)
class TypedEstimate:
    """An estimator's output for one frame.

    Attributes:
        values: The estimates, masked wherever they are not `measured` or not finite.
        types: The `Provenance` code of each coefficient.
    """

    values: np.ma.MaskedArray[Any, Any]
    types: Types
