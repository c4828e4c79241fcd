"""From the verdicts on an instrument to their certificate."""

from pathlib import Path

import numpy as np

from pyverify.api.observe import Observed
from pyverify.proofs.certificate import CertificateCheck, write_certificate
from pyverify.proofs.instrument import Instrument


def certify_observed(observed: Observed, folder: Path) -> CertificateCheck:
    """Write the exact claims about the operator and the first frame, and have Lean check them."""
    instrument = observed.observer.instrument
    light = instrument.light(observed.frames[0])
    exact = Instrument(
        instrument.operator,
        noise=instrument.noise,
        step=instrument.step,
        kind=observed.observation.kind,
        threshold=instrument.threshold,
        # Light that the observer put down to noise must support no claim either.
        frame=np.select([light < 0, light > 0], [np.nan, observed.frames[0]], 0),
    )
    return write_certificate(folder, exact, null_hints=observed.observer.unseen.vectors)
