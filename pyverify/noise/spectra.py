"""Gaussian components, each given by its spectrum S(k).

A parameter is a number, or a law from which each map draws its own value. Those values are the
map's *latent*, and make the noise a mixture of Gaussians.
"""

from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, NonNegativeFloat, PositiveFloat, Tag, model_validator

from pyverify.core.grid import Grid
from pyverify.core.record import Parameters
from pyverify.core.types import Floats, Integers
from pyverify.noise.laws import Latent, LatentLaw

REFERENCE_PIXELS = 128**2
"""Power laws are quoted as E|fft2(n)|² on 128² pixels. Other shapes keep the same S(k)."""

Modes = Integers | slice
"""A selection from the flattened modes of a grid."""


def _number_or_law(value: Any) -> str:
    return "law" if isinstance(value, dict | LatentLaw) else "number"


Parameter = Annotated[
    Annotated[float, Tag("number")] | Annotated[Latent, Tag("law")], Discriminator(_number_or_law)
]


class Component(Parameters):
    """Noise that is Gaussian once its latent is known. Subclass it for a spectrum of your own.

    Attributes:
        through_beam: Whether the beam smooths it.
        per_beam: It is a surface brightness in a map of flux per beam, so its amplitude is also
            multiplied by the beam's area in pixels, as that of unresolved sources is.
    """

    through_beam: bool = True
    per_beam: bool = Field(False, exclude_if=lambda scaled: not scaled)

    @property
    def laws(self) -> dict[str, LatentLaw]:
        """The parameters that vary from map to map."""
        return {name: value for name, value in self if isinstance(value, LatentLaw)}

    @abstractmethod
    def density(self, grid: Grid, modes: Modes, values: dict[str, Any]) -> Floats:
        """S at those modes. `values` has each field as a number, or a column with a row a map."""


class PowerLaw(Component):
    """amplitude²/|k|^slope, with |k| held at `knee` or more."""

    kind: Literal["power-law"] = "power-law"
    slope: Parameter = 3.0
    amplitude: Parameter = 5.0
    knee: PositiveFloat = 1 / 128

    def density(self, grid: Grid, modes: Modes, values: dict[str, Any]) -> Floats:
        """S at those modes."""
        if isinstance(modes, slice) and np.size(values["slope"]) > 1:
            # Many whole spectra: each power is taken once for all the modes that share it.
            distinct, places = grid.distinct_k
            return _power_law(distinct, values).take(places[modes], axis=-1)
        return _power_law(grid.k.ravel()[modes], values)


class Scan(Component):
    """amplitude²/|k_x cos θ + k_y sin θ|^slope: stripes. θ is `angle`, in radians."""

    kind: Literal["scan"] = "scan"
    angle: Parameter = 0.0
    slope: Parameter = 3.0
    amplitude: Parameter = 0.5
    knee: PositiveFloat = 1 / 128

    def density(self, grid: Grid, modes: Modes, values: dict[str, Any]) -> Floats:
        """S at those modes."""
        ky, kx = grid.ky.ravel()[modes], grid.kx.ravel()[modes]
        # The last column of an even grid holds k and −k, which must have one variance.
        ky = np.where(kx == 0.5, np.abs(ky), ky)
        along = kx * np.cos(values["angle"]) + ky * np.sin(values["angle"])
        return _power_law(np.abs(along), values)


class Leakage(Component):
    """A leaked smooth mode, S ∝ exp(−(scale_x k_x)² − (scale_y k_y)²).

    `variance` is its pixel variance outside the DC mode.
    """

    kind: Literal["leakage"] = "leakage"
    variance: Parameter
    scale_x: NonNegativeFloat = 20.0
    scale_y: NonNegativeFloat = 40.0
    through_beam: bool = False

    @model_validator(mode="after")
    def _is_a_variance(self) -> Self:
        law = self.variance
        if (law.quadrature(law.nodes)[0].min() if isinstance(law, LatentLaw) else law) < 0:
            raise ValueError("variance must never be negative")
        return self

    def density(self, grid: Grid, modes: Modes, values: dict[str, Any]) -> Floats:
        """S at those modes."""
        shape = np.exp(-((self.scale_x * grid.kx) ** 2) - (self.scale_y * grid.ky) ** 2)
        outside_dc = grid.total(shape * (grid.k > 0)) / grid.size
        return np.asarray(values["variance"] * shape.ravel()[modes] / outside_dc)


class White(Component):
    """White noise of that pixel rms, before the beam."""

    kind: Literal["white"] = "white"
    rms: Parameter

    def density(self, grid: Grid, modes: Modes, values: dict[str, Any]) -> Floats:
        """S at those modes."""
        return np.asarray(values["rms"] ** 2 * np.ones_like(grid.k.ravel()[modes]))


class TabulatedSpectrum(Component):
    """amplitude²·S(|k|), interpolated in log–log and held level past both ends of the table."""

    kind: Literal["table"] = "table"
    k: tuple[PositiveFloat, ...] = Field(min_length=2)
    power: tuple[PositiveFloat, ...]
    amplitude: Parameter = 1.0

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        check_table(k=self.k, power=self.power)
        return self

    def density(self, grid: Grid, modes: Modes, values: dict[str, Any]) -> Floats:
        """S at those modes."""
        k = np.maximum(grid.k.ravel()[modes], self.k[0])
        return np.asarray(values["amplitude"] ** 2 * log_interpolate(k, self.k, self.power))


def check_table(**columns: tuple[float, ...]) -> None:
    """Require two columns of one length, with the first rising."""
    (x_name, x), (y_name, y) = columns.items()
    if len(x) != len(y):
        raise ValueError(f"{x_name} has {len(x)} entries and {y_name} has {len(y)}")
    if np.any(np.diff(x) <= 0):
        raise ValueError(f"{x_name} must rise from each entry to the next")


def log_interpolate(at: Floats, x: tuple[float, ...], y: tuple[float, ...]) -> Floats:
    """A power law between neighbouring entries of a table."""
    return np.asarray(np.exp(np.interp(np.log(at), np.log(x), np.log(y))))


def _power_law(frequency: Floats, values: dict[str, Any]) -> Floats:
    shape = np.exp(-values["slope"] * np.log(np.maximum(frequency, values["knee"])))
    return np.asarray(values["amplitude"] ** 2 / REFERENCE_PIXELS * shape)
