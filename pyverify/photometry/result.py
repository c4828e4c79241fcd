"""What `pyverify.stack`, `pyverify.measure` and `pyverify.filter` return."""

from typing import Any, Literal

from pydantic import Field

from pyverify.core.errors import unknown_name
from pyverify.core.estimate import Estimate
from pyverify.core.record import Record, Value
from pyverify.data.dataset import Reading


class Photometry(Record):
    """What all three say about their maps.

    Attributes:
        unit: Of every peak. With several bands, peaks and fluxes are those of `band`.
        jansky: The flux of a source whose peak is 1, or None where the unit does not tell.
        sigma_mf: The matched filter's error on the peak of one source, at the map's usual depth.
        notes: What was done to the maps, and what needs care.
    """

    maps: str
    template: str
    unit: str
    band: str | None
    jansky: float | None
    sigma_mf: float
    seed: int
    read: Reading | None
    notes: list[str]


class Group(Value):
    """The mean of one group. The estimates are None if no member could be measured.

    Attributes:
        count: The members that were measured, out of `rows` in the catalogue.
        peak: The mean peak of those members.
        matched_peak: The same from the linear filter alone.
        flux: `peak` in Jy, or None where the map's unit does not tell.
        population_error: The error of `peak` as the mean of the population that the members are
            drawn from. It includes the scatter of their fluxes over √count, as a bootstrap does.
        score_weight: From 0, where `peak` is the linear filter's, to 1, where it is the score's.
        null: The mean of the same stack at shifted positions, which should be 0.
        null_peaks: Each of those stacks.
        on_bright: The members that lie on bright objects.
    """

    name: str
    count: int
    rows: int
    peak: Estimate | None = None
    matched_peak: Estimate | None = None
    flux: Estimate | None = None
    population_error: float | None = None
    score_weight: float = 0.0
    null: Estimate | None = None
    null_peaks: list[float] = Field(default_factory=list)
    on_bright: int = 0


class Stack(Photometry):
    """The mean flux of each group. With one group, its fields can be read from here too.

    Attributes:
        positions: The catalogue's columns that were read.
        scatter: The scatter of the fluxes within a group that was allowed for, in dex.
        images: For the first groups by name, the filtered map averaged around the members and
            around shifted positions, as (2, y, x). They are not in the JSON.
    """

    kind: Literal["stack"] = "stack"
    catalogue: str
    positions: str
    scatter: float
    groups: list[Group]
    images: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)

    def group(self, name: object) -> Group:
        """The group with that name."""
        for group in self.groups:
            if group.name == str(name):
                return group
        raise unknown_name("group", str(name), [group.name for group in self.groups])

    def __getattr__(self, name: str) -> Any:
        if name not in Group.model_fields:
            raise AttributeError(f"a stack has no {name!r}")
        if len(self.groups) != 1:
            raise AttributeError(f"there are {len(self.groups)} groups: use .group(NAME).{name}")
        return getattr(self.groups[0], name)


class Measurement(Photometry):
    """A flux for each row. `result["peak"]` is that column of the table.

    Attributes:
        measured: The rows that have a flux.
        flagged: The number of rows with each flag.
        gain: What one faint, isolated source gains over the matched filter, in variance.
        table: The catalogue with the new columns, as an astropy `Table`. It is not in the JSON.
    """

    kind: Literal["measure"] = "measure"
    catalogue: str
    positions: str
    rows: int
    measured: int
    flagged: dict[str, int]
    gain: float
    table: Any = Field(None, exclude=True, repr=False)

    def __getitem__(self, key: Any) -> Any:
        return self.table[key]


class Injection(Value):
    """What became of sources of one peak that were put into the map.

    Attributes:
        completeness: The share that were found. For a peak of 0 it is the false-alarm rate: the
            chance that a position with no source has a peak within half a FWHM.
        boosting: The mean measured peak of those that were found, over the true one.
    """

    peak: float
    completeness: Estimate
    boosting: Estimate | None


class FilteredMaps(Photometry):
    """Maps on the input's pixels, with NaN where nothing can be measured. They are not in the JSON.

    Attributes:
        scored: Whether `significance` comes from a score, and not from the matched filter.
        amplitude, error: The matched filter's peak for a source at each pixel, and its error.
        significance: The score's evidence for a faint source, in units of its rms.
        peaks: An astropy `Table` of the peaks over `threshold`, if they were asked for.
        false_peaks: How many of those peaks noise alone should make.
    """

    kind: Literal["filter"] = "filter"
    scored: bool
    threshold: float | None = None
    peak_count: int | None = None
    false_peaks: float | None = None
    injections: list[Injection] = Field(default_factory=list)
    amplitude: Any = Field(None, exclude=True, repr=False)
    error: Any = Field(None, exclude=True, repr=False)
    significance: Any = Field(None, exclude=True, repr=False)
    peaks: Any = Field(None, exclude=True, repr=False)
