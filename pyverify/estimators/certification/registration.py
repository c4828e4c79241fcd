"""A pre-registration: the terms of a certification, fixed before the estimator is trained."""

import hashlib
import json
from typing import Literal

import numpy as np

from pyverify.core.beams import NO_BEAM
from pyverify.core.estimate import Bound
from pyverify.core.grid import Grid
from pyverify.core.record import Record
from pyverify.core.templates import Template
from pyverify.estimators.bench.amplitudes import Amplitudes
from pyverify.estimators.certification.result import BandRule
from pyverify.noise.maps import MapSet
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


def noise_digest(noise: NoiseModel | MapSet) -> str:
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
        digest.update(np.nan_to_num(noise.read(int(index), rows, columns)).astype("<f4").tobytes())
    return digest.hexdigest()


def source_moments(noise: NoiseModel | MapSet, template: Template) -> tuple[float, float, float]:
    """The source's sum, norm and peak."""
    beam = noise.visible_beam if isinstance(noise, NoiseModel) else noise.beam or NO_BEAM
    grid = Grid((min(noise.shape[0], _SAMPLED_SIDE), min(noise.shape[1], _SAMPLED_SIDE)))
    image = template.on(grid, beam).image
    return float(image.sum()), float(np.linalg.norm(image)), float(image.max())


def _sha256(document: object) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
