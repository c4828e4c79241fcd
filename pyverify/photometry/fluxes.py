"""The amplitude of each source, at its exact position, fitted together with its neighbours.

The linear fit comes first. The score then looks at the map less that fit, which is the same for any
flux, and says how much of the fit was noise. So the correction cannot depend on the flux, except
where a bright source leaves a residual because its position or its beam is slightly off. A score
would take that residual for a neighbour, and so it is faded out as sources get brighter.
"""

import math
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from pyverify.core.beams import NO_BEAM
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.templates import Template
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.data.dataset import Dataset
from pyverify.data.preparation.preparation import Preparation
from pyverify.photometry.points import (
    RIDGE,
    Points,
    coefficients,
    forward,
    inverse,
    lattice,
    unblending,
)
from pyverify.photometry.scene import Scene
from pyverify.photometry.scoring import Scorer, Scoring
from pyverify.photometry.subtraction import fit_on_noise
from pyverify.score.uses import SHIFTS, likelihood_mean

POSITION_ERROR = 0.12
"""The default error of a position along each axis, as a part of the beam's FWHM."""

_WIDTH_ERROR = 0.05
_VISIBLE = 1.2
"""The residual of a misfit, in σ, at which the score has half its weight."""

_FITTED, _REPORTED, _WHOLE = 0.01, 0.1, 0.9
"""The parts of a source's information that it takes to be fitted, reported, and not flagged."""

_BLENDED = 1.1
_BRIGHT = 8.0
"""The signal to noise from which a source shows how well its position and its shape fit."""

_CROWDED = 0.8
"""The most rows for each independent beam."""

_BLANKS = 2000


class Flag(IntFlag):
    """Why a row needs care. The first three leave it without a flux."""

    NO_POSITION = 1
    OFF_MAP = 2
    NO_DATA = 4
    PARTIAL = 8
    BLENDED = 16
    POOR_FIT = 32


@dataclass(frozen=True, eq=False)
class Fluxes:
    """A value for each position, in units of the template's amplitude, or NaN.

    Attributes:
        linear: The matched filter's, with the neighbours fitted too.
        gain: What one faint source gains over that in variance, measured on blank sky.
        sigma: The matched filter's error for one source on the map's typical depth.
        loss: The part of their flux that bright sources seem to lose, by being wider than the
            template or away from their positions.
    """

    amplitude: Floats
    error: Floats
    linear: Floats
    linear_error: Floats
    flag: Integers
    gain: float
    sigma: float
    loss: float


@dataclass(frozen=True)
class _Calibration:
    """The linear fit's noise at blank positions is offset + slope·δ, and a rest."""

    offset: float = 0.0
    slope: float = 0.0
    explained: float = 0.0


@dataclass(eq=False)
class Meter:
    """What `measure` does. It keeps the noise model that it fits, for any later call.

    Attributes:
        position_error: In pixels along each axis, or None for the default.
        scene: That of the last call.
    """

    template: Template
    scoring: Scoring = field(default_factory=Scoring)
    position_error: float | None = None
    scene: Scene | None = None
    _preparation: Preparation | None = None
    _calibration: _Calibration | None = None

    @classmethod
    def fit(
        cls, maps: Dataset, template: Template, *, seed: int = 0, effort: Effort = Effort.STANDARD
    ) -> Self:
        """A meter for maps with this noise."""
        scene, meter = Scene.of(maps, template), cls(template, Scoring(effort, seed))
        meter._preparation = scene.prepared.preparation
        meter.scoring.begin(scene)
        scorer = meter.scoring.get(scene, scene.values)
        meter.scoring.linear = scorer is None
        if scorer is not None:
            nowhere = Points(np.zeros(0), np.zeros(0))
            meter._calibration = _calibrate(scorer, scene, scene.values, nowhere, seed)
        return meter

    def __call__(self, maps: Dataset, index: Integers, x: Floats, y: Floats) -> Fluxes:
        """Measure sources at (x, y) of the maps with those indices."""
        fit, removed = fit_on_noise(maps, self.template, (index, x, y), _Linear, self._preparation)
        scene = self.scene = fit.scene
        self.scoring.begin(scene)
        everywhere, seen, fitted, points, found = (
            fit.rows,
            fit.seen,
            fit.fitted,
            fit.points,
            fit.found,
        )
        residual = scene.values - scene.model(points, found)
        modes = scene.filtered(residual, level="quiet")
        linear, errors = removed[fitted] + found, fit.errors
        poor = points.nearest(scene.bright)
        level, local = _noise_levels(scene, modes, points)
        noise = errors * np.where(poor, np.maximum(local, level), level)
        loss, lost = _misfits(scene, modes, points, linear, noise)
        lost = np.hypot(lost, fit.unsettled)
        del modes

        alone = (fit.inflation < _BLENDED) & (fit.nearest > 1.5 * scene.width) & ~poor
        alone &= points.nearest(scene.mask("trusted"))
        mismatch = self._mismatch(scene) / _VISIBLE
        alone &= np.abs(linear) * mismatch < 3 * errors
        correction, weights, calibration = np.zeros(len(points)), 0.0 * errors, _Calibration()
        wanted = alone.any() or self.scoring.required
        if wanted and (scorer := self.scoring.get(scene, residual)) is not None:
            seed = self.scoring.seed
            calibration = self._calibration or _calibrate(scorer, scene, residual, points, seed)
            if calibration.explained and alone.any():
                steps = _noise_guesses(scorer, scene, residual, points[alone], errors[alone])
                correction[alone] = errors[alone] * (calibration.offset + calibration.slope * steps)
                weights = alone / (1 + ((linear - correction) / errors * mismatch) ** 4)
        left = 1 - calibration.explained * weights * (2 - weights)

        flag = np.where(everywhere.nearest(scene.valid | scene.filled), 0, Flag.NO_DATA)
        flag |= np.where(seen < _REPORTED, Flag.NO_DATA, 0)
        measured = flag == 0
        flag[measured & ((seen < _WHOLE) | everywhere.nearest(scene.filled))] |= Flag.PARTIAL
        flag[fitted] |= Flag.BLENDED * (fit.inflation >= _BLENDED) + Flag.POOR_FIT * poor
        flag[~measured] = Flag.NO_DATA
        columns = np.full((4, len(x)), np.nan)
        columns[:, fitted] = (
            linear - weights * correction,
            np.hypot(noise * np.sqrt(left), lost),
            linear,
            np.hypot(noise, lost),
        )
        columns[:, ~measured] = np.nan
        a, b, c, d = columns * scene.sigma
        return Fluxes(a, b, c, d, flag, 1 / (1 - calibration.explained), level * scene.sigma, loss)

    def _mismatch(self, scene: Scene) -> float:
        """The residual, in σ, that a source of 1σ leaves if its position and its width are off."""
        offset = self.position_error
        if offset is None:
            beams = (band.beam or NO_BEAM for band in scene.prepared.maps.bands)
            offset = POSITION_ERROR * max(2.0, min(beam.fwhm for beam in beams))
        grid = scene.stamp_grid
        curvature = float(grid.total(scene.profile * (2 * np.pi * grid.k) ** 2))
        return math.sqrt(curvature * offset**2 + _WIDTH_ERROR**2)


class _Linear:
    """The least-squares fit of all sources at once.

    Attributes:
        seen: The part of each row's information that lies on usable pixels.
        fitted: The rows with enough of it. The arrays below have an entry for each of these.
        found: The amplitudes.
        errors: In units of σ_MF, for noise that is as the preparation says.
        unsettled: What another pass would still change each amplitude by.
    """

    def __init__(self, scene: Scene, rows: Points) -> None:
        self.scene, self.rows = scene, rows
        self.seen = rows.nearest(scene.information(weighted=False))
        self.fitted = self.seen > _FITTED
        points = self.points = rows[self.fitted]
        beams = scene.known.sum() / scene.beam_area
        if len(points) > max(_CROWDED * beams, 100):
            raise InputError(
                f"{len(points):,} positions share about {beams:,.0f} independent beams, which is "
                "too crowded for a flux each. Use `stack` for their mean, or keep the brightest."
            )
        if not len(points):
            raise scene.nothing_usable()
        grid = scene.stamp_grid
        overlaps = (scene.profile * grid.size).astype(np.complex64)
        size = np.abs(inverse(overlaps.copy(), grid.shape))
        reach = min(np.hypot(*grid.offsets)[size > 0.01].max() + 1, 6 * scene.width)
        self._guide, self.inflation, self.nearest = unblending(
            points, coefficients(overlaps, grid.shape), max(reach, 1.5 * scene.width)
        )
        self._roots = np.sqrt(points.nearest(scene.information()).astype(float))
        self.errors = np.sqrt(self.inflation) / self._roots
        self.unsettled = np.zeros(len(points))
        self.found = self._solve()

    @property
    def sources(self) -> tuple[Points, Floats]:
        """Each row's position, and its amplitude if that is clear of the noise."""
        amplitudes = np.zeros(len(self.rows))
        amplitudes[self.fitted] = self.found * (np.abs(self.found) > 2 * self.errors)
        return self.rows, amplitudes

    def displacements(self, removed: Floats) -> tuple[Points, Floats]:
        """A displaced source leaves a dipole, which would pass for noise and reach its neighbours.

        A dipole changes no flux at its own position. It is made of two sources of opposite sign.
        """
        scene, grid = self.scene, self.scene.stamp_grid
        bright = np.abs(removed[self.fitted] + self.found) > _BRIGHT * self.errors
        chosen, places, sizes = bright & (self.inflation < _BLENDED), self.points[:0], removed[:0]
        if not chosen.any():
            return places, sizes
        residual = scene.values - scene.model(self.points, self.found)
        spline = coefficients(scene.filtered(residual, level="quiet"), scene.shape)
        for step, k in zip(np.eye(2) * scene.width / 8, (grid.ky, grid.kx), strict=True):
            ahead, behind = (self.points[chosen].shifted(*(sign * step)) for sign in (1, -1))
            length = 2 * math.sqrt(
                grid.total(scene.profile * np.sin(np.pi * scene.width / 4 * k) ** 2)
            )
            ratios = (ahead.read(spline) - behind.read(spline)) / (length * self._roots[chosen])
            own = ratios * (np.abs(ratios) > 2.5) / (length * self._roots[chosen])
            places, sizes = places.joined(ahead).joined(behind), np.r_[sizes, own, -own]
        return places, sizes

    def _sums(self, values: Floats) -> Floats:
        scene = self.scene
        sums = scene.read(scene.filtered(values, level="quiet"), self.points)
        return np.asarray(sums / self._roots)

    def _solve(self) -> Floats:
        """The amplitudes. Each one's fit with its nearest neighbours guides the exact solution."""
        count = len(self.points)

        def apply(scaled: Floats) -> Floats:
            sums = self._sums(self.scene.model(self.points, scaled / self._roots))
            return np.asarray(self._guide @ (sums + RIDGE * scaled))

        target = self._guide @ self._sums(self.scene.values)
        operator = LinearOperator((count, count), apply, dtype=float)
        tolerance = 1e-3 * math.sqrt(count)
        scaled, failed = gmres(operator, target, rtol=1e-5, atol=tolerance, restart=30, maxiter=4)
        if failed:
            self.unsettled = np.abs(target - apply(scaled)) / self._roots
        return np.asarray(scaled / self._roots)


def _noise_levels(scene: Scene, modes: Complexes, points: Points) -> tuple[float, Floats]:
    """The rms of the filtered residual in units of what it should be: overall, and at each source.

    The fit takes noise out around each source, so the overall level comes from between them.
    """
    squares = inverse(modes.copy(), scene.shape)
    squares **= 2
    squares /= scene.information()
    overlap = scene.spread(
        scene.stamp_grid.inverse(scene.profile)[None] ** 2 * scene.stamp_grid.size
    )[0]
    local = scene.read(forward(squares) * overlap, points) / scene.beam_area
    overlap *= points.comb(1.0, scene.shape)
    some = (slice(None, None, 1 + min(scene.shape) // 1024),) * 2
    quiet = scene.mask("quiet")[some]
    quiet = quiet if quiet.any() else scene.known[some]
    taken = inverse(overlap, scene.shape)[some][quiet]
    clear = taken <= max(0.02, float(np.quantile(taken, 0.25)))
    level = squares[some][quiet][clear].mean(dtype=float) / max(1 - taken[clear].mean(), 0.3)
    return math.sqrt(level), np.sqrt(np.maximum(local, 0))


def _misfits(
    scene: Scene, modes: Complexes, points: Points, amplitudes: Floats, noise: Floats
) -> tuple[float, Floats]:
    """The part of their flux that bright sources lose, and how much each source may have lost.

    A source that is wider than the template, or displaced, is t̃(1 − εq) with q ≈ |k|². The fit
    then misses ε⟨q⟩ of it, and leaves a residual whose Laplacian is ε·Var(q).
    """
    grid, step, spline = scene.stamp_grid, scene.width / 4, coefficients(modes, scene.shape)
    q = 4 - 2 * np.cos(2 * np.pi * step * grid.ky) - 2 * np.cos(2 * np.pi * step * grid.kx)
    mean = float(grid.total(scene.profile * q))
    variance = float(grid.total(scene.profile * (q - mean) ** 2))
    around = sum(points.shifted(*(step * x)).read(spline) for x in np.r_[np.eye(2), -np.eye(2)])
    lost = (
        (around - 4 * points.read(spline)) / points.nearest(scene.information()) * mean / variance
    )
    doubt = noise * mean / math.sqrt(variance)
    bright, loss, usual = np.abs(amplitudes) > _BRIGHT * noise, 0.0, 0.0
    if bright.sum() >= 3:
        parts = lost[bright] / amplitudes[bright]
        error = float(np.median(np.abs(doubt[bright] / amplitudes[bright])))
        if abs(np.median(parts)) > 4 * error / math.sqrt(len(parts)):
            loss = float(np.median(parts))
            usual = math.sqrt(max(np.quantile(parts**2, 0.68) - error**2, loss**2))
    own = np.abs(lost) * (bright & (np.abs(lost) > 4 * doubt))
    return loss, np.maximum(own, usual * np.abs(amplitudes))


def _noise_guesses(
    scorer: Scorer, scene: Scene, residual: Floats, points: Points, errors: Floats
) -> Floats:
    """δ: the mean noise in each linear fit, given the rest of the map, in units of its error.

    Were a source s brighter than its fit, the noise would be the residual less s sources. The score
    of that is the slope of the log likelihood, so a few values of s give the likelihood.
    """
    excess, change = scorer.varied(scene, residual, points)
    slopes = np.subtract.outer(scene.read(excess, points) * errors, SHIFTS)
    del excess
    # Neighbours take their shifts in opposite orders, so that together they change no large scale.
    rows = np.arange(len(points))
    backwards = rows % 2 == 1
    for number in np.flatnonzero(SHIFTS):
        own = np.where(backwards, len(SHIFTS) - 1 - number, number)
        modes = change(scene.model(points, -np.take(SHIFTS, own) * errors))
        slopes[rows, own] += scene.read(modes, points) * errors
    parts = np.array_split(slopes, 1 + len(points) // 2**12)
    return -np.concatenate([likelihood_mean(part) for part in parts])


def _calibrate(
    scorer: Scorer, whole: Scene, residual: Floats, rows: Points, seed: int
) -> _Calibration:
    """Measure blank positions, away from the catalogue's, where the linear fit is all noise."""
    scorer, scene, values, corner = scorer.sample(whole, residual)
    tree, information = rows.shifted(-corner[0], -corner[1]).tree(), scene.information()
    spline = coefficients(scene.filtered(values, level="quiet"), scene.shape)
    noise, guesses = np.zeros(0), np.zeros(0)
    for turn in track(range(8), "Measuring blank sky", 8):
        if len(noise) >= _BLANKS:
            continue
        points = lattice(scene.mask("trusted"), 3.5 * scene.width, stream(seed, "blanks", turn))
        points = points[np.asarray(tree.query(points.tree().data)[0]) > 1.5 * scene.width]
        if not len(points):
            continue
        errors = points.nearest(information).astype(float) ** -0.5
        found = points.read(spline) * errors**2
        rest = values - scene.model(points, found)
        found += scene.read(scene.filtered(rest, level="quiet"), points) * errors**2
        rest = values - scene.model(points, found)
        noise = np.r_[noise, found / errors]
        guesses = np.r_[guesses, _noise_guesses(scorer, scene, rest, points, errors)]
    if len(noise) < 100 or not guesses.std():
        return _Calibration()
    correlation = float(np.corrcoef(noise, guesses)[0, 1])
    if correlation < 3 / math.sqrt(len(noise)):
        return _Calibration()
    slope = correlation * noise.std() / guesses.std()
    return _Calibration(float(-slope * guesses.mean()), float(slope), correlation**2)
