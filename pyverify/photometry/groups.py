"""The mean amplitude of each group of positions, with all groups fitted together.

The linear fit is Â = G⁻¹ Σ y(p), for the filtered map y and the groups' overlaps G. It is unbiased
whatever the members' fluxes are. The score then takes one Newton step from there, on the map less
that fit. The step D has a mean of zero if all members have one flux, and takes out much of the
linear fit's noise. But the score saturates, so members that differ in flux bias D by some B. The
answer is Â + wD, with the w between 0 and 1 that gives the least total error, B included.

Each estimate is a sum Σ c·f(p) of a field f over the positions. Its variance over all shifts of the
catalogue follows from the spectra of c and f, and allows for clustered positions. Sums over blocks
of the map then show what the scatter of the fluxes, and bright objects, add to it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.special import ndtri

from pyverify.core.errors import InputError
from pyverify.core.grid import power
from pyverify.core.progress import track
from pyverify.core.seeds import stream
from pyverify.core.types import Booleans, Complexes, Floats, Integers
from pyverify.photometry.points import Points, coefficients, forward, inverse, lattice
from pyverify.photometry.scene import Scene
from pyverify.photometry.scoring import Scorer, Scoring

MAX_GROUPS = 500
SCATTER = 0.5
"""The scatter of the fluxes in a group that is allowed for by default, in dex."""

NULLS = 16
_COUNTED = 0.2
"""The part of a member's information that must lie on usable pixels for it to count."""

_FAINT, _SMALL_ERROR = 3.0, 0.3
"""The score is tried on a mean under the first, whose error is under the second, in σ_MF."""

_INJECTED = np.array([-2, -0.6, 0.6, 1.5, 3, 7])
_MASKED = 10.0
"""A member over this is about bright enough to be masked, and the score then misses it."""

_DOUBT, _ALARM = 1.5, 2.5
"""A step D that is more significant than the first raises the error, and past the second it moves
the answer back to the linear fit. It shows that the fluxes scatter more than was allowed for."""

_RAREST_HIT = 3.3
"""Bright objects are members if under one shifted catalogue in 2000 meets as much of them."""

_CHANCE = 1.5
_LEAST_ANGLE = 1e-3
_RINGS = 12


@dataclass(frozen=True, eq=False)
class Joint:
    """The linear fit of all groups.

    Attributes:
        rows: All positions. Those in `counted` lie on usable pixels.
        kept: The rows of the groups that have any of those. The other fields cover only these.
        labels: The group of each of `points`.
    """

    scene: Scene
    rows: Points
    counted: Booleans
    kept: Booleans
    points: Points
    labels: Integers
    names: list[str]

    @classmethod
    def of(cls, scene: Scene, rows: Points, labels: Integers, names: list[str]) -> Self:
        """For those positions, and the group that each is in."""
        scene = scene.covered_by(rows)
        counted = rows.nearest(scene.information(weighted=False)) >= _COUNTED
        if not len(live := np.unique(labels[counted])):
            raise scene.nothing_usable()
        kept = np.isin(labels, live)
        own = np.searchsorted(live, labels[kept])
        return cls(scene, rows, counted, kept, rows[kept], own, [names[k] for k in live])

    @cached_property
    def amplitudes(self) -> Floats:
        """Â for each group."""
        sums = self.sums(self.scene.read(self.scene.filtered(self.scene.values), self.points))
        return np.asarray(self.inverse @ sums)

    @property
    def sources(self) -> tuple[Points, Floats]:
        """Each row's position, and the mean of its group."""
        amplitudes = np.zeros(len(self.rows))
        amplitudes[self.kept] = self.amplitudes[self.labels]
        return self.rows, amplitudes

    def displacements(self, removed: Floats) -> tuple[Points, Floats]:
        """None: no member is fitted on its own."""
        return self.rows[:0], removed[:0]

    @cached_property
    def inverse(self) -> Floats:
        """G⁻¹, from a pass of each group's sources through the filter."""
        scene, count = self.scene, len(self.names)
        numbers = track(range(count), "Fitting the groups", count) if count > 4 else range(count)
        models = (scene.model(self.points[self.labels == k], 1.0) for k in numbers)
        gram = np.array([self.sums(scene.read(scene.filtered(x), self.points)) for x in models]).T
        sizes = np.sqrt(np.abs(np.diag(gram)))
        values, vectors = np.linalg.eigh((gram + gram.T) / 2 / np.outer(sizes, sizes))
        if values[0] < _LEAST_ANGLE:
            alike = [repr(self.names[k]) for k in np.flatnonzero(np.abs(vectors[:, 0]) > 0.3)]
            raise InputError(
                f"the groups {', '.join(alike)} lie at the same positions, so their fluxes cannot "
                "be told apart. Give each source once, or stack those groups in separate runs."
            )
        return np.asarray(np.linalg.inv(gram))

    def sums(self, values: Floats) -> Floats:
        """The total of each group."""
        return np.bincount(self.labels, values, len(self.names)).astype(float)

    def model(self, amplitudes: Floats) -> Floats:
        """The sources of all groups."""
        return self.scene.model(self.points, amplitudes[self.labels])


@dataclass(frozen=True, eq=False)
class Mean:
    """One group's answer, in units of σ_MF. Errors are on the mean of exactly these members.

    Attributes:
        population_error: With the chance of which members were drawn, as a bootstrap has it.
        share: The score's weight w.
        doubtful: Whether the fluxes seem to scatter by more than was allowed for.
        from_bright: What the members on bright objects add to `value`.
        nulls: The same stack at shifted positions, without bright objects.
    """

    value: float
    error: float
    population_error: float
    linear: float
    linear_error: float
    share: float
    doubtful: bool
    from_bright: float
    nulls: Floats


def null_shifts(width: float, seed: int) -> Floats:
    """Steps (dy, dx) of 4 to 8 source widths, in directions all around."""
    turns = (np.arange(NULLS) + stream(seed, "nulls").random()) * 2 * np.pi / NULLS
    lengths = width * np.resize([4, 20 / 3, 16 / 3, 8], NULLS)
    return np.column_stack([lengths * np.sin(turns), lengths * np.cos(turns)])


def stack_groups(
    joint: Joint, removed: Floats, scoring: Scoring, scatter: float
) -> tuple[list[Mean], float]:
    """Each group's mean, where `removed` of it was taken out before, and one source's error."""
    scene, points = joint.scene, joint.points
    residual = scene.values - joint.model(joint.amplitudes)
    noise = _Noise(joint, null_shifts(scene.width, scoring.seed))
    whole = noise.field(scene.filtered(residual))
    quiet = noise.field(scene.filtered(residual, "quiet")) if scene.bright.any() else whole

    # The score starts from the fit without bright objects, as a chance hit can be far off.
    linear = removed + joint.amplitudes
    seen = noise.share(points.nearest(scene.information("quiet")))
    start = quiet.total / np.maximum(seen, 0.5)
    tried = (seen > 0.5) & (np.diag(joint.inverse) < _SMALL_ERROR**2) & (not scoring.linear)
    tried &= np.abs(linear + start) < _FAINT
    score = None
    if tried.any() or scoring.required:
        residual -= joint.model(start * tried)
        score = _Score.of(noise, scene, residual, scoring)
    del residual, noise.scale

    means = []
    for k in range(len(linear)):
        comb = noise.comb(k)
        calm, anywhere = (noise.covariance(comb, x.modes) for x in (quiet, whole))
        hit = noise.chance_hit(k, comb, whole, quiet, start[k], anywhere - calm)
        own = plain = noise.errors(k, whole.terms, calm, max(anywhere, calm + hit), start[k])
        value, weight, bias, doubtful, nulls = float(linear[k]), 0.0, 0.0, False, quiet.nulls[:, k]
        terms = whole.terms
        if score is not None and tried[k]:
            response = np.float32(seen[k] + score.trusted[k] * score.response.slope(comb))
            change = float(start[k] + score.field.total[k] / response)
            # A score that reads low must not earn weight by it, so the larger mean is taken.
            bias = score.response.bias(max(value + change, value + start[k], key=abs), scatter)
            scored = score.field.modes / response
            weight, bias, doubtful = noise.blend(
                k, comb, whole, quiet, scored, change, start[k], bias
            )
            del scored
            shares = np.array([1 - weight, weight / response])
            calm = noise.variance(comb, shares * [1, seen[k] ** 0.5], quiet, score.field)
            anywhere = noise.variance(comb, shares, whole, score.field)
            terms = shares[0] * whole.terms + shares[1] * score.field.terms
            anywhere = max(anywhere, calm + (1 - weight) ** 2 * hit)
            own = noise.errors(k, terms, calm, anywhere, (1 - weight) * start[k])
            value += weight * change
            nulls = (1 - weight) * nulls + weight / response * score.field.nulls[:, k]
        drawn = value**2 * math.expm1((scatter * math.log(10)) ** 2) / np.sum(joint.labels == k)
        population = max(own[1], math.sqrt(min(own[0] ** 2 + drawn, noise.most(k, terms))))
        means.append(
            Mean(
                value=value,
                error=math.hypot(own[0], bias),
                population_error=math.hypot(population, bias),
                linear=float(linear[k]),
                linear_error=plain[0],
                share=weight,
                doubtful=doubtful,
                from_bright=float(-start[k] * (1 - weight)),
                nulls=nulls,
            )
        )
    spike = np.broadcast_to(np.complex64(1), quiet.modes.shape)
    return means, math.sqrt(noise.covariance(spike, quiet.modes) / noise.quiet_share)


@dataclass(frozen=True, eq=False)
class _Field:
    """A filtered residual, as the errors need it.

    Attributes:
        total: What it adds to each group.
        terms: Its value at each position, less the mean of that position's group.
        nulls: `total` for each shift of the catalogue.
        modes: Of the field in units of the local noise, scaled to give variances.
    """

    total: Floats
    terms: Floats
    nulls: Floats
    modes: Complexes


class _Noise:
    """Variances of sums over the catalogue."""

    def __init__(self, joint: Joint, shifts: Floats) -> None:
        scene, points = joint.scene, joint.points
        self._joint, self._shifts, self.points = joint, shifts, points
        information = scene.information()
        self._information = points.nearest(information).astype(float)
        self.scale = np.divide(scene.known, np.sqrt(information, out=information), out=information)
        self.scale /= math.sqrt(scene.known.sum() * scene.known.size)
        self.quiet_share = max(scene.mask("quiet").sum() / scene.known.sum(), 0.05)
        side = max(scene.spacing, math.sqrt(scene.known.sum() / 256))
        self._blocks = [self._numbered(3 * scene.width), self._numbered(side)]

    def _numbered(self, side: float) -> Integers:
        points = self._joint.points
        places = np.floor(points.y / side) * 2**24 + np.floor(points.x / side)
        return np.unique(places, return_inverse=True)[1]

    def share(self, information: Floats) -> Floats:
        """The part of each group's information that this much at each position is."""
        return self._joint.sums(information) / self._joint.sums(self._information)

    def field(self, modes: Complexes) -> _Field:
        """From the modes of a filtered residual, which are overwritten."""
        joint, shape = self._joint, self._joint.scene.shape
        spline = coefficients(modes, shape)
        terms = joint.points.read(spline)
        nulls = np.array([joint.sums(joint.points.shifted(*s).read(spline)) for s in self._shifts])
        del spline
        total = joint.inverse @ joint.sums(terms)
        terms -= self._information * self.share(terms)[joint.labels]
        plane = inverse(modes, shape)
        plane *= self.scale
        return _Field(total, terms, nulls @ joint.inverse.T, forward(plane))

    def _influence(self, k: int) -> Floats:
        return np.asarray(self._joint.inverse[k, self._joint.labels] * np.sqrt(self._information))

    def comb(self, k: int) -> Complexes:
        """The modes of the weights c with which group k reads a field."""
        return self._joint.points.comb(self._influence(k), self._joint.scene.shape)

    def covariance(
        self, comb: Complexes, first: Complexes, second: Complexes | None = None
    ) -> float:
        """Of the sums over two fields, or the variance of one, over all shifts of the comb."""
        second, total = first if second is None else second, 0.0
        twice = np.where(2 * np.arange(comb.shape[1]) % self._joint.scene.shape[1] == 0, 1.0, 2.0)
        for start in range(0, len(comb), 256):
            rows = slice(start, start + 256)
            cross = first[rows].real * second[rows].real + first[rows].imag * second[rows].imag
            total += float((power(comb[rows]) * cross).sum(axis=0, dtype=float) @ twice)
        return total

    def variance(self, comb: Complexes, shares: Floats, *fields: _Field) -> float:
        """Of the sum over a mix of two fields."""
        first, second = (field.modes for field in fields)
        own, others = (self.covariance(comb, x) for x in (first, second))
        cross = self.covariance(comb, first, second)
        return float(shares @ np.array([[own, cross], [cross, others]]) @ shares)

    def chance_hit(
        self, k: int, comb: Complexes, whole: _Field, quiet: _Field, moved: float, usual: float
    ) -> float:
        """The square of what bright objects `moved` the mean, if that may be chance, and else 0.

        The brightest object is seldom hit, so the `usual` variance from them all is no guide.
        """
        if whole is quiet or moved**2 < 4 * usual:
            return 0.0
        rarity = self._significance(k, comb, quiet.modes - whole.modes, moved)
        return moved**2 if rarity < _RAREST_HIT else 0.0

    def errors(
        self, k: int, terms: Floats, calm: float, anywhere: float, moved: float
    ) -> tuple[float, float]:
        """Group k's errors on the mean of its members, and on that of their population.

        `calm` is the variance over all shifts without bright objects, and `anywhere` is that with
        them. Those objects `moved` the mean. That, or what the blocks show beyond the noise, is an
        error as far as shifted positions would meet the objects too. The rest is put down to the
        scatter of the fluxes, which moves the mean of the members only because they count
        unequally: overlapping ones count twice, and shallow ones less.
        """
        noise = calm / self.quiet_share
        total = self._widened(k, terms, noise)
        variance = max(total, noise + moved**2)
        variance = min(variance, max(noise, anywhere))
        if total > variance:
            joint, scene = self._joint, self._joint.scene
            sources = scene.model(joint.points, joint.inverse[k, joint.labels])
            weights = scene.read(scene.filtered(sources), joint.points)
            own = joint.counted[joint.kept] & (joint.labels == k)
            squares = terms**2
            unequal = (weights - own / own.sum()) ** 2 @ squares / (weights**2 @ squares)
            # Members that overlap by chance are in the noise already.
            crowding = len(joint.points) * scene.beam_area / scene.known.sum()
            variance += (total - variance) * np.clip(unequal * (1 + crowding) - crowding, 0, 1)
        return math.sqrt(variance), math.sqrt(max(total, variance))

    def most(self, k: int, terms: Floats) -> float:
        """Group k's variance as a bootstrap has it, plus half of that estimate's own error.

        A sample of skewed fluxes usually lacks its brightest, and so shows too little scatter. Up
        to this limit, the scatter that is allowed for is believed over the one that is seen.
        """
        joint = self._joint
        squares = np.bincount(self._blocks[0], joint.inverse[k, joint.labels] * terms) ** 2
        count = len(np.unique(self._blocks[0][joint.labels == k]))
        error = math.sqrt(max(squares @ squares - squares.sum() ** 2 / count, 0))
        return float(squares.sum() + error / 2) * count / (count - 1) if count > 1 else math.inf

    def _widened(self, k: int, terms: Floats, variance: float) -> float:
        """Group k's variance, with what its sums over blocks show beyond it and beyond chance.

        Small blocks serve a group that lies in a few clumps, and large ones hold whole objects.
        """
        joint = self._joint
        own = self._information * (joint.labels == k)
        for blocks in self._blocks:
            sizes = np.bincount(blocks, own)
            if (freedom := sizes.sum() ** 2 / (sizes @ sizes) - 1) > 0.8:
                sums = np.bincount(blocks, joint.inverse[k, joint.labels] * terms)
                excess = float(sums @ sums) * (1 + 1 / freedom) - variance
                chance = _CHANCE * variance * math.sqrt(2 / freedom)
                if excess > chance:
                    # The last factor is Student's, for a variance from so few blocks.
                    variance += excess * (1 - (chance / excess) ** 2) * (1 + 0.5 / freedom) ** 2
        return variance

    def blend(
        self,
        k: int,
        comb: Complexes,
        whole: _Field,
        quiet: _Field,
        scored: Complexes,
        change: float,
        moved: float,
        bias: float,
    ) -> tuple[float, float, bool]:
        """The weight w of a step D, the bias that is left, and whether D itself cost weight."""
        step = scored - quiet.modes
        steady = self.covariance(comb, step) / self.quiet_share
        gain = -self.covariance(comb, quiet.modes, step) / self.quiet_share
        # Passing over bright objects is a gain only as far as these positions have met any.
        step = np.subtract(scored, whole.modes, out=step)
        met = min(max(self.covariance(comb, step) - steady, 0), moved**2)
        gain, spread = gain + met, steady + met
        z = abs(change) / math.sqrt(max(steady, 1e-30))
        if z > _DOUBT:
            z = min(z, self._significance(k, comb, step, change))

        def shown(threshold: float) -> float:
            return change**2 * (1 - (threshold / max(z, threshold)) ** 2)

        weight = float(np.clip(gain / (spread + bias**2 + shown(_ALARM) + 1e-30), 0, 1))
        lost = min(gain / (spread + bias**2 + 1e-30), 1) - weight
        return weight, weight * math.sqrt(max(bias**2, shown(_DOUBT))), lost > 0.25

    def _significance(self, k: int, comb: Complexes, step: Complexes, change: float) -> float:
        """How rarely a shifted catalogue takes such a step, in Gaussian σ.

        Chance hits on bright objects give the steps a long tail, which no variance describes.
        """
        scene = self._joint.scene
        squares = self._joint.points.comb(self._influence(k) ** 2, scene.shape).conj()
        squares *= forward(scene.known.astype(np.float32))
        overlap = inverse(squares, scene.shape)
        del squares
        overlap /= overlap[0, 0]
        steps = inverse(comb.conj() * step, scene.shape)
        usable: Booleans = overlap > 0.5
        near = np.arange(-math.ceil(2 * scene.width), math.ceil(2 * scene.width) + 1)
        usable[near[:, None], near] = False
        if not usable.any():
            return math.inf
        limit = abs(change) / math.sqrt(scene.known.sum() * scene.known.size)
        steps *= math.copysign(1 / limit, change)
        np.sqrt(np.maximum(overlap, 0, out=overlap), out=overlap)
        return float(-ndtri(np.count_nonzero((steps > overlap) & usable) / usable.sum()))


class _Response:
    """How the score answers to sources, which is found by injecting them into the residual."""

    def __init__(self, scorer: Scorer | None, scene: Scene, values: Floats, seed: int) -> None:
        self._whole, self._seed = scene, seed
        self._sample = None if scorer is None else scorer.sample(scene, values)[:3]
        self._curves: dict[float, CubicSpline] = {}

    @cached_property
    def _change(self) -> Callable[[Floats], Complexes]:
        assert self._sample is not None
        scorer, scene, values = self._sample
        return scorer.varied(scene, values)[1]

    @cached_property
    def _slopes(self) -> tuple[Floats, Floats]:
        """The edges of rings in |k|, and in each what the score adds to a response of 1."""
        assert self._sample is not None
        scene = self._sample[1]
        probe = forward(stream(self._seed, "response").standard_normal(scene.shape, np.float32))
        probe *= 0.05 / np.maximum(np.abs(probe), 1e-30) * math.sqrt(scene.known.size)
        added = inverse(scene.source * probe, scene.shape)
        k = _frequencies(scene.shape).ravel()
        order = np.argsort(k)
        shares = np.cumsum(np.sqrt(power(scene.source).sum(axis=0)).ravel()[order], dtype=float)
        edges = np.interp((np.arange(1, _RINGS) / _RINGS) ** 2, shares / shares[-1], k[order])
        extra, plain = (
            np.bincount(np.digitize(k, edges), (modes * probe.conj()).real.ravel(), _RINGS)
            for modes in (self._change(added.copy()), scene.correlated(added, "trusted"))
        )
        return edges, extra / np.maximum(plain, 1e-3 * plain.sum())

    def slope(self, comb: Complexes) -> float:
        """What the score adds to the response to faint sources that are laid out like that."""
        if self._sample is None:
            return 0.0
        (edges, slopes), scene = self._slopes, self._whole
        some = tuple(slice(None, None, 1 + n // 1024) for n in scene.shape)
        weights = power(comb[some]) * power(scene.source[:, *some]).sum(axis=0)
        rings = np.digitize(_frequencies(scene.shape, some), edges)
        return max(float(np.average(slopes[rings], weights=weights)), -0.5)

    def _curve(self, sign: float) -> CubicSpline:
        """The mean response R(a) to one source, along amplitudes of that sign."""
        if sign not in self._curves:
            amplitudes = np.sort(np.r_[0, _INJECTED])
            responses = amplitudes.copy()
            if self._sample is not None:
                scene = self._sample[1]
                rng = stream(self._seed, "injections")
                points = lattice(scene.mask("trusted"), 4.5 * scene.width, rng)
                sources = np.float32(sign) * scene.model(points, 1.0)
                unit = scene.read(scene.correlated(sources.copy(), "trusted"), points).sum()
                for i in np.flatnonzero(amplitudes):
                    change = self._change(float(amplitudes[i]) * sources)
                    responses[i] += scene.read(change, points).sum() / unit
            self._curves[sign] = CubicSpline(amplitudes, responses, bc_type="natural")
        return self._curves[sign]

    def bias(self, mean: float, scatter: float) -> float:
        """|E R(a − mean)|/R′(0), for log-normal amplitudes that the score reads as `mean`."""
        curve = self._curve(math.copysign(1, mean))
        z, width = np.linspace(-5, 7, 241), scatter * math.log(10)
        chances = np.exp(-(z**2) / 2)
        ratios = np.exp(width * z)
        ratios /= np.average(ratios, weights=chances)
        bias = 0.0
        for _ in range(3):
            offsets = (abs(mean) + bias) * (ratios - 1)
            responses = curve(np.clip(offsets, _INJECTED[0], _INJECTED[-1])) * (offsets < _MASKED)
            bias = abs(np.average(responses, weights=chances)) / max(float(curve(0, 1)), 0.5)
        return bias


@dataclass(frozen=True, eq=False)
class _Score:
    """The score of the residual. `trusted` is the part of each group on which it is used."""

    field: _Field
    response: _Response
    trusted: Floats

    @classmethod
    def of(cls, noise: _Noise, scene: Scene, residual: Floats, scoring: Scoring) -> Self | None:
        """Even with no score to fit, passing over bright objects is one."""
        scorer = scoring.get(scene, residual)
        if scorer is None and not scene.bright.any():
            return None
        modes = scene.filtered(residual, "quiet")
        if scorer is not None:
            modes += scorer.excess(scene, residual)
        trusted = noise.share(noise.points.nearest(scene.information("trusted")))
        return cls(noise.field(modes), _Response(scorer, scene, residual, scoring.seed), trusted)


def _frequencies(shape: tuple[int, int], some: tuple[slice, ...] = (slice(None),) * 2) -> Floats:
    return np.asarray(
        np.hypot(fft.fftfreq(shape[0])[some[0], None], fft.rfftfreq(shape[1])[some[1]])
    )
