"""A pre-registration: the terms of a certification, fixed before the estimator is trained."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pyverify.core.beams import NO_BEAM
from pyverify.core.errors import InputError
from pyverify.core.estimate import Bound
from pyverify.core.grid import Grid
from pyverify.core.record import Record
from pyverify.core.templates import Template
from pyverify.data.dataset import Dataset
from pyverify.estimators.certification.result import BandRule
from pyverify.estimators.certification.table import Predictions
from pyverify.noise.bench.amplitudes import Amplitudes
from pyverify.noise.bench.base import Bench
from pyverify.noise.bench.simulated import ModelBench
from pyverify.noise.model import NoiseModel

_SAMPLED_MAPS = 16
_SAMPLED_SIDE = 1024


class Registration(Record):
    """Publish its `digest`, or the file, to show later that the terms did not move.

    Attributes:
        created: The time, in UTC, by the clock of the machine that wrote it.
        noise_digest: Identifies the model's parameters, or a sample of the maps' values.
        source_moments: The source's sum, norm and peak, which identify template and beam.
        lower, upper: The bracket on the ceiling.
        seed: Of the ceiling and of the test maps.
        digest: The SHA-256 of all the other fields.
    """

    kind: Literal["registration"] = "registration"
    created: str
    noise: str
    template: str
    noise_digest: str
    source_moments: tuple[float, float, float]
    lower: Bound
    upper: Bound | None
    effort: str
    rule: BandRule
    amplitudes: Amplitudes
    count: int
    seed: int
    cutout: int | None
    region: str | None
    digest: str = ""

    def expected_digest(self) -> str:
        """What `digest` is unless the file was edited."""
        return _sha256(self.model_dump(mode="json", exclude={"digest"}))


@dataclass(frozen=True)
class TrialPlan:
    """The options that a registration fixes. None is an option that was not given."""

    count: int | None
    amplitudes: Amplitudes | None
    cutout: int | None
    region: str | None
    seed: int | None


def follow(
    registered: Registration, given: TrialPlan, noise: NoiseModel | Dataset, template: Template
) -> TrialPlan:
    """The registered options, once it is clear that nothing given contradicts them."""
    if noise_digest(noise) != registered.noise_digest:
        raise InputError(f"this noise is not the one that was registered, {registered.noise}")
    moments = registered.source_moments
    if not np.allclose(source_moments(noise, template), moments, rtol=1e-6, atol=1e-6 * moments[1]):
        raise InputError(
            f"this template and beam are not those that were registered, {registered.template}"
        )
    for name, value in vars(given).items():
        if value is not None and value != getattr(registered, name):
            raise InputError(f"the registration fixes --{name}, so leave that option out", value)
    return TrialPlan(**{name: getattr(registered, name) for name in vars(given)})


def check_registered_table(table: Predictions, registered: Registration, bench: Bench) -> None:
    """Refuse predictions on other maps or amplitudes than were registered."""
    wanted = registered.amplitudes.values(bench.sigma)
    same = wanted.shape == table.amplitudes.shape and np.allclose(
        table.amplitudes, wanted, atol=0.01 * bench.sigma
    )
    count = registered.count if isinstance(bench, ModelBench) else min(registered.count, len(bench))
    if not same or not np.array_equal(table.maps, np.arange(count)):
        raise InputError(
            f"the registration asks for maps 0 to {count - 1} at {len(wanted)} amplitudes from "
            f"{wanted[0]:.6g} to {wanted[-1]:.6g}, and the table has others"
        )


def noise_digest(noise: NoiseModel | Dataset) -> str:
    """The same for the same noise, whatever its name. Fields at their defaults are left out."""
    if isinstance(noise, NoiseModel):
        return _sha256(
            noise.model_dump(mode="json", exclude={"name", "about"}, exclude_defaults=True)
        )
    digest = hashlib.sha256(repr((len(noise), noise.shape, noise.periodic)).encode())
    rows, columns = (
        slice(max(0, (n - _SAMPLED_SIDE) // 2), (n + _SAMPLED_SIDE) // 2) for n in noise.shape
    )
    for index in np.unique(np.linspace(0, len(noise) - 1, _SAMPLED_MAPS).astype(int)):
        digest.update(
            np.nan_to_num(noise.read(int(index), rows, columns)[0]).astype("<f4").tobytes()
        )
    return digest.hexdigest()


def source_moments(noise: NoiseModel | Dataset, template: Template) -> tuple[float, float, float]:
    """The source's sum, norm and peak."""
    beam = noise.visible_beam if isinstance(noise, NoiseModel) else noise.bands[0].beam or NO_BEAM
    grid = Grid((min(noise.shape[0], _SAMPLED_SIDE), min(noise.shape[1], _SAMPLED_SIDE)))
    image = template.on(grid, beam).image
    return float(image.sum()), float(np.linalg.norm(image)), float(image.max())


def _sha256(document: object) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
