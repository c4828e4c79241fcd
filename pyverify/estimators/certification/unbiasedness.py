"""The three kinds of unbiasedness. Each holds, fails, or is undecided for want of maps."""

import numpy as np

from pyverify.core.types import Floats
from pyverify.estimators.certification.measurement import Measured, Measurement
from pyverify.estimators.certification.result import BandRule, Finding, Unbiasedness

_QUARTERS = 4
_MIN_MAPS = 16


def unbiasedness(
    measurement: Measurement, rule: BandRule, latents: Floats | None, oracle: Floats | None
) -> Unbiasedness:
    """`oracle` is that filter's output on each map's noise, whose latent is a row of `latents`."""
    everywhere = np.ones(len(measurement.amplitudes), bool)

    def finding(*biases: Measured) -> Finding:
        tolerance, tests = rule.bias * measurement.sigma, sum(x.value.size for x in biases)
        if any((np.abs(x.value) - x.margin(tests) * x.error > tolerance).any() for x in biases):
            return "fails"
        holds = all((np.abs(x.value) + rule.errors * x.error < tolerance).all() for x in biases)
        return "holds" if holds and biases else "undecided"

    return Unbiasedness(
        on_average=finding(measurement.bias.mean(everywhere)),
        at_every_amplitude=finding(measurement.bias),
        given_latent=None
        if latents is None or oracle is None
        else finding(*_by_latent(measurement, latents, oracle)),
    )


def _by_latent(measurement: Measurement, latents: Floats, oracle: Floats) -> list[Measured]:
    """The bias in each quarter of each entry. The oracle has none, so its scatter is taken out."""
    differences = measurement.estimates - measurement.amplitudes - oracle[:, None]
    biases = []
    for entry in latents.T:
        quarter = np.searchsorted(np.quantile(entry, np.arange(1, _QUARTERS) / _QUARTERS), entry)
        for label in np.unique(quarter):
            if (inside := (quarter == label)[:, None]).sum() < _MIN_MAPS:
                return []
            biases.append(
                Measured(measurement.means(differences * inside) / measurement.means(1.0 * inside))
            )
    return biases
