"""The two sums behind every rung's value: E[f_i f_j] and E[t̂·∇f_i], by band of |k|.

For stationary noise both are sums over modes, with the source entering only as a weight. So one
pass of the fields serves every template.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyverify.core.grid import Grid
from pyverify.core.tensors import as_tensor, to_maps, to_modes
from pyverify.core.types import Floats, Integers
from pyverify.noise.samples import Batch

_BAND_EDGES = (0.02, 0.035, 0.055, 0.08, 0.11, 0.15, 0.2, 0.27, 0.38)
BANDS = len(_BAND_EDGES) + 1


def band_index(grid: Grid) -> Integers:
    """The band of each mode."""
    return np.searchsorted(_BAND_EDGES, grid.k)


@dataclass(frozen=True, eq=False)
class Moments:
    """Arrays that start with the axes (map, source, band).

    Attributes:
        gram: E[f_i f_j], with two more axes over the fields.
        response: E[t̂·∇f_i], with one more.
    """

    gram: Floats
    response: Floats

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """All the parts' maps."""
        return cls(
            *(np.concatenate(x) for x in zip(*((p.gram, p.response) for p in parts), strict=True))
        )

    def grouped(self, labels: Integers) -> Self:
        """The sum over the maps with each label."""
        order = np.argsort(labels, kind="stable")
        starts = np.unique(labels[order], return_index=True)[1]
        return type(self)(*(np.add.reduceat(x[order], starts) for x in (self.gram, self.response)))

    def source(self, index: int) -> Self:
        """One source's arrays, without the source axis."""
        return type(self)(self.gram[:, index], self.response[:, index])

    def values(self, coefficients: Floats) -> Floats:
        """Each map's 2 t̂·∇f − f² for one source, where f has these coefficients (band, field)."""
        linear = np.einsum("nbi,bi->n", self.response, coefficients)
        square = np.einsum("nbij,bi,bj->n", self.gram, coefficients, coefficients)
        return np.asarray(2 * linear - square)


class MomentMeter:
    """Measures `Moments` for sources with these Fisher bands, (sources, ny, nx//2 + 1)."""

    def __init__(self, grid: Grid, fisher_bands: Floats, device: torch.device) -> None:
        self._grid, self._device = grid, device
        bands = band_index(grid).ravel()
        self._order = torch.as_tensor(np.argsort(bands, kind="stable"), device=device)
        self._sizes = (2 * np.bincount(bands, minlength=BANDS)).tolist()
        self._templates = as_tensor(np.sqrt(fisher_bands / grid.multiplicity), device)
        self._multiplicity = as_tensor(np.sqrt(grid.multiplicity), device)

    def __call__(self, batch: Batch, values: Tensor, tangents: Tensor, probes: Tensor) -> Moments:
        """From fields (n, fields, modes), their derivatives along the probes, and the probes."""
        count = values.shape[1]
        fields = torch.cat([values, tangents, probes[:, None]], dim=1)
        if batch.fade is not None:
            fields = self._windowed(fields, batch.fade)
        grams, responses = [], []
        for template in self._templates:
            filtered = fields * template
            if batch.scored is not None:
                filtered = self._windowed(filtered, batch.scored)
            flat = (filtered * self._multiplicity).flatten(2).index_select(2, self._order)
            bands = torch.view_as_real(flat).flatten(2).split(self._sizes, dim=2)
            grams.append(torch.stack([z[:, :count] @ z[:, :count].mT for z in bands], 1))
            responses.append(
                torch.stack([(z[:, count:-1] @ z[:, -1:].mT)[..., 0] for z in bands], 1)
            )
        return Moments(*(torch.stack(x, 1).cpu().numpy().astype(float) for x in (grams, responses)))

    def _windowed(self, modes: Tensor, window: np.ndarray) -> Tensor:
        return to_modes(to_maps(modes, self._grid) * as_tensor(window, self._device)[:, None])


def solve(gram: Floats, response: Floats, ridge: float = 1e-6) -> Floats:
    """The coefficients that maximise 2c·r − cᵀGc, for each matrix in a stack."""
    diagonal = np.diagonal(gram, axis1=-2, axis2=-1)
    scale = np.divide(1, np.sqrt(diagonal), out=np.zeros(diagonal.shape), where=diagonal > 0)
    scaled = gram * scale[..., None] * scale[..., None, :] + ridge * np.eye(gram.shape[-1])
    return np.asarray(scale * np.linalg.solve(scaled, (scale * response)[..., None])[..., 0])
