"""Fix a cell's ceiling, band rule and seeds in a file, before any estimator is trained."""

from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Unpack

from pyverify.api.bench import resolve_scene, trial_bench
from pyverify.api.ceiling import ceiling
from pyverify.api.noise import NoiseLike
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.output import check_writable, guarding_inputs, replacing
from pyverify.data.documents import explaining
from pyverify.data.reading import MapOptions
from pyverify.data.shapes import TemplateLike
from pyverify.estimators.certification.registration import (
    Registration,
    noise_digest,
    source_moments,
)
from pyverify.estimators.certification.result import BandRule
from pyverify.noise.bench.amplitudes import DEFAULT_AMPLITUDES, Amplitudes
from pyverify.noise.bench.base import DEFAULT_COUNT
from pyverify.noise.bench.simulated import Purpose

_MAX_BYTES = 2**20


@guarding_inputs()
def register(
    noise: NoiseLike,
    template: TemplateLike,
    path: str | PathLike[str],
    *,
    count: int = DEFAULT_COUNT,
    amplitudes: str = DEFAULT_AMPLITUDES,
    cutout: int | None = None,
    region: str | None = None,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    device: str | None = None,
    **noise_options: Unpack[MapOptions],
) -> Registration:
    """Compute the ceiling, and write it as JSON with the terms that `certify` must then follow.

    The options are those of `certify`, and the `effort` of `ceiling`. An existing file is never
    replaced.
    """
    path, injected = Path(path), Amplitudes.parse(amplitudes)
    check_writable(path)
    if path.exists():
        raise InputError(f"{path} exists, and a registration never replaces a file", path)
    resolved, shape = resolve_scene(noise, template, **noise_options)
    # Terms that could not be followed are refused now, and not after the training.
    trial_bench(resolved, shape, Purpose.CERTIFYING, count, seed=seed, cutout=cutout, region=region)
    (cell,) = ceiling(noise, shape, effort=effort, seed=seed, device=device, **noise_options).cells
    terms = Registration(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        noise=resolved.name,
        template=shape.name,
        noise_digest=noise_digest(resolved),
        source_moments=source_moments(resolved, shape),
        lower=cell.lower,
        upper=cell.upper,
        effort=Effort(effort).value,
        rule=BandRule(),
        amplitudes=injected,
        count=count,
        seed=seed,
        cutout=cutout,
        region=region,
    )
    sealed = terms.model_copy(update={"digest": terms.expected_digest()})
    with replacing(path) as scratch:
        scratch.write_text(sealed.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return sealed


def load_registration(path: str | PathLike[str]) -> Registration:
    """The registration in that file, unless it was edited."""
    path = Path(path)
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise InputError(f"no such registration file: {path}", path)
    with explaining(f"{path} is not a registration that this version can read", Registration):
        registration = Registration.model_validate_json(
            path.read_text(encoding="utf-8-sig", errors="replace")
        )
    if registration.digest != registration.expected_digest():
        raise InputError(f"{path} was changed after it was registered: its digest does not match")
    return registration
