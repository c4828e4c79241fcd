"""Gaussian fields made without the package, as a user's maps would be."""

import numpy as np

from pyverify.core.beams import GaussianBeam
from pyverify.data.dataset import ArrayPlanes, Band, Dataset


def frequencies(shape):
    return np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.fftfreq(shape[1]))


def red_spectrum(shape, *, fwhm=3, floor=0.05):
    """The variance of each mode: 1/k³ through a beam, on a white floor."""
    k = np.maximum(frequencies(shape), 1 / max(shape))
    return np.exp(-4 * (np.pi * fwhm / 2.355 * k) ** 2) * (k / 0.15) ** -3 + floor


def gaussian_maps(spectrum, count=None, seed=0):
    shape = spectrum.shape if count is None else (count, *spectrum.shape)
    white = np.random.default_rng(seed).standard_normal(shape)
    return np.fft.ifft2(np.fft.fft2(white) * np.sqrt(spectrum)).real


def survey_map(side=400, *, hole=30, seed=0, **spectrum):
    """Red noise cut from a field twice as wide, with a round hole."""
    field = gaussian_maps(red_spectrum((2 * side, 2 * side), **spectrum), seed=seed)[:side, :side]
    field[np.hypot(*(np.indices(field.shape) - side // 2)) < hole] = np.nan
    return field


def correlated_bands(count, side):
    """One field of a red sky that each band sees through its own beam, and a point's σ_MF in it."""
    widths, rng = np.linspace(3, 5, count), np.random.default_rng(0)
    k = np.maximum(frequencies((2 * side, 2 * side)), 1 / side)
    beams = np.exp(-2 * (np.pi * widths[:, None, None] / 2.355 * k) ** 2)
    sky = beams * np.linspace(1, 3, count)[:, None, None] / k
    maps = np.fft.ifft2(sky * np.fft.fft2(rng.normal(size=k.shape))).real[:, :side, :side]
    maps = maps + rng.normal(size=maps.shape)
    # The inverse of 1 + ssᵀ, by Sherman and Morrison.
    information = (beams**2).sum(0) - (beams * sky).sum(0) ** 2 / (1 + (sky**2).sum(0))
    bands = tuple(Band(GaussianBeam(fwhm=width)) for width in widths)
    return Dataset("bands", ArrayPlanes(maps[None], banded=True), bands), information.mean() ** -0.5
