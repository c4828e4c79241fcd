"""A bench of a model's maps, whole or cut out.

Each purpose draws from its own range of the model's maps, far from those that `draw` and a plain
`simulate` give. So whatever the seeds, no map that could have been trained on is a test map.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from pyverify.core.covariance import MatchedFilter
from pyverify.core.errors import InputError
from pyverify.core.templates import Template
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.noise.bench.base import MAX_SIDE, Bench, keep_modes
from pyverify.noise.bench.linear import Covariance, resampled
from pyverify.noise.model import NoiseModel, draw_latents, draw_modes


class Purpose(IntEnum):
    """The index of the first map that each use draws."""

    TRAINING = 2**41
    INJECTED_FILE = 2**42
    CERTIFYING = 2**43


@dataclass(frozen=True, eq=False)
class ModelBench(Bench):
    """The filter and its variance are exact.

    Attributes:
        matched: The filter of the whole maps.
        numbers: The index of each map in the model's sequence.
        window: The part of a whole map that is shown.
    """

    model: NoiseModel
    matched: MatchedFilter
    seed: int
    numbers: Integers
    window: tuple[slice, slice]

    @classmethod
    def of(
        cls, model: NoiseModel, template: Template, numbers: Integers, seed: int, cutout: int | None
    ) -> Self:
        """The maps with those numbers, or the central `cutout` × `cutout` pixels of each."""
        shape = model.shape if cutout is None else (cutout, cutout)
        if shape[0] > model.shape[0] or shape[1] > model.shape[1]:
            raise InputError(f"a cutout of {cutout} px does not fit in maps of {model.shape}")
        if max(shape) > MAX_SIDE:
            raise InputError(f"the maps are past the limit of {MAX_SIDE} px a side: give --cutout")
        template.check_fits(shape, model.visible_beam)
        matched = model.matched_filter(template)
        rows, columns = (
            slice(centre - side // 2, centre - side // 2 + side)
            for centre, side in zip(model.grid.centre, shape, strict=True)
        )
        source = keep_modes(matched.source.image, model.kept)[rows, columns]
        if periodic := shape == model.shape:
            weights, sigma = matched.weights, matched.sigma
            spectrum, kept = model.mean_spectrum, model.kept
        else:
            weights, sigma = _cutout_filter(model, source)
            spectrum = resampled(model.mean_spectrum, model.shape, shape)
            kept = np.ones(spectrum.shape, bool)
        notes = []
        if not model.kept.all():
            dropped = f"{model.grid.total(~model.kept):.0f} of {model.grid.size}"
            notes.append(f"The model lacks {dropped} modes, and the source lost them too.")
        return cls(
            *(model.name, template, source, weights, sigma, spectrum, kept, periodic),
            *(np.arange(len(numbers)), notes, model, matched, seed, numbers, (rows, columns)),
        )

    def modes(self, indices: Integers) -> Complexes:
        """The kept modes of the whole maps. Map processing changes only the others."""
        return draw_modes(self.model, self.numbers[indices].tolist(), self.seed) * self.model.kept

    def latents(self, indices: Integers) -> Floats:
        """Each map's latent, (maps, entries)."""
        return draw_latents(self.model, self.numbers[indices].tolist(), self.seed)

    def read(self, indices: Integers) -> Floats:
        """Those noise maps."""
        return self.model.grid.inverse(self.modes(indices))[:, *self.window]

    def filter_mean(self) -> float:
        """0, since a model's mean is removed."""
        return 0.0

    def surrogate(self) -> Self:
        """Each map is Gaussian, with the covariance that its latent gives."""
        return replace(self, model=self.model.surrogate())


def _cutout_filter(model: NoiseModel, source: Floats) -> tuple[Floats, float]:
    if model.band_limited:
        raise InputError(
            f"{model.name} has no white floor, so rounding error would set the best filter on a "
            "cutout. Give the model a floor, or leave out --cutout."
        )
    covariance = Covariance(model.grid, model.mean_spectrum * model.kept, source.shape)
    solution, converged = covariance.solve(source, iterations=3000)
    if not converged:
        raise InputError(f"the best linear filter on cutouts of {model.name} did not converge")
    information = float(np.sum(solution * source))
    return solution / information, information**-0.5
