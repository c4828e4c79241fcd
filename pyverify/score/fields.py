"""The rungs side by side, and the score g(x) that a mix of their fields makes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pyverify.core.errors import unknown_name
from pyverify.core.grid import Grid
from pyverify.core.types import Complexes, Floats
from pyverify.score.algebraic import Cubic, Pointwise, Quadratic
from pyverify.score.cascade import Cascade
from pyverify.score.moments import ring_index
from pyverify.score.rung import Arrays, Rung, weighted

LINEAR, REWEIGHT, CONV = "linear", "reweight", "conv"
PAPER_RUNGS = (REWEIGHT, Pointwise.name, Quadratic.name, Cubic.name, CONV)
"""The paper's nonlinear rungs, from the simplest class of estimator to the richest."""

RUNGS = (*PAPER_RUNGS, Cascade.name)
NETWORKS = (REWEIGHT, CONV)


def make_rung(name: str, grid: Grid, resolution: float, device: str | None) -> Rung:
    """An unfitted rung. Only the networks load torch, and only reweight has a resolution."""
    if name not in RUNGS:
        raise unknown_name("rung", name, (LINEAR, *RUNGS))
    if name not in NETWORKS:
        kinds: tuple[type[Rung], ...] = (Pointwise, Quadratic, Cubic, Cascade)
        return next(kind for kind in kinds if kind.name == name)(grid)
    import torch

    from pyverify.score.networks import Conv, Reweight

    with torch.random.fork_rng(devices=[]):
        network = Reweight(grid, resolution) if name == REWEIGHT else Conv(grid)
    network.place(device)
    return network


@dataclass(frozen=True, eq=False)
class Fields:
    """The linear fields, and then those of each rung.

    Where the depth is uneven, with weights w, the linear fields are x and w·x, and a rung g gives
    √w·g(√w·x). That is exact for noise whose level alone changes from place to place.

    Attributes:
        linear: How many linear fields there are: 2 with weights, and else 1.
        resolution: That of the reweight rung.
    """

    grid: Grid
    rungs: Sequence[Rung]
    linear: int = 1
    resolution: float = 1.0

    def __call__(self, jet: Complexes, weights: Floats | None) -> Complexes:
        """The jet of all fields, (1 + probes, map, field, band, ky, kx)."""
        roots = None if weights is None or self.linear == 1 else np.sqrt(weights)
        levelled = jet if roots is None else weighted(self.grid, jet, roots)
        parts = [levelled[:, :, None]] * (self.linear - 1) + [x(levelled) for x in self.rungs]
        if roots is not None:
            parts = [weighted(self.grid, part, roots[:, None]) for part in parts]
        return np.concatenate([jet[:, :, None], *parts], axis=2)

    @property
    def columns(self) -> dict[str, list[int]]:
        """The positions of each rung's fields."""
        ends = self.linear + np.cumsum([rung.width for rung in self.rungs], dtype=int)
        pairs = zip(self.rungs, ends, strict=True)
        return {rung.name: list(range(end - rung.width, end)) for rung, end in pairs}

    def only(self, names: Sequence[str]) -> tuple[Fields, list[int]]:
        """Just those rungs, and the positions that all their fields have here."""
        rungs = [rung for rung in self.rungs if rung.name in names]
        columns = [*range(self.linear), *(i for rung in rungs for i in self.columns[rung.name])]
        return Fields(self.grid, rungs, self.linear, self.resolution), columns


@dataclass(frozen=True, eq=False)
class Score:
    """A fitted field g(x) of whitened maps, which is x itself in Gaussian noise.

    For a whitened source t, (t ⋆ g)(p) is the slope of the log likelihood of a source at p.

    Attributes:
        coefficients: The weight (ring, field) of each field.
    """

    fields: Fields
    coefficients: Floats

    @classmethod
    def of(cls, fields: Fields, coefficients: Floats) -> Self:
        """The mix, without the rungs that it makes no use of."""
        used = [name for name, own in fields.columns.items() if coefficients[:, own].any()]
        fewer, columns = fields.only(used)
        return cls(fewer, coefficients[:, columns])

    @property
    def is_linear(self) -> bool:
        """Whether nothing beyond a linear filter was found."""
        return not self.fields.rungs

    def __call__(self, modes: Complexes, weights: Floats | None = None) -> Complexes:
        """The modes of g, for whitened modes (map, band, ky, kx) and their `Batch.weights`."""
        return np.asarray(self.jet(modes[None], weights)[0])

    def with_tangent(
        self, modes: Complexes, direction: Complexes, weights: Floats | None = None
    ) -> tuple[Complexes, Complexes]:
        """g, and its derivative as the modes move in that direction."""
        value, tangent = self.jet(np.stack(np.broadcast_arrays(modes, direction)), weights)
        return value, tangent

    def jet(self, jet: Complexes, weights: Floats | None = None) -> Complexes:
        """g and its derivatives, for the modes and then any number of directions."""
        mix = self.coefficients.T.astype(np.float32)[:, None, ring_index(self.fields.grid)]
        fields = self.fields(jet.astype(np.complex64, copy=False), weights)
        fields *= mix
        return np.asarray(fields.sum(axis=2))

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The settings and the arrays from which `restore` rebuilds the score."""
        fields, arrays = self.fields, {"coefficients": self.coefficients}
        for rung in fields.rungs:
            arrays |= {f"fields/{rung.name}.{key}": value for key, value in rung.state().items()}
        settings = {"rungs": list(fields.columns), "resolution": fields.resolution}
        return settings, {name: np.ascontiguousarray(value) for name, value in arrays.items()}

    @classmethod
    def restore(
        cls,
        grid: Grid,
        settings: Mapping[str, Any],
        arrays: Mapping[str, Any],
        device: str | None = None,
    ) -> Self:
        """Rebuild a score for maps on that grid. Other settings and arrays are ignored."""
        rungs = [make_rung(x, grid, settings["resolution"], device) for x in settings["rungs"]]
        for rung in rungs:
            prefix = f"fields/{rung.name}."
            rung.load(
                {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            )
        coefficients = arrays["coefficients"]
        linear = coefficients.shape[1] - sum(rung.width for rung in rungs)
        return cls.of(Fields(grid, rungs, linear, settings["resolution"]), coefficients)
