"""The baselines: each job as a scientist would write it in NumPy, without pyverify."""

import time
from functools import cache

import numpy as np

from benchmarks.timing import median_seconds

SHAPE = (128, 128)
_MOST_ENTRIES = 2**28


@cache
def modes(shape):
    """|k|, held at the knee, and the beam."""
    k = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.fftfreq(shape[1]))
    return np.maximum(k, 1 / 128), np.exp(-2 * (np.pi * 5 / 2.355 * k) ** 2)


def tilt_map(rng, shape=SHAPE):
    k, beam = modes(shape)
    slope, amplitude = max(1, rng.normal(3, 0.5)), rng.normal(5, 0.8)
    rms = amplitude / k ** (slope / 2) / 128
    sky = np.fft.ifft2(np.fft.fft2(rng.standard_normal(shape)) * rms * beam).real
    return sky + rng.normal(0, 0.27, shape)


def confusion_map(rng, flux, cumulative):
    beam = modes(SHAPE)[1]
    count = rng.poisson(0.9976 * beam.size)
    sources = np.interp(rng.random(count), cumulative, flux)
    sky = np.bincount(rng.integers(beam.size, size=count), sources, beam.size).reshape(SHAPE)
    return np.fft.ifft2(np.fft.fft2(sky) * beam / beam.mean()).real + rng.normal(0, 3.2244, SHAPE)


def paper_seconds(shape=SHAPE, maps=6000, timed=40):
    """The paper's method: each map's posterior on a 61 × 201 grid, at one template position.

    Some of the maps are timed and, where the table would not fit in memory, some of the slopes.
    """
    start, rng = time.perf_counter(), np.random.default_rng(0)
    k, beam = (x.ravel() for x in modes(shape))
    slopes = np.linspace(1, 5.5, min(61, _MOST_ENTRIES // (201 * k.size)))
    amplitudes = np.linspace(1, 9, 201)
    shapes = beam**2 / k ** slopes[:, None] * k.size / 128**2
    inverse = (amplitudes[:, None] ** 2 * shapes[:, None]).reshape(-1, k.size)
    inverse += k.size * 0.27**2
    np.reciprocal(inverse, out=inverse)
    prior = -0.5 * np.add.outer(((slopes - 3) / 0.5) ** 2, ((amplitudes - 5) / 0.8) ** 2).ravel()
    log_weights = prior + 0.5 * np.array([np.log(row).sum() for row in inverse])
    set_up = time.perf_counter() - start

    def squared_score():
        drawn = np.fft.fft2(tilt_map(rng, shape)).ravel()
        fit = log_weights - 0.5 * (inverse @ np.abs(drawn) ** 2)
        weights = np.exp(fit - fit.max())
        return ((weights / weights.sum()) @ inverse @ (beam * drawn.real)) ** 2

    return (set_up + maps * median_seconds(squared_score, timed)) * 61 / len(slopes)


def simulate(shape, count):
    rng = np.random.default_rng(0)
    np.save("plain.npy", [tilt_map(rng, shape) for _ in range(count)])


def fourier_filter(file):
    """The source, and the matched filter's modes from the stack's mean periodogram."""
    maps = np.load(file)
    source = np.fft.fftshift(np.fft.ifft2(modes(maps.shape[1:])[1]).real)
    template = np.fft.fft2(source)
    weights = template.conj() / np.mean(np.abs(np.fft.fft2(maps)) ** 2, axis=0)
    return source, weights / np.sum(weights * template).real


def aperture(maps):
    """A cheap estimator, so that the time is that of the certification."""
    y, x = (n // 2 for n in maps.shape[1:])
    return np.tanh(maps[:, y - 2 : y + 3, x - 2 : x + 3].mean(axis=(1, 2)) / 50) * 2000


def certify(file):
    """Bias and variance at 41 amplitudes beside the filter's, with no errors and no verdict."""
    maps, (source, weights) = np.load(file), fourier_filter(file)
    filtered = np.sum(np.fft.fft2(maps) * weights, axis=(1, 2)).real
    amplitudes = np.linspace(0, 6 * filtered.std(), 41)
    estimates = np.array([aperture(maps + amplitude * source) for amplitude in amplitudes])
    return np.gradient(estimates.mean(axis=1), amplitudes) ** 2 * filtered.var() / estimates.var(1)


def observe(file):
    """Responses, resolutions and unseen combinations from the eigenvectors of F."""
    operator = np.load(file) / 0.01
    values, vectors = np.linalg.eigh(operator.T @ operator)
    return np.linalg.norm(operator, axis=0), vectors**2 @ (values / (1 + values)), values < 1


def photutils_peaks(image, x, y, fwhm=3.0):
    """photutils' forced fit of a Gaussian at each position, with neighbours fitted together."""
    from astropy.table import Table
    from photutils.psf import CircularGaussianPSF, PSFPhotometry, SourceGrouper

    model = CircularGaussianPSF(fwhm=fwhm)
    model.x_0.fixed = model.y_0.fixed = True
    fit = PSFPhotometry(model, 11, grouper=SourceGrouper(6))
    found = fit(image, init_params=Table({"x": x, "y": y, "flux": np.full(len(x), 37.1)}))
    return np.asarray(found["flux_fit"]) / (2 * np.pi * (fwhm / 2.355) ** 2)
