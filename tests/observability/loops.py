"""Closed adaptive-optics loops with known faults, in actuator pitches and radians."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from tests.observability.instruments import pokes


def regularised(operator, ridge=0.01):
    gram = operator.T @ operator
    return np.linalg.solve(gram + ridge * np.median(np.diag(gram)) * np.eye(len(gram)), operator.T)


def feed(watcher, telemetry):
    frames = telemetry.slopes, telemetry.commands, telemetry.dither, telemetry.flux
    for slopes, commands, dither, flux in zip(*frames, strict=True):
        watcher.update(slopes, commands, dither=dither, flux=flux)
    return watcher


def named(result, actuator, state=None):
    """The frame at which an actuator was first given this state, or any."""
    alarms = (a for a in result.alarms if a.part == "actuator" and actuator in a.indices)
    return next((a.frame for a in alarms if state in (None, a.state)), np.inf)


@dataclass
class Telemetry:
    slopes: np.ndarray
    commands: np.ndarray
    dither: np.ndarray
    flux: np.ndarray
    residual: np.ndarray

    def __add__(self, later):
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return Telemetry(*map(np.concatenate, pairs))


class Loop:
    """A leaky integrator. Change any attribute between two runs.

    A subclass gives `operator`, and `sense(mirror)`: the slopes, flux and residual variance.
    """

    dither, gain, leak, delay = 0.05, 0.4, 0.99, 2

    def close(self, seed, **settings):
        vars(self).update(settings)
        sensors, count = self.operator.shape
        self.rng = np.random.default_rng(seed)
        self.reconstructor = regularised(self.operator)
        self.gains, self.light = np.ones(count), np.ones(sensors // 2)
        self.integral, self.sent = np.zeros(count), deque([np.zeros(count)] * 12, 12)
        self.run(100)

    def run(self, frames):
        rows, whole, part = [], int(self.delay), self.delay % 1
        for dither in self.dither * self.rng.choice([-1.0, 1.0], (frames, self.gains.size)):
            mirror = (1 - part) * self.sent[-whole] + part * self.sent[-whole - 1]
            slopes, flux, residual = self.sense(self.gains * mirror)
            self.integral = self.leak * self.integral + self.gain * self.reconstructor @ slopes
            self.sent.append(self.integral + dither)
            rows.append((slopes, self.sent[-1], dither, flux, residual))
        return Telemetry(*map(np.array, zip(*rows, strict=True)))


class LinearLoop(Loop):
    """Frozen von Kármán waves in two layers, which alias, on a square Shack–Hartmann sensor."""

    noise, seeing, wind, photons = 0.1, 1.0, (0.05, 0.02), 200
    vibration, noise_in_the_dark, time = 0.0, 1.0, 0

    def __init__(self, seed=0, side=10, **settings):
        rng = np.random.default_rng([seed, 1])
        self.operator = pokes(side)
        size = np.exp(rng.uniform(np.log(0.05), np.log(8), 400))
        self.waves = size * np.exp(2j * np.pi * rng.random(size.size))
        height = size * (size**2 + 0.15**2) ** (-11 / 12)
        height *= 3 / np.sqrt(height @ height / 2)
        y, x = np.mgrid[: side - 1, : side - 1].reshape(2, -1, 1) + 0.5
        cells = np.sinc(self.waves.real / 2 / np.pi) * np.sinc(self.waves.imag / 2 / np.pi)
        phase = np.exp(1j * (x * self.waves.real + y * self.waves.imag)) * height * cells
        self.tilts = 1j * np.vstack([phase * self.waves.real, phase * self.waves.imag])
        self.angles = rng.uniform(0, 2 * np.pi, size.size)
        self.close(seed, **settings)

    def run(self, frames):
        wind = complex(*self.wind) * np.resize([1, 0.6j], self.waves.size)
        angles = self.angles + np.outer(np.arange(1, frames + 1), (self.waves * wind.conj()).real)
        self.angles = angles[-1] % (2 * np.pi)
        open_loop = self.seeing * (np.exp(1j * angles) @ self.tilts.T).real
        times = self.time + np.arange(frames)
        open_loop[:, : self.light.size] += self.vibration * np.sin(0.25 * times)[:, None]
        self.time, light = self.time + frames, np.tile(self.light, 2)
        spread = np.where(
            light > 0, self.noise / np.maximum(light, 1e-9) ** 0.5, self.noise_in_the_dark
        )
        noise = self.rng.normal(0, spread, open_loop.shape)
        flux = self.rng.poisson(self.photons * self.light, (frames, self.light.size))
        self.coming, self.lit = zip(open_loop, noise, flux, strict=True), light > 0
        return super().run(frames)

    def sense(self, mirror):
        open_loop, noise, flux = next(self.coming)
        left = open_loop - self.operator @ mirror
        return left * self.lit + noise, flux, left @ left / left.size


class DiffractiveLoop(Loop):
    """hcipy's turbulence and mirror, behind 11 × 11 diffracting lenslets with photon noise."""

    photons, r0, wind = 200, 1.5, (0.04, 0.02)

    def __init__(self, seed=0, **settings):
        import hcipy

        vars(self).update(settings)
        grid = hcipy.make_pupil_grid(88, 11)
        self.pupil = hcipy.make_circular_aperture(11)(grid)
        self.valid = self._cells(self.pupil).mean(axis=(1, 2)) > 0.5
        centres = hcipy.make_pupil_grid(12, 12)
        self.places = centres.subset(np.hypot(centres.x, centres.y) < 6.1)
        bumps = hcipy.make_gaussian_pokes(grid, self.places, 0.62, cutoff=None)
        self.influence = np.array([np.asarray(bump) for bump in bumps]).T
        strength = hcipy.Cn_squared_from_fried_parameter(self.r0, 1e-6)
        self.layer = hcipy.InfiniteAtmosphericLayer(grid, strength, 40, self.wind, seed=seed)
        self.light = np.ones(self.valid.sum())
        pushes = [
            self.slopes_of(0.1 * b)[0] - self.slopes_of(-0.1 * b)[0] for b in self.influence.T
        ]
        self.operator = np.transpose(pushes) / 0.2
        self.close(seed)

    @staticmethod
    def _cells(image):
        return np.reshape(image, (11, 8, 11, 8)).swapaxes(1, 2).reshape(121, 8, 8)

    def slopes_of(self, phase, rng=None):
        """The centroids, in λ/d, of each lenslet's diffraction pattern, and its photons."""
        field = self._cells(self.pupil * np.exp(1j * phase))[self.valid]
        pixels = np.arange(8) - 3.5
        lens = np.exp(-2j * np.pi * np.outer(pixels, pixels) / 16 * 1.5) * 1.5 / 16
        spots = abs(lens @ field @ lens * 16 / 1.5 / 8) ** 2 * self.light[:, None, None]
        if rng is not None:
            spots = rng.poisson(self.photons * spots)
        flux = spots.sum(axis=(1, 2))
        moments = np.concatenate([spots.sum(axis=1) @ pixels, spots.sum(axis=2) @ pixels])
        return 0.75 * moments / np.tile(np.where(flux > 0, flux, 1), 2), flux

    def phase(self, mirror):
        return np.asarray(self.layer.phase_for(1e-6)) - self.influence @ mirror

    def sense(self, mirror):
        self.layer.t += 1
        phase = self.phase(mirror)
        return *self.slopes_of(phase, self.rng), phase[self.pupil > 0].var()
