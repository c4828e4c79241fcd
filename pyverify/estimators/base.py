"""What our estimators share: a card that says how each was made, and a form that can be saved."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from pyverify.core.errors import InputError
from pyverify.core.record import Record
from pyverify.core.types import Floats
from pyverify.data.weights import write_weights
from pyverify.noise.bench.fingerprints import Fingerprints

Arrays = dict[str, np.ndarray]
Kind = Literal[
    "resnet", "score", "matched", "weighted", "oracle", "mixture", "mixture-weighted", "tweedie"
]


class Card(Record):
    """How an estimator was made.

    Attributes:
        shape: Of the maps that it takes.
        sigma_mf: The best linear filter's standard deviation on those maps.
        design_ratio: σ_MF/std(A) under the prior, for an estimator that has one.
        region: The part of a user's maps that was named for training.
        cutouts_used: How many cutouts of a user's maps it has seen.
        settings: What its kind needs besides its arrays, and the same for its twin.
    """

    kind: Kind
    noise: str
    template: str
    shape: tuple[int, int]
    sigma_mf: float
    seed: int
    effort: str
    loss: str | None = None
    design_ratio: float | None = None
    region: str | None = None
    cutouts_used: int = 0
    notes: list[str] = Field(default_factory=list)
    settings: dict[str, Any] = Field(default_factory=dict)
    twin_settings: dict[str, Any] | None = None


@dataclass(eq=False)
class Estimator(ABC):
    """Call it on maps (n, ny, nx) for the amplitude of a source at (ny//2, nx//2) in each.

    Attributes:
        trained_on: The user's pixels that it has seen, which certification leaves out.
        twin: The same estimator, trained on the Gaussian surrogate.
        shifts: Whether it is built so that adding a source adds its amplitude to the estimate.
    """

    card: Card
    trained_on: Fingerprints | None = field(default=None, kw_only=True, repr=False)
    twin: "Estimator | None" = field(default=None, kw_only=True, repr=False)
    shifts: ClassVar[bool] = False

    def __call__(self, maps: ArrayLike) -> Floats:
        """The amplitudes."""
        return self.estimate(self.checked(maps))

    def checked(self, maps: ArrayLike) -> Floats:
        """The maps as an array, once it is clear that they are of the right shape and complete."""
        values = np.asarray(np.ma.filled(maps, np.nan) if np.ma.is_masked(maps) else maps, float)
        if values.shape[1:] != self.card.shape or not len(values):
            ny, nx = self.card.shape
            raise InputError(
                f"this estimator takes maps of shape (n, {ny}, {nx}), not {values.shape}"
            )
        if not np.isfinite(values.sum()):
            raise InputError("this estimator takes complete maps, and these hold NaN or infinity")
        return values

    @abstractmethod
    def estimate(self, maps: Floats) -> Floats:
        """The amplitudes, for checked maps."""

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The settings and the arrays that `restore` needs."""

    @classmethod
    @abstractmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """The estimator that gave `card.settings` and those arrays."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write a safetensors file, which `pyverify.load_estimator` reads."""
        settings, arrays = self.state()
        changes: dict[str, Any] = {"settings": settings, "twin_settings": None}
        if self.twin is not None:
            changes["twin_settings"], twin_arrays = self.twin.state()
            arrays |= prefixed("twin", twin_arrays)
        if self.trained_on is not None:
            arrays["trained_on"] = self.trained_on.keys
        write_weights(Path(path), self.card.model_copy(update=changes).model_dump_json(), arrays)


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays of one part, named for the whole."""
    return {f"{prefix}/{name}": values for name, values in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays of one part of the whole."""
    start = f"{prefix}/"
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}
