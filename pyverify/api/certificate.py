"""From the verdicts on an instrument to their certificate."""

from pathlib import Path

from pyverify.api.observe import Observed
from pyverify.proofs.certificate import CertificateCheck, write_certificate
from pyverify.proofs.instrument import Instrument, most_frames


def certify_observed(observed: Observed, folder: Path) -> CertificateCheck:
    """Claim the types that were found, about the inputs as they were given, and ask Lean."""
    given, model, observation = observed.given, observed.observer.instrument, observed.observation
    most = most_frames(model.operator)
    whole = len(observed.frames) <= most
    by_sensor, by_actuator = given.calibration.factors or (None, 1.0)
    instrument = Instrument(
        given.operator,
        noise=model.noise,
        step=model.step,
        kind=observation.kind,
        threshold=model.threshold,
        frame=observed.frames if whole else observed.frames[0],
        mask=given.mask,
        sensor_mask=given.sensor_mask,
        modes=given.modes,
        calibration_noise=by_sensor,
        calibration_factor=by_actuator,
    )
    hints = observed.observer.unseen.vectors
    if whole:
        types = [coefficient.type for coefficient in observation.coefficients]
        return write_certificate(folder, instrument, null_hints=hints, types=types)
    note = (
        f"The certificate is about the first frame alone, as it holds at most {most:,} frames of "
        "this operator. Its types may be better than those of the worst frame."
    )
    return write_certificate(folder, instrument, null_hints=hints, notes=[note])
