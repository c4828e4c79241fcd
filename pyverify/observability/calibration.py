"""Whether a column is larger than the noise of its own calibration.

A dead actuator's calibrated column is noise, and so Σ (A_ij/c_ij)² follows χ², with a degree of
freedom for each entry that is not exactly zero. A column is real when that sum is too large for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from pyverify.core.types import Booleans, Floats
from pyverify.observability.inputs import Matrix
from pyverify.observability.instrument import Instrument, densified, scaled
from pyverify.observability.light import FALSE_ALARM

# With thousands of sensors χ² is so narrow that a noise quoted 2% low would pass dead columns.
_QUOTED_LOW_BY = 1.05


@dataclass(frozen=True)
class Significance:
    """How each column stands against its calibration noise.

    Attributes:
        surplus: By how much χ² exceeds what noise can reach. Infinite with no calibration noise.
        noise_share: The part of the column's power that the noise is expected to supply.
    """

    surplus: Floats
    noise_share: Floats

    @property
    def real(self) -> Booleans:
        """The columns that are more than noise."""
        return self.surplus > 0


def significance(instrument: Instrument, live: Booleans) -> Significance:
    """Test each column on the `live` sensors."""
    total, freedom = np.zeros((2, instrument.step.size))
    if instrument.calibration is None:
        return Significance(surplus=total + np.inf, noise_share=total)
    for _, terms in _chi_square_terms(instrument, live):
        total += terms.sum(axis=0)
        freedom += (terms != 0).sum(axis=0)
    reach = chdtri(np.maximum(freedom, 1), FALSE_ALARM) * _QUOTED_LOW_BY**2
    return Significance(total - reach, freedom / np.maximum(total, reach))


def surplus_per_leverage(instrument: Instrument, live: Booleans, leverage: Floats) -> Floats:
    """For each column, the most χ² that lost sensors can take away per unit of leverage."""
    most = np.full(instrument.step.size, 1e-100)
    if instrument.calibration is not None:
        for part, terms in _chi_square_terms(instrument, live):
            ratios = scaled(terms, 1 / np.maximum(leverage[part], 1e-100))
            most = np.maximum(most, densified(ratios.max(axis=0)))
    return most


def _chi_square_terms(instrument: Instrument, live: Booleans) -> Iterator[tuple[slice, Matrix]]:
    assert instrument.calibration is not None
    by_sensor, by_coefficient = instrument.calibration
    for part, slab in instrument.slabs(live / by_sensor, 1 / by_coefficient):
        yield part, slab * slab
