"""Measuring a map's noise without the catalogue's sources in it.

Bright or numerous sources would pass for noise. They would spoil its spectrum, raise every error,
and be masked as bright objects. So they are fitted and taken out, and the maps are prepared anew.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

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


Kind = TypeVar("Kind", bound=Fit)


def fit_on_noise(
    maps: Dataset,
    template: Template,
    places: tuple[Integers, Floats, Floats],
    fitted: Callable[[Scene, Points], Kind],
    preparation: Preparation | None = None,
) -> tuple[Kind, Floats]:
    """The last fit, and the amplitude in its σ_MF that each row had lost before it.

    `places` are the rows' map, x and y.
    """
    try:
        scene, refusal = Scene.of(maps, template, preparation), None
    except InputError as error:
        # The sources may be the cause. A first guess needs no mask and no inferred filter.
        refusal = error
        try:
            scene = Scene.of(replace(maps, unfiltered=True), template, preparation, threshold=None)
        except InputError:
            raise error from None
    scene = _unnotched(scene, scene.place(*places), None)
    fit = fitted(scene, scene.place(*places))
    removed = np.zeros(len(fit.sources[0]))
    more, extra = fit.sources[0][:0], removed[:0]
    for bright in _BRIGHT:
        scene, (points, amplitudes) = fit.scene, fit.sources
        if not _outshine(scene, points, amplitudes, bright):
            break
        moved, sizes = fit.displacements(removed / scene.sigma)
        more, extra = more.joined(moved), np.r_[extra, sizes * scene.sigma]
        removed += amplitudes * scene.sigma
        points, amplitudes = points.joined(more), np.r_[removed, extra]
        grid = scene.stamp_grid
        shown = scene.prepared.shown(template, grid)
        modes = scene.spread(grid.inverse(shown))
        modes *= points.comb(amplitudes, scene.shape)
        sources = _Canvas(inverse(modes, scene.shape), scene.corners, maps.values.shape)
        del scene, fit, modes
        scene, refusal = Scene.of(maps, template, preparation, sources), None
        scene = _unnotched(scene, scene.place(*places), sources)
        sources.release()
        # The filter that is inferred now may differ from the one that the sources were given.
        if (change := shown - scene.prepared.shown(template, grid)).any():
            modes = scene.spread(grid.inverse(scene.whiten(change, grid)))
            scene.values[:] += inverse(modes * points.comb(amplitudes, scene.shape), scene.shape)
        fit = fitted(scene, scene.place(*places))
    if refusal is not None:
        raise refusal
    return fit, removed / fit.scene.sigma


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
    if not 0 < (largest := np.abs(amplitudes).max()) <= bright:
        return bool(largest)
    filtered = inverse(scene.filtered(scene.model(points, amplitudes)), scene.shape)
    return float(np.vdot(filtered, filtered)) > _NEGLIGIBLE * int(scene.known.sum())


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
