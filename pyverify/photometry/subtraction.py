"""Measuring a map's noise without the catalogue's sources in it.

Bright or numerous sources would pass for noise. They would spoil its spectrum, raise every error,
and be masked as bright objects. So they are fitted and taken out, and the maps are prepared anew.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.grid import power
from pyverify.core.templates import Template
from pyverify.core.types import Floats, Integers
from pyverify.data.dataset import Dataset, Planes
from pyverify.data.preparation.preparation import Preparation
from pyverify.photometry.points import Points, inverse
from pyverify.photometry.scene import Scene

_REGULAR = 12
_DOMINANT = 0.3
_BRIGHT = (5.0, 8.0, 8.0)
_NEGLIGIBLE = 0.02
"""In each round, sources stay in if they are under that many σ, and add less than this part to
the filtered variance."""


class Fit(Protocol):
    """A linear fit of the catalogue."""

    @property
    def scene(self) -> Scene:
        """What it was fitted on."""

    @property
    def sources(self) -> tuple[Points, Floats]:
        """Every row's position, and the amplitude in σ_MF that is worth taking out there."""

    def displacements(self, removed: Floats) -> tuple[Points, Floats]:
        """More sources to take out, which move the bright ones to where they seem to be."""


def fit_on_noise[Kind: Fit](
    maps: Dataset,
    template: Template,
    places: tuple[Integers, Floats, Floats],
    fitted: Callable[[Scene, Points], Kind],
    preparation: Preparation | None = None,
) -> tuple[Kind, Floats]:
    """The last fit, and the amplitude in its σ_MF that each row had lost before it.

    `places` are the rows' map, x and y.
    """
    contaminant: Floats | None = None

    def guess(sources: Planes | None) -> Kind:
        """A guess at the sources needs no mask, and no filter that they may have simulated."""
        scene = Scene.of(replace(maps, unfiltered=True), template, preparation, sources, None)
        return fitted(_unnotched(scene, scene.place(*places), sources), scene.place(*places))

    def attempt(taken: Floats | None) -> tuple[Kind, InputError | None]:
        """Fit the maps less that canvas. The sources in them may be the cause of a refusal."""
        if contaminant is not None:
            taken = contaminant if taken is None else taken + contaminant
        sources = None if taken is None else _Canvas(taken, corners, maps.values.shape)
        try:
            scene = Scene.of(maps, template, preparation, sources)
            scene = _unnotched(scene, scene.place(*places), sources)
        except InputError as error:
            try:
                return guess(sources), error
            except InputError:
                raise error from None
        fit = fitted(scene, scene.place(*places))
        filtered = (scene.prepared.preparation.transfer(scene.stamp_grid) < 1).any()
        if filtered and _share(fit.scene, *fit.sources) > _DOMINANT:
            return guess(sources), InputError(
                f"the catalogue's sources outshine the noise of {maps.name}, whose spectrum shows "
                "a filter, so the two cannot be told apart. Give --transfer, or --unfiltered"
            )
        if sources is not None:
            sources.release()
        return fit, None

    fit, refusal = attempt(None)
    corners, removed = fit.scene.corners, np.zeros(len(fit.sources[0]))
    if maps.null is not None and preparation is None:
        # A bright contaminant cannot leak in, but it would change the estimate of the noise.
        swapped = replace(maps, sed=maps.null, null=maps.sed)
        with suppress(InputError):
            other = fitted(Scene.of(swapped, template), fit.sources[0])
            points, amplitudes = other.sources
            if _outshine(other.scene, points, amplitudes, _BRIGHT[0]):
                contaminant = _painted(other.scene, points, amplitudes * other.scene.sigma)
            del other
        if contaminant is not None:
            fit, refusal = attempt(None)
    more, extra = fit.sources[0][:0], removed[:0]
    for bright in _BRIGHT:
        scene, (points, amplitudes) = fit.scene, fit.sources
        if not _outshine(scene, points, amplitudes, bright):
            break
        moved, sizes = fit.displacements(removed / scene.sigma)
        more, extra = more.joined(moved), np.r_[extra, sizes * scene.sigma]
        removed += amplitudes * scene.sigma
        points, amplitudes, grid = points.joined(more), np.r_[removed, extra], scene.stamp_grid
        shown, taken = scene.prepared.shown(template, grid), _painted(scene, points, amplitudes)
        del scene, fit
        fit, refusal = attempt(taken)
        del taken
        # The filter that is inferred now may differ from the one that the sources were given.
        scene = fit.scene
        if (change := shown - scene.prepared.shown(template, grid)).any():
            modes = scene.spread(grid.inverse(scene.whiten(change, grid)))
            scene.values[:] += inverse(modes * points.comb(amplitudes, scene.shape), scene.shape)
            fit = fitted(scene, scene.place(*places))
    if refusal is not None:
        raise refusal
    return fit, removed / fit.scene.sigma


def _painted(scene: Scene, points: Points, amplitudes: Floats) -> Floats:
    """Sources on the canvas as the maps show them, for amplitudes in units of the template's."""
    grid = scene.stamp_grid
    modes = scene.spread(grid.inverse(scene.prepared.shown(scene.template, grid)))
    modes *= points.comb(amplitudes, scene.shape)
    return inverse(modes, scene.shape)


def _unnotched(scene: Scene, rows: Points, sources: Planes | None) -> Scene:
    """Sources on a regular grid make sharp lines in the spectrum. Those are signal, not stripes."""
    preparation = scene.prepared.preparation
    if not len(notches := preparation.notches):
        return scene
    lines = power(rows.comb(1.0, preparation.field_shape)[*notches[:, 1:].T])
    if lines.max() < _REGULAR * len(rows):
        return scene
    plain = replace(preparation, notches=notches[:0], notch_depths=preparation.notch_depths[:0])
    plain = replace(plain, findings=tuple(x for x in plain.findings if x.step != "lines"))
    return Scene.of(scene.prepared.maps, scene.template, plain, sources)


def _outshine(scene: Scene, points: Points, amplitudes: Floats, bright: float) -> bool:
    largest = float(np.abs(amplitudes).max())
    return largest > bright or (largest > 0 and _share(scene, points, amplitudes) > _NEGLIGIBLE)


def _share(scene: Scene, points: Points, amplitudes: Floats) -> float:
    """What those sources add to the variance of the filtered map, over the noise's.

    Sources that were masked when the noise was measured are left out.
    """
    unmasked = amplitudes * ~points.nearest(scene.bright)
    filtered = inverse(scene.filtered(scene.model(points, unmasked)), scene.shape)
    return float(np.vdot(filtered, filtered)) / int(scene.known.sum())


@dataclass(eq=False)
class _Canvas:
    """A canvas, read as the maps that lie on it."""

    values: Floats
    corners: Integers
    shape: tuple[int, int, int, int]

    def read(self, index: int, rows: slice, columns: slice) -> Floats:
        (top, left), (ny, nx) = self.corners[index], self.shape[2:]
        return self.values[:, top : top + ny, left : left + nx][:, rows, columns].astype(float)

    def release(self) -> None:
        """Give back the memory. The preparation holds on to this, but has done reading it."""
        del self.values
