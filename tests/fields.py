"""Gaussian fields made without the package, as a user's maps would be."""

import numpy as np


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
