"""Drift of a live operator from the healthy one, by a matched filter on each column.

The gain of mode j is g_j = ⟨live_j, healthy_j⟩ / ⟨healthy_j, healthy_j⟩. Noise in the live
estimate does not bias it, as it would the norm of the column.
"""

from dataclasses import dataclass

import numpy as np

from pyverify.core.types import Floats
from pyverify.observability.inputs import Matrix
from pyverify.observability.instrument import Instrument, scaled


@dataclass(frozen=True)
class Drift:
    """One value a mode. A mode with no healthy response has nothing to drift from, and is NaN.

    Attributes:
        score: |1 − gain|: 0 for a healthy mode and 1 for a dead one.
        gain: The live response along the healthy one, as a fraction of it.
        error: One standard error of both, from the scatter of the live column about the fit.
    """

    score: Floats
    gain: Floats
    error: Floats


def measure_drift(instrument: Instrument, live: Matrix) -> Drift:
    """Fit each live column, weighting sensors by the calibration noise or else by the noise."""
    noise = instrument.noise if instrument.calibration is None else instrument.calibration[0]
    weight = noise.min() / noise
    healthy_power, live_power, overlap, entries = np.zeros((4, instrument.step.size))
    for part, healthy in instrument.slabs(weight, instrument.step):
        estimate = scaled(live[part], weight[part], instrument.step)
        healthy_power += (healthy * healthy).sum(axis=0)
        live_power += (estimate * estimate).sum(axis=0)
        overlap += (healthy * estimate).sum(axis=0)
        entries += (estimate != 0).sum(axis=0)
    healthy_power[healthy_power == 0] = np.nan
    gain = overlap / healthy_power
    scatter = np.maximum(live_power - gain * overlap, 0) / np.where(entries == 1, np.nan, 1)
    error = np.sqrt(scatter / np.maximum(entries - 1, 1) / healthy_power)
    return Drift(score=abs(1 - gain), gain=gain, error=error)
