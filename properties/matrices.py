"""Stationary noise written out as matrices over pixels, with no sum over modes to get wrong."""

import numpy as np

from pyverify.noise.dense import DenseMixture
from pyverify.noise.model import latent_quadrature


def circulant(transfer, shape):
    """The matrix of the filter with that transfer function: column p is its response to pixel p."""
    kernel = np.fft.irfft2(transfer, shape)
    y, x = np.indices(shape).reshape(2, -1)
    return kernel[(y[:, None] - y) % shape[0], (x[:, None] - x) % shape[1]]


def kept_basis(model):
    """Orthonormal columns that span the maps which an estimator sees."""
    values, vectors = np.linalg.eigh(circulant(model.kept.astype(float), model.shape))
    return vectors[:, values > 0.5]


def written_out(model):
    """The model as a dense mixture in its `kept_basis`, and that basis."""
    basis = kept_basis(model)
    latents, weights = latent_quadrature(list(model.laws.values()))
    spectra = model.gaussian_spectra(latents).reshape(-1, *model.grid.mode_shape) * model.kept
    covariances = [basis.T @ circulant(spectrum, model.shape) @ basis for spectrum in spectra]
    return DenseMixture(covariances, weights), basis


def rounding(noise):
    """The relative error that inverting the mixture's covariances can leave."""
    return 1e-9 + 1e-14 * np.linalg.cond(noise.whiteners).max() ** 2
