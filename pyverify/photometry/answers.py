"""From maps and a catalogue to the three results, in the user's units and with notes."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.estimate import Estimate
from pyverify.core.templates import Template
from pyverify.core.types import Floats
from pyverify.data.catalogues import Catalogue
from pyverify.data.dataset import Dataset
from pyverify.photometry.detection import Filtered, recover
from pyverify.photometry.fluxes import Flag, Meter
from pyverify.photometry.groups import MAX_GROUPS, Joint, Mean, null_shifts, stack_groups
from pyverify.photometry.placing import place
from pyverify.photometry.points import inverse
from pyverify.photometry.result import FilteredMaps, Group, Injection, Measurement, Stack
from pyverify.photometry.scene import Scene
from pyverify.photometry.scoring import Scoring
from pyverify.photometry.subtraction import fit_on_noise

_PICTURED_GROUPS, _PICTURED_MEMBERS = 12, 5000


@dataclass(frozen=True)
class _Units:
    """Peaks are those of the first band that the source is in.

    Attributes:
        peak: Of a source of amplitude 1.
    """

    peak: float
    unit: str
    band: str | None
    jansky: float | None

    @classmethod
    def of(cls, maps: Dataset, template: Template) -> Self:
        peaks = maps.peak(template)
        first = int(np.flatnonzero(peaks)[0])
        name = (maps.bands[first].name or f"band {first + 1}") if len(peaks) > 1 else None
        return cls(float(peaks[first]), maps.bands[first].unit, name, maps.jansky(template)[first])

    def describe(
        self, maps: Dataset, scene: Scene, scoring: Scoring, sigma: float, notes: list[str]
    ) -> dict[str, Any]:
        """The fields that all results share."""
        return {
            "maps": maps.name,
            "template": scene.template.name,
            "unit": self.unit,
            "band": self.band,
            "jansky": self.jansky,
            "sigma_mf": abs(self.peak) * sigma,
            "seed": scoring.seed,
            "read": maps.reading,
            "notes": [*notes, *filter(None, [scoring.note]), *scene.notes],
        }


def stack_catalogue(
    maps: Dataset,
    template: Template,
    catalogue: Catalogue,
    by: str | None,
    scoring: Scoring,
    scatter: float,
) -> Stack:
    """The mean of each group that the column `by` makes."""
    names, labels = catalogue.groups(by)
    if len(names) > MAX_GROUPS:
        raise InputError(
            f"the column {by!r} has {len(names):,} different values, and the limit is {MAX_GROUPS} "
            "groups. Give a column of bins, or use `measure` for a flux for each row."
        )
    placed, units = place(catalogue, maps), _Units.of(maps, template)
    own = labels[placed.inside]
    fitted = partial(Joint.of, labels=own, names=names)
    joint, removed = fit_on_noise(maps, template, (placed.index, placed.x, placed.y), fitted)
    scene, points, counted = joint.scene, joint.rows, joint.counted
    scoring.begin(scene)
    removed = joint.sums(removed[joint.kept]) / joint.sums(np.ones(len(joint.points)))
    means, level = stack_groups(joint, removed, scoring, scatter)

    counts = np.bincount(own[counted], minlength=len(names))
    on_bright = np.bincount(own[counted & points.nearest(scene.bright)], minlength=len(names))
    rows, scale = np.bincount(labels, minlength=len(names)), units.peak * scene.sigma
    groups = [
        Group(name=name, count=counts[k], rows=rows[k], on_bright=on_bright[k])
        for k, name in enumerate(names)
    ]
    notes = _left_out(len(catalogue), int(placed.stated.sum()), len(own), int(counted.sum()))
    for k, mean in zip(np.flatnonzero(counts), means, strict=True):
        groups[k] = _group(groups[k], mean, scale, units.jansky)
        notes += _cautions(groups[k], mean, scatter, scale)
    images = _images(joint, removed, scoring.seed)
    return Stack(
        **units.describe(maps, scene, scoring, scene.sigma * level, notes),
        catalogue=catalogue.name,
        positions=placed.origin,
        scatter=scatter,
        groups=groups,
        images={name: image * scale for name, image in images.items()},
    )


def _scaled(value: float, error: float, factor: float) -> Estimate:
    return Estimate(value=value * factor, error=error * abs(factor))


def _group(counts: Group, mean: Mean, scale: float, jansky: float | None) -> Group:
    found = {
        "peak": _scaled(mean.value, mean.error, scale),
        "matched_peak": _scaled(mean.linear, mean.linear_error, scale),
        "flux": None if jansky is None else _scaled(mean.value, mean.error, scale * jansky),
        "population_error": mean.population_error * abs(scale),
        "score_weight": mean.share,
        "null": Estimate.from_samples(mean.nulls * scale),
        "null_peaks": (mean.nulls * scale).tolist(),
    }
    return counts.model_copy(update=found)


def _left_out(rows: int, stated: int, inside: int, counted: int) -> list[str]:
    reasons = {
        "have no position": rows - stated,
        "lie off the map": stated - inside,
        "lie in a hole, or too near a hole or an edge": inside - counted,
    }
    parts = [f"{count:,} {reason}" for reason, count in reasons.items() if count]
    return [f"Of {rows:,} rows, {'; '.join(parts)}."] if parts else []


def _cautions(group: Group, mean: Mean, scatter: float, scale: float) -> list[str]:
    assert group.null is not None
    assert group.peak is not None
    notes = []
    if abs(group.null.value) > max(4 * group.null.error, group.peak.error):
        notes.append(
            f"The null of {group.name!r} is not 0: shifted positions read {group.null}. Sources "
            "that cluster with its members, or that are wider than the template, add to its flux. "
            "Put such neighbours in the catalogue as a group of their own."
        )
    if group.on_bright and abs(mean.from_bright) > 0.9 * mean.error:
        notes.append(
            f"In {group.name!r}, {group.on_bright:,} of {group.count:,} members lie on objects "
            f"that are far brighter than the rest, and add {mean.from_bright * scale:.2g} to "
            "the mean peak. If those are not the members, take the rows out, or give a --mask."
        )
    if mean.doubtful:
        notes.append(
            f"The fluxes in {group.name!r} seem to scatter by more than {scatter:g} dex, so the "
            "score was given less weight. Split the group, or give a larger --scatter."
        )
    return notes


def _images(joint: Joint, removed: Floats, seed: int) -> dict[str, Floats]:
    """The filtered map, averaged around each of the first groups, and around a shifted copy."""
    scene, reach = joint.scene, math.ceil(3 * joint.scene.width)
    values = scene.values + joint.model(removed) if removed.any() else scene.values
    plane, information = inverse(scene.filtered(values), scene.shape), scene.information()
    steps = np.arange(-reach, reach + 1, 1 + reach // 16)
    shift, images = null_shifts(scene.width, seed)[-1], {}
    for k, name in enumerate(joint.names[:_PICTURED_GROUPS]):
        members = joint.points[joint.counted[joint.kept] & (joint.labels == k)]
        members = members[:: 1 + len(members) // _PICTURED_MEMBERS]
        image = np.empty((2, len(steps), len(steps)))
        for own, centres in zip(image, (members, members.shifted(*shift)), strict=True):
            y, x = (
                (at[:, None] + steps) % n
                for at, n in zip(centres.pixels(scene.shape), scene.shape, strict=True)
            )
            own[:] = plane[y[:, :, None], x[:, None, :]].sum(axis=0)
        images[name] = image / members.nearest(information).sum()
    return images


def measure_catalogue(
    maps: Dataset, catalogue: Catalogue, meter: Meter
) -> tuple[Measurement, Catalogue]:
    """The result, and the catalogue with its new columns."""
    placed, units = place(catalogue, maps), _Units.of(maps, meter.template)
    fluxes = meter(maps, placed.index, placed.x, placed.y)
    assert meter.scene is not None
    flag = np.where(placed.stated, Flag.OFF_MAP, Flag.NO_POSITION).astype(np.int16)
    flag[placed.inside] = fluxes.flag
    peaks = np.full((4, len(catalogue)), np.nan)
    peaks[::2, placed.inside] = units.peak * np.array([fluxes.amplitude, fluxes.linear])
    peaks[1::2, placed.inside] = abs(units.peak) * np.array([fluxes.error, fluxes.linear_error])
    columns = _columns(units, peaks[0], peaks[1])
    columns |= {"matched_peak": _column(peaks[2], units.unit), "flag": flag}
    columns["matched_peak_error"] = _column(peaks[3], units.unit)
    order = [
        "peak",
        "peak_error",
        "matched_peak",
        "matched_peak_error",
        "flux",
        "flux_error",
        "flag",
    ]
    extended, renamed = catalogue.extended({name: columns[name] for name in order})

    measured = int(np.isfinite(peaks[0]).sum())
    notes = _left_out(len(catalogue), int(placed.stated.sum()), int(placed.inside.sum()), measured)
    notes += [
        f"The catalogue has its own column {old!r}, which is unchanged. The new one is {new!r}."
        for old, new in renamed.items()
    ]
    if abs(fluxes.loss) > 0.01:
        shape = (
            "wider than the template, or off their positions"
            if fluxes.loss > 0
            else "narrower than the template"
        )
        notes.append(
            f"The bright sources are {shape}. Their fluxes may be too "
            f"{'low' if fluxes.loss > 0 else 'high'} by {abs(fluxes.loss):.0%}, which every error "
            "includes. Check --beam and the astrometry."
        )
    result = Measurement(
        **units.describe(maps, meter.scene, meter.scoring, fluxes.sigma, notes),
        catalogue=catalogue.name,
        positions=placed.origin,
        rows=len(catalogue),
        measured=measured,
        flagged={str(bit.name).lower(): np.count_nonzero(flag & bit) for bit in Flag},
        gain=fluxes.gain,
        table=extended.table,
    )
    return result, extended


def _column(values: Floats, unit: str) -> Any:
    """With its unit, if that is one that astropy knows and so can write."""
    from astropy import units
    from astropy.table import Column

    known = units.Unit(unit, parse_strict="silent") if unit else None
    return Column(values, unit=None if isinstance(known, units.UnrecognizedUnit) else known)


def _columns(units: _Units, peak: Floats, error: Floats) -> dict[str, Any]:
    from astropy.table import MaskedColumn

    columns = {"peak": _column(peak, units.unit), "peak_error": _column(error, units.unit)}
    for name, values in ("flux", peak), ("flux_error", error):
        columns[name] = (
            MaskedColumn(np.nan * values, mask=True, unit="Jy")
            if units.jansky is None
            else _column(values * units.jansky, "Jy")
        )
    return columns


def filter_map(
    maps: Dataset, template: Template, scoring: Scoring, threshold: float | None
) -> FilteredMaps:
    """The filtered maps of one field, and its peaks if there is a threshold."""
    if len(maps) > 1:
        raise InputError(
            f"{maps.name} holds {len(maps)} maps, and `filter` takes one at a time. "
            "If they are bands of one sky, give --sed."
        )
    units, scene = _Units.of(maps, template), Scene.of(maps, template)
    # Nothing gives a source back its own share of the sky level here, so that share is kept small.
    scene = replace(scene, spacing=2 * scene.spacing)
    scoring.begin(scene)
    filtered = Filtered.of(scene, scoring.get(scene, scene.values))
    scale, own = units.peak * scene.sigma, tuple(slice(n) for n in maps.shape)
    found = {} if threshold is None else _peaks(filtered, units, threshold, scoring.seed)
    blank = np.where(filtered.shown[own], np.float32(1), np.float32(np.nan))
    return FilteredMaps(
        **units.describe(maps, scene, scoring, scene.sigma * filtered.levels[0], []),
        scored=filtered.scorer is not None,
        amplitude=filtered.amplitude[own] * blank * scale,
        error=filtered.error[own] * blank * abs(scale),
        significance=filtered.significance[own] * blank,
        **found,
    )


def _peaks(filtered: Filtered, units: _Units, threshold: float, seed: int) -> dict[str, Any]:
    from astropy.table import Table

    scene, points = filtered.scene, filtered.peaks(threshold)
    scale = units.peak * scene.sigma
    amplitude, error = filtered.amplitude_at(points), points.nearest(filtered.error)
    table = Table({"x": points.x, "y": points.y})
    if (wcs := scene.prepared.maps.field(0).wcs) is not None:
        sky = wcs.pixel_to_world(points.x, points.y).icrs
        table["ra"], table["dec"] = _column(sky.ra.deg, "deg"), _column(sky.dec.deg, "deg")
    for name, column in _columns(units, amplitude * scale, error * abs(scale)).items():
        table[name] = column
    table["snr"], table["significance"] = amplitude / error, points.nearest(filtered.significance)
    false = filtered.false_peaks(np.r_[threshold, points.nearest(filtered.height)])
    table["false_peaks"] = false[1:]

    steps = recover(filtered, threshold, seed)
    shares = [x.found.value for x in steps]
    table["completeness"] = np.interp(table["snr"], [x.amplitude for x in steps], shares)
    ratios = [
        None
        if not (x.measured and x.amplitude)
        else _scaled(x.measured.value, x.measured.error, 1 / x.amplitude)
        for x in steps
    ]
    curve = [(x.amplitude, r.value) for x, r in zip(steps, ratios, strict=True) if r is not None]
    table["boosting"] = (
        np.interp(table["snr"], [a for a, _ in curve], [b for _, b in curve], right=1)
        if curve
        else np.nan * error
    )
    injections = [
        Injection(
            peak=x.amplitude * filtered.levels[0] * scale, completeness=x.found, boosting=ratio
        )
        for x, ratio in zip(steps, ratios, strict=True)
    ]
    return {
        "threshold": threshold,
        "peak_count": len(points),
        "false_peaks": false[0],
        "injections": injections,
        "peaks": table,
    }
