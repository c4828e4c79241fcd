"""A bench of a user's own maps. The best linear filter is fitted on the very maps that are used."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from pyverify.core.beams import NO_BEAM
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid
from pyverify.core.seeds import stream
from pyverify.core.templates import Template
from pyverify.core.threads import serial_blas
from pyverify.core.types import Floats, Integers
from pyverify.data.dataset import MIN_SIDE, Dataset
from pyverify.data.preparation import pixels
from pyverify.data.preparation.preparation import DITHER_PER_STEP
from pyverify.data.preparation.prepared import prepare
from pyverify.data.preparation.tiles import MIN_GROUPS
from pyverify.noise.bench.base import MAX_SIDE, Bench, keep_modes
from pyverify.noise.bench.cutouts import Cutouts
from pyverify.noise.bench.linear import (
    Covariance,
    best_combination,
    candidate_filters,
    resampled,
)

_SPECTRUM_PIXELS = 2**23
_MAPS_PER_CORRECTION = 25


@dataclass(frozen=True, eq=False)
class MapBench(Bench):
    """The maps keep their own zero level.

    Attributes:
        dither: The rms of added white noise. On a lattice of rounded values, the source could
            otherwise be read from the remainders.
        uneven: Whether the depth varies, so that a filter that is not stationary may do better.
    """

    cutouts: Cutouts
    dither: float
    uneven: bool

    @classmethod
    def of(cls, cutouts: Cutouts, template: Template) -> Self:
        """The bench of those cutouts."""
        maps, shape, count = cutouts.maps, cutouts.shape, len(cutouts.origins)
        beam = maps.bands[0].beam or NO_BEAM
        template.check_fits(shape, beam)
        if count < MIN_GROUPS:
            raise InputError(
                f"too little data: an error needs {MIN_GROUPS} complete maps of {shape[0]} × "
                f"{shape[1]} px, "
                f"and {count} are free in {maps.name}. {' '.join([*cutouts.notes, ''])}"
                "Give more maps, or a smaller --cutout."
            )
        periodic = maps.periodic and shape == maps.shape
        some = np.linspace(
            0, count - 1, min(count, max(MIN_GROUPS, _SPECTRUM_PIXELS // (shape[0] * shape[1])))
        )
        examples = cutouts.read(some.astype(int))
        stack = Dataset.of(maps.name, examples, beam, periodic=periodic)
        prepared = prepare(stack, None)
        sample = prepared.preparation
        measured = sample.spectrum(sample.grid)[0, 0].real
        kept = resampled(1.0 + sample.kept(sample.grid)[0], sample.grid.shape, shape) > 1.5
        torus = Grid(shape if periodic else (2 * shape[0], 2 * shape[1]))
        # Drawn on the wider torus, so that the source's wings do not wrap around.
        top, left = (centre - side // 2 for centre, side in zip(torus.centre, shape, strict=True))
        source = template.on(torus, beam).image[top : top + shape[0], left : left + shape[1]]
        by_map = len(np.unique(cutouts.origins[:, 0])) >= MIN_GROUPS
        notes = list(cutouts.notes)
        if not kept.all():
            dropped = f"{Grid(shape).total(~kept):.0f} of {shape[0] * shape[1]}"
            notes.append(
                f"Dropped {dropped} modes from noise and source: they are empty, or hold only "
                "rounding error."
            )
        bench = cls(
            name=maps.name,
            template=template,
            source=keep_modes(source, kept),
            weights=np.zeros(shape),
            sigma=np.nan,
            spectrum=resampled(measured, sample.grid.shape, shape),
            kept=kept,
            periodic=periodic,
            groups=cutouts.origins[:, 0] if by_map else np.arange(count),
            notes=notes,
            cutouts=cutouts,
            dither=_dither(examples),
            uneven=prepared.uneven,
        )
        spectrum = resampled(measured, sample.grid.shape, torus.shape)
        return bench._with_filter(
            Covariance(torus, spectrum, shape, kept), _relative_variance(examples)
        )

    def read(self, indices: Integers) -> Floats:
        """Those cutouts."""
        maps = self.cutouts.read(indices)
        if self.dither:
            for index, field in zip(indices, maps, strict=True):
                field += stream(0, "bench dither", index).normal(0, self.dither, field.shape)
        return keep_modes(maps, self.kept)

    def _with_filter(self, covariance: Covariance, depth: Floats) -> Self:
        with serial_blas():
            filters = candidate_filters(
                covariance, self.source, depth, len(self) // _MAPS_PER_CORRECTION
            )
            outputs = [np.tensordot(maps, filters, ((1, 2), (1, 2))) for _, maps in self.stream()]
            coefficients, sigma = best_combination(np.concatenate(outputs))
            return replace(self, weights=np.tensordot(coefficients, filters, 1), sigma=sigma)


def cutout_shape(maps: Dataset, cutout: int | None) -> tuple[int, int]:
    """The shape that the estimator sees."""
    if cutout is None and (len(maps) < MIN_GROUPS or max(maps.shape) > MAX_SIDE):
        raise InputError(
            f"{maps.name} holds {len(maps)} map{'s' * (len(maps) > 1)} of {maps.shape[0]} × "
            f"{maps.shape[1]} px. Give --cutout, the side of the maps that the estimator takes."
        )
    if cutout is not None and not MIN_SIDE <= cutout <= min(MAX_SIDE, *maps.shape):
        raise InputError(
            f"a cutout's side must be from {MIN_SIDE} to {min(MAX_SIDE, *maps.shape)} "
            f"px, not {cutout}"
        )
    return maps.shape if cutout is None else (cutout, cutout)


def _dither(examples: Floats) -> float:
    """A step as fine as single precision needs none: the modes that it spoils are not kept."""
    step = pixels.quantum(examples)
    return DITHER_PER_STEP * step if step > 1e-5 * np.diff(examples[:MIN_GROUPS]).std() else 0.0


def _relative_variance(examples: Floats) -> Floats:
    rough = (
        ndimage.gaussian_filter(np.abs(np.diff(examples - examples.mean(axis=0))).mean(axis=0), 1.5)
        ** 2
    )
    return np.pad(rough / rough.mean() - 1, ((0, 0), (0, 1)), "edge")
