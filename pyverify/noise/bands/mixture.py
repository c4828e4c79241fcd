"""The exact ceiling of bands in which one Gaussian component changes from map to map.

The covariance is C_z = C₀ + S_z R Rᴴ. At each mode one change of basis turns C₀ into 1 and R Rᴴ
into a diagonal λ, whatever z is. The bands are then independent modes of variance 1 + λS_z. Laid
one under another they are a single-band mixture, whose exact method applies as it stands.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict

from pyverify.core.beams import NO_BEAM
from pyverify.core.covariance import MatchedFilter
from pyverify.core.effort import Effort
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.grid import Grid
from pyverify.core.multifilter import Matrices, MultiFilter, mix, whitener
from pyverify.core.templates import Source
from pyverify.core.types import Complexes, Floats
from pyverify.noise.bands.model import BandModel, gram, invertible
from pyverify.noise.bounds.channels import channels
from pyverify.noise.bounds.latents import LatentTable
from pyverify.noise.bounds.mixture import exact_mixture
from pyverify.noise.evidence import Details, Evidence, LatentInference
from pyverify.noise.laws import LatentLaw
from pyverify.noise.model import NoiseModel
from pyverify.noise.spectra import Component, Modes


class _Stacked(Component):
    """λS_z on the tall grid. `strengths` is λ at each of its flattened modes."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    part: Component
    plane: Grid
    strengths: Any

    @property
    def laws(self) -> dict[str, LatentLaw]:
        """Those of the part."""
        return self.part.laws

    def density(self, grid: Grid, modes: Modes, values: dict[str, Any]) -> Floats:
        """S at those modes of the tall grid."""
        own = dict(self.part) | {name: values[name] for name in self.laws}
        if isinstance(modes, slice):
            plane = self.part.density(self.plane, modes, own)
            copies = len(self.strengths) // self.plane.k.size
            return np.asarray(np.tile(plane, copies) * self.strengths)
        return np.asarray(
            self.part.density(self.plane, modes % self.plane.k.size, own) * self.strengths[modes]
        )


@dataclass(frozen=True, eq=False)
class StackedMixture:
    """A model's Gaussian noise as a single-band mixture, and the change of `basis` to that."""

    table: LatentTable
    basis: Matrices

    @classmethod
    def of(cls, model: BandModel) -> Self | None:
        """None unless exactly one component varies, on a background that has noise everywhere."""
        varying = [name for name, component in model.spectrum.items() if component.part.laws]
        if len(varying) != 1 or not invertible(model.background):
            return None
        (name,), white = varying, whitener(model.background)
        seen = np.einsum("abyx,bfyx->afyx", white, model.components[name][1])
        strengths, vectors = np.linalg.eigh(np.moveaxis(gram(seen), (0, 1), (-2, -1)))
        strengths[strengths < 1e-12 * strengths[..., -1:]] = 0
        part = _Stacked(
            part=model.spectrum[name].part,
            plane=model.grid,
            strengths=np.moveaxis(strengths, -1, 0).ravel(),
        )
        tall = NoiseModel.model_construct(
            shape=(len(model.bands) * model.shape[0], model.shape[1]),
            beam=NO_BEAM,
            spectrum={name: part},
            floor=1.0,
        )
        return cls(LatentTable(tall), np.einsum("yxaj,abyx->jbyx", vectors.conj(), white))

    def well_inferable(self, matched: MultiFilter) -> Evidence:
        """The ceiling if each map's latent, and its events, were known."""
        spectrum = self.table.mean_precision
        value = (
            float(_information(self._products(matched) @ spectrum.ravel())) / matched.information
        )
        upper = Bound(value=value, method="well-inferable bound")
        return Evidence(None, upper, ("well_inferable_bound",), Details(well_inferable=value))

    def exact(self, matched: MultiFilter, effort: Effort, seed: int) -> Evidence:
        """η of a model that has no events.

        Under a null the information is the least that a source a − βb has, over β. A first pass
        finds that β. An error in it changes the information only in second order.
        """
        source = self._stacked(matched.source)
        if matched.nulled is not None:
            first = exact_mixture(self.table, [self._filter(source)], seed=seed)
            _, overlap, own = self._products(matched) @ first.information_spectrum.ravel()
            source = source - self._stacked(matched.nulled) * overlap / own
        plain = self._filter(source)
        result = exact_mixture(self.table, [plain], effort=effort, seed=seed)
        scale = plain.information / matched.information
        eta = Estimate(value=result.eta[0].value * scale, error=result.eta[0].error * scale)
        details = Details(
            one_source=self._one_source(matched),
            channels=channels(self.table, [plain])[0] if matched.nulled is None else None,
        )
        theorems = ("envelope_le_variance",)
        if not result.converged:
            note = "The latent grid reached its size limit before it converged."
            lower = eta.by("mixture on a coarse latent grid")
            return Evidence(lower, None, theorems, details, (note,), eta)
        known = self.well_inferable(matched).details.well_inferable or 1.0
        latent = LatentInference(
            errors=result.latent_errors,
            nodes=result.nodes,
            lost_share=(known - eta.value) / max(known - 1, 1e-12),
        )
        exact = eta.by("exact mixture")
        return Evidence(
            exact, exact, theorems, details.model_copy(update={"latent": latent}), (), eta
        )

    def _stacked(self, modes: Complexes) -> Complexes:
        return mix(self.basis, modes).reshape(self.table.model.grid.mode_shape)

    def _filter(self, modes: Complexes) -> MatchedFilter:
        tall = self.table.model
        return MatchedFilter(Source("source", tall.grid, modes), tall.mean_spectrum, tall.kept)

    def _products(self, matched: MultiFilter) -> Floats:
        """|a|², and with a null Re(a b*) and |b|², at each flattened mode of the tall grid."""
        source = self._stacked(matched.source)
        pairs = [(source, source)]
        if matched.nulled is not None:
            nulled = self._stacked(matched.nulled)
            pairs += [(source, nulled), (nulled, nulled)]
        count = self.table.model.grid.multiplicity
        return np.array([((a * b.conj()).real * count).ravel() for a, b in pairs])

    def _one_source(self, matched: MultiFilter) -> float:
        """σ²_MF/E_z[1/I_z], the gain of a filter that knows each map's covariance."""
        table, (nodes, weights) = self.table, self.table.prior
        products = self._products(matched) / table.model.mean_spectrum.ravel()
        inside = np.column_stack([table.gather(row) for row in products])
        outside = products.sum(axis=1) - inside.sum(axis=0)
        sums = np.vstack([block @ inside + outside for block in table.blocks(nodes)])
        return float(1 / np.sum(weights / _information(sums.T)) / matched.information)


def _information(sums: Floats) -> Floats:
    """I_aa, or I_aa − I_ab²/I_bb where all three are given along the first axis."""
    return np.asarray(sums[0] if len(sums) == 1 else sums[0] - sums[1] ** 2 / sums[2])
