"""Drawing a model's maps. Each map has its own random stream, so any one can be redrawn alone."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pyverify.core.seeds import stream
from pyverify.core.threads import thread_map
from pyverify.core.types import Complexes, Floats

if TYPE_CHECKING:
    from pyverify.noise.model import NoiseModel

_BATCH_PIXELS = 2**17


def draw_latents(model: "NoiseModel", indices: Sequence[int], seed: int) -> Floats:
    """The latent of each of those maps, (maps, entries)."""
    return _latents(model, [stream(seed, "map", index) for index in indices])


def draw_modes(model: "NoiseModel", indices: Sequence[int], seed: int) -> Complexes:
    """The modes of those maps before map processing, with the ensemble's mean removed."""
    from pyverify.noise.kernels import gaussian_modes

    grid = model.grid
    generators = [stream(seed, "map", index) for index in indices]
    spectra = model.gaussian_spectra(_latents(model, generators))
    modes = np.empty((len(indices), *grid.mode_shape), complex)
    for rng, spectrum, out in zip(generators, spectra, modes, strict=True):
        gaussian_modes(rng, spectrum.reshape(out.shape), grid.shape[1], out)
    for part, shape in zip(model.structure, model.event_shapes, strict=False):
        painted = grid.forward(np.array([part.paint(grid, rng) for rng in generators]))
        painted[:, 0, 0] -= part.painted_mean(grid) * np.sqrt(grid.size)
        painted *= shape
        modes += painted
    return modes


def batch_size(model: "NoiseModel") -> int:
    """How many maps `draw_batches` gives at a time."""
    return max(1, _BATCH_PIXELS // model.grid.size)


def draw_batches(model: "NoiseModel", indices: Sequence[int], seed: int) -> Iterator[Floats]:
    """Those maps in order, a few at a time."""
    size = batch_size(model)
    pieces = (indices[start : start + size] for start in range(0, len(indices), size))
    return thread_map(partial(_draw_maps, model, seed), pieces)


def _draw_maps(model: "NoiseModel", seed: int, indices: Sequence[int]) -> Floats:
    return model.grid.inverse(draw_modes(model, indices, seed))


def _latents(model: "NoiseModel", generators: list[np.random.Generator]) -> Floats:
    laws = model.laws.values()
    values = [[law.draw(rng, 1)[0] for law in laws] for rng in generators]
    return np.array(values).reshape(len(generators), len(laws))
