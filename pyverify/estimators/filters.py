"""The matched filter, and all that a prior can add to it in Gaussian noise."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from pyverify.core.types import Floats
from pyverify.estimators.base import Arrays, Card, Estimator


@dataclass(eq=False, repr=False)
class LinearFilter(Estimator):
    """Â = Σ weights·d − offset. The offset is its mean on noise, which is 0 for a model."""

    weights: Floats
    offset: float

    def estimate(self, maps: Floats) -> Floats:
        """The filter's output."""
        return np.asarray(np.einsum("nyx,yx->n", maps, self.weights) - self.offset)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The weights and the offset."""
        return {"offset": self.offset}, {"weights": self.weights}

    @classmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """From the weights and the offset."""
        return cls(card, arrays["weights"], float(card.settings["offset"]))


@dataclass(eq=False, repr=False)
class Tweedie(LinearFilter):
    """The posterior mean given the filter's output, for a prior of equally likely amplitudes."""

    prior: Floats

    def estimate(self, maps: Floats) -> Floats:
        """The posterior means."""
        return tweedie_mean(super().estimate(maps), self.card.sigma_mf, self.prior)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The filter's, and the prior."""
        settings, arrays = super().state()
        return settings, arrays | {"prior": self.prior}

    @classmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """From the filter's state and the prior."""
        return cls(card, arrays["weights"], float(card.settings["offset"]), arrays["prior"])


def tweedie_mean(outputs: Floats, sigma: float, prior: Floats) -> Floats:
    """y + σ² d log p(y)/dy, where p is the prior smoothed by Gaussian noise of rms σ."""
    distances = (prior - outputs[:, None]) / sigma
    log_slope = (special.softmax(-(distances**2) / 2, axis=1) * distances).sum(axis=1) / sigma
    return np.asarray(outputs + sigma**2 * log_slope)
