"""The three results in words and tables."""

from pyverify.core.estimate import Estimate
from pyverify.core.summary import Summary, Table
from pyverify.photometry.result import FilteredMaps, Group, Measurement, Photometry, Stack

_FLAGS = {
    "no_position": (1, "The row has no position, and no flux."),
    "off_map": (2, "It lies off the map, and has no flux."),
    "no_data": (4, "It lies in a hole, or too near a hole or an edge, and has no flux."),
    "partial": (8, "Part of the source is lost to a hole or an edge. The error allows for that."),
    "blended": (16, "It overlaps other rows. The error allows for that."),
    "poor_fit": (32, "A bright object is left after the fit: a neighbour, or a different shape."),
}


def summarise_stack(result: Stack) -> Summary:
    """The answer first, then a row a group."""
    measured = [group for group in result.groups if group.peak is not None]
    factor, flux_unit = _flux_unit([group.flux for group in measured])
    columns = [
        "group",
        "sources",
        _headed("peak", result),
        "population error",
        "matched filter",
        "S/N",
        "score's weight",
    ]
    columns += ["null", *([f"flux [{flux_unit}]"] if result.jansky else [])]
    rows = []
    for group in result.groups:
        row = [group.name, f"{group.count:,}"]
        if group.peak is not None:
            row += [str(group.peak), f"{group.population_error:.2g}", str(group.matched_peak)]
            row += [f"{_ratio(group):.1f}"]
            row += [f"{group.score_weight:.2f}", str(group.null)]
            row += [] if group.flux is None else [_times(group.flux, factor)]
        rows.append(row + ["-"] * (len(columns) - len(row)))
    if len(result.groups) == 1:
        (only,) = measured
        size = f"peak of {only.peak} {result.unit}".strip()
        size = size if only.flux is None else f"flux of {_times(only.flux, factor)} {flux_unit}"
        answer = f"The {only.count:,} sources have a mean {size} ({abs(_ratio(only)):.1f}σ)."
    else:
        clear = sum(abs(_ratio(group)) > 3 for group in measured)
        answer = f"{clear} of the {len(result.groups)} groups are detected at over 3σ."
    parts: list[Table | str] = [f"{answer} {_gain(measured)}", Table(columns, rows)]
    parts.append(
        "Each error is one standard error on the mean of those very sources. The population error "
        "adds the chance of which sources were drawn, as a bootstrap does: quote it for the mean "
        "of such sources in general. "
        "The null is the same stack at shifted positions, and should be 0."
    )
    return _summary(f"Stack of {result.catalogue} on {result.maps}", result, parts)


def summarise_measurement(result: Measurement) -> Summary:
    """How many rows were measured, how well, and the flags."""
    gain = (
        f"A faint, isolated source has an error {1 - result.gain**-0.5:.0%} smaller than that."
        if result.gain > 1.01
        else "All fluxes come from that filter."
    )
    parts: list[Table | str] = [
        f"Measured {result.measured:,} of {result.rows:,} rows. {_noise(result)} {gain}"
    ]
    flags = [
        (str(_FLAGS[name][0]), f"{count:,}", _FLAGS[name][1])
        for name, count in result.flagged.items()
        if count
    ]
    parts += [Table(("flag", "rows", "meaning"), flags)] if flags else []
    return _summary(f"Fluxes of {result.catalogue} on {result.maps}", result, parts)


def summarise_maps(result: FilteredMaps) -> Summary:
    """The noise, and the peaks with what injections say about them."""
    origin = "a score that was fitted to the map" if result.scored else "that filter too"
    parts: list[Table | str] = [f"{_noise(result)} The significance comes from {origin}."]
    if result.threshold is not None:
        parts.append(
            f"There are {result.peak_count:,} peaks over {result.threshold:g}σ, and noise alone "
            f"should make {result.false_peaks:.2g}. Sources that were put into the map at random "
            "places came back as follows. The first row is the false-alarm rate for one position."
        )
        rows = [
            (f"{x.peak:.3g}", str(x.completeness), str(x.boosting or "-"))
            for x in result.injections
        ]
        heads = (_headed("true peak", result), "completeness", "measured over true peak")
        parts.append(Table(heads, rows))
    return _summary(f"Filtered map of {result.maps}", result, parts)


def _summary(title: str, result: Photometry, parts: list[Table | str]) -> Summary:
    if result.band is not None:
        parts.append(f"All bands were used together. Peaks and fluxes are those in {result.band}.")
    if isinstance(result, Stack | Measurement):
        parts.append(f"Positions were read from {result.positions}.")
    notes = list(result.notes)
    if result.read is not None:
        parts.append(result.read.table())
        notes += result.read.notes
    if result.jansky is None:
        notes.append("There are no fluxes in Jy, as the map's unit does not give them: see --unit.")
    return Summary(f"{title}, for the template {result.template}", parts, notes)


def _noise(result: Photometry) -> str:
    size = f"{result.sigma_mf:.3g} {result.unit}".strip()
    return f"The matched filter's error on the peak of one source is {size}."


def _gain(groups: list[Group]) -> str:
    pairs = [(x.peak.error, x.matched_peak.error) for x in groups if x.peak and x.matched_peak]
    best = max(1 - own / matched for own, matched in pairs)
    if best < 0.02:
        return "The score adds nothing here to the matched filter."
    subject = "The error is" if len(groups) == 1 else "Errors are up to"
    return f"{subject} {best:.0%} smaller than the matched filter's."


def _ratio(group: Group) -> float:
    assert group.peak is not None
    return group.peak.value / group.peak.error


def _headed(name: str, result: Photometry) -> str:
    return f"{name} [{result.unit}]" if result.unit else name


def _flux_unit(fluxes: list[Estimate | None]) -> tuple[float, str]:
    largest = max((abs(flux.value) + flux.error for flux in fluxes if flux), default=1)
    return (1, "Jy") if largest >= 0.5 else (1e3, "mJy") if largest >= 1e-4 else (1e6, "µJy")


def _times(estimate: Estimate, factor: float) -> str:
    return str(Estimate(value=estimate.value * factor, error=estimate.error * factor))
