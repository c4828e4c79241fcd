"""A cell while the methods add to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyverify.core.effort import Effort
from pyverify.core.estimate import Bound, Estimate
from pyverify.core.types import Floats
from pyverify.information.matched_filter import MatchedFilter
from pyverify.information.result import Cell, Profile
from pyverify.information.verdict import judge

_STAM = Bound(value=1, method="Stam's inequality")


@dataclass(frozen=True)
class Options:
    """How hard to work, and on what. `rungs` is None for all of them."""

    effort: Effort = Effort.STANDARD
    seed: int = 0
    device: str | None = None
    rungs: Sequence[str] | None = None


@dataclass
class Draft:
    """The bracket so far.

    Attributes:
        spectrum: The information spectrum J(k), once it is known exactly.
        fields: Further fields of the `Cell`.
    """

    matched: MatchedFilter
    notes: list[str]
    lower: Bound = _STAM
    upper: Bound | None = None
    spectrum: Floats | None = None
    fields: dict[str, Any] = field(default_factory=dict)

    def cap(self, bound: Bound) -> None:
        """Take an upper bound if it is the tightest yet."""
        if self.upper is None or bound.value < self.upper.value:
            self.upper = bound

    def settle(self, eta: Estimate, method: str, spectrum: Floats) -> None:
        """Close the bracket on an exact value."""
        self.lower = self.upper = eta.by(method)
        self.spectrum = spectrum

    def cell(self) -> Cell:
        """The finished cell."""
        fields = {"sigma_mf": self.matched.sigma, "rungs": {}, "one_source": None, **self.fields}
        verdict, advice = judge(self.lower, self.upper, fields["rungs"], fields["one_source"])
        return Cell(
            template=self.matched.source.name,
            sigma_peak=fields["sigma_mf"] * self.matched.source.peak,
            lower=self.lower,
            upper=self.upper,
            profile=self._profile(),
            verdict=verdict,
            advice=advice,
            notes=self.notes,
            **fields,
        )

    def _profile(self) -> Profile:
        grid, kept = self.matched.source.grid, self.matched.kept
        resolution = min(128, *grid.shape)
        rings, ring = np.unique(np.rint(grid.k[kept] * resolution), return_inverse=True)
        gain = None
        if self.spectrum is not None:
            ratio = (self.spectrum * self.matched.spectrum)[kept]
            gain = (np.bincount(ring, ratio) / np.bincount(ring)).round(4).tolist()
        band = np.bincount(ring, self.matched.band[kept]).round(6)
        return Profile(k=(rings / resolution).round(5).tolist(), band=band.tolist(), gain=gain)
