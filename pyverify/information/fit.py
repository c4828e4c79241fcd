"""What `pyverify.fit` returns, in words and tables, and as figures."""

import math
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import PrivateAttr

from pyverify.core.errors import InputError
from pyverify.core.estimate import Estimate
from pyverify.core.grid import power
from pyverify.core.record import Record, Value
from pyverify.core.summary import Summary, Table
from pyverify.data.dataset import Reading
from pyverify.data.preparation.prepared import Prepared
from pyverify.noise.fitting.gate import Check, check_model
from pyverify.noise.fitting.sky import SkyFit
from pyverify.noise.model import NoiseModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FAINTEST_MEASURED = 0.7
_UNCOUNTED = 0.2
"""An allowance for the share of the clustered flux that is fainter than the first node."""

_COMPLETE = 0.55
"""A mask takes none of the sources that are fainter than this share of the brightest one left."""


class Count(Value):
    """The sources at one flux. Between two such nodes the counts are a power law.

    Attributes:
        peak: A source's peak in the map's unit.
        flux: The same in Jy, where the unit tells that.
        dn_ds: Sources per square degree and per unit of `peak`.
        measured: False where the value mostly continues its neighbours, or a mask has lowered it.
    """

    peak: float
    flux: float | None
    dn_ds: Estimate
    measured: bool


class Curves(Value):
    """The maps against the model, for plots.

    Attributes:
        k, spectrum, explained: Frequencies in cycles per pixel, the maps' power at each, and that
            of the white noise and the sources' shot noise.
        peaks, observed, expected: The filtered maps' histogram, by value in the map's unit.
    """

    k: list[float]
    spectrum: list[float]
    explained: list[float]
    peaks: list[float]
    observed: list[int]
    expected: list[float]


class Fit(Record):
    """A noise model that was fitted to maps.

    Attributes:
        covariance: Of the logarithms of the counts, node by node. Neighbours are anticorrelated.
        sigma: The width of the filtered maps' core, as a peak. Counts are measured from near it up.
        instrument_noise: The rms of the white noise in a pixel.
        depth: That of the deepest and of the shallowest eighth of the area, over it.
        confusion_noise: The rms in a pixel from the sources' shot noise.
        clustering: The rms of the logarithm of their density, or None if none was detected.
        checks: Statistics of the maps beside the model's. It is `valid` if all passed.
        parameters: The model in full. `model` is the same as an object.
        file: Where it was written.
    """

    kind: Literal["fit"] = "fit"
    noise: str
    read: Reading | None
    unit: str
    seed: int
    counts: list[Count]
    covariance: list[list[float]]
    sigma: float
    instrument_noise: float
    depth: tuple[float, float]
    confusion_noise: float
    clustering: Estimate | None
    checks: list[Check]
    valid: bool
    curves: Curves
    parameters: dict[str, Any]
    file: str | None = None
    notes: list[str]
    _model: NoiseModel | None = PrivateAttr(None)

    @classmethod
    def of(cls, sky: SkyFit, prepared: Prepared, file: str | None) -> Self:
        """Check the fit, and put it in the user's units."""
        maps, background, histogram = prepared.maps, sky.background, sky.histogram
        checks, sigma, jansky = check_model(sky), histogram.view.sigma, maps.jansky()[0]
        masked = any(field.sources.any() for field in prepared.sampled_fields)
        complete = sky.counts.flux[-1] * (_COMPLETE if masked else 1)
        covariance = sky.covariance[:-2, :-2]
        counts = [
            Count(
                peak=peak,
                flux=jansky and peak * jansky,
                dn_ds=Estimate(value=value, error=value * error),
                measured=_FAINTEST_MEASURED * sigma <= peak <= complete and error < 0.5,
            )
            for peak, value, error in zip(
                sky.counts.flux, sky.counts.dn_ds, covariance.diagonal() ** 0.5, strict=True
            )
        ]
        clustering, grid = None, sky.patches.grid
        if sky.clustering is not None:
            rms = sky.clustering.rms
            # The maps fix rms × the counts' mean flux, most of which is in the faintest sources.
            shares = np.array(sky.counts.dn_ds) * np.square(sky.counts.flux)
            faint = float(shares @ covariance @ shares) ** 0.5 / shares.sum()
            relative = math.hypot(sky.clustering_error, faint, _UNCOUNTED)
            clustering = Estimate(value=rms, error=relative * rms)
        per_shot = float(grid.total(power(sky.patches.transfer))) / grid.size
        expected, rings = histogram.expected(sky.parameters), sky.patches.rings
        shown = (histogram.observed > 0) | (expected > 0.1)
        about = f"Fitted to {maps.name}"
        model = sky.model.replace(name="fitted", about=about, unit=maps.bands[0].unit)
        notes = prepared.notes
        if maps.pixel is None:
            notes = [*notes, "The pixel's size is unknown, so the counts take it as 1 arcsecond."]
        result = cls(
            noise=maps.name,
            read=maps.reading,
            unit=model.unit,
            seed=sky.seed,
            counts=counts,
            covariance=covariance.tolist(),
            sigma=sigma,
            instrument_noise=background.white**0.5,
            depth=tuple(background.depth_levels[[0, -1]] ** 0.5),
            confusion_noise=((sky.counted + sky.unresolved) * per_shot) ** 0.5,
            clustering=clustering,
            checks=checks,
            valid=all(check.passed for check in checks),
            curves=Curves(
                k=rings.k.tolist(),
                spectrum=rings.power.tolist(),
                explained=background.explained(rings.beam).tolist(),
                peaks=(histogram.bins[shown] * sigma).tolist(),
                observed=histogram.observed[shown].tolist(),
                expected=expected[shown].tolist(),
            ),
            parameters=model.model_dump(mode="json", exclude_none=True),
            file=file,
            notes=notes,
        )
        result._model = model
        return result

    @property
    def model(self) -> NoiseModel:
        """The model, which every function takes as its noise."""
        if self._model is None:
            raise InputError("a fit that was read from JSON has no model: open its TOML file")
        return self._model


def summarise(result: Fit) -> Summary:
    """Whether the model matches, what it holds, and the counts."""
    unit = result.unit or "map units"
    failed = [str(check) for check in result.checks if not check.passed]
    parts: list[Table | str] = [
        f"The model fails to match {'; '.join(failed)}. Do not rely on it or on its counts."
        if failed
        else f"Point sources on Gaussian noise match the maps in all {len(result.checks)} checks."
    ]
    deepest, shallowest = result.depth
    uneven = f", from {deepest:.2f} to {shallowest:.2f} times that across the maps" * (
        shallowest > 1.1 * deepest
    )
    parts.append(
        f"In a pixel, the instrument's white noise has an rms of {result.instrument_noise:.3g} "
        f"{unit}{uneven}, and confusion has {result.confusion_noise:.3g} {unit}."
    )
    if result.clustering is None:
        parts.append("No clustering was detected.")
    else:
        parts.append(
            f"The sources cluster: the log of their density has an rms of {result.clustering}."
        )
    name, scale = _flux_unit(result)
    rows = [
        (f"{count.peak * scale:.3g}", *(_shown(count.dn_ds, x) for x in (1 / scale, count.peak)))
        for count in result.counts
        if count.measured
    ]
    head = (f"S ({name})", f"dN/dS (per deg² and {name})", "S·dN/dS (per deg²)")
    parts.append(Table(head, rows))
    if result.file is not None:
        parts.append(f"Wrote {result.file}, which every command takes as its noise.")
    checks = [
        (
            x.name,
            f"{x.maps:.3g}",
            f"{x.model:.3g}",
            f"{x.error:.2g}",
            "passed" if x.passed else "FAILED",
        )
        for x in result.checks
    ]
    parts.append(Table(("check", "maps", "model", "error", ""), checks))
    notes = result.notes
    if result.read is not None:
        parts.append(result.read.table())
        notes = [*result.read.notes, *notes]
    return Summary(f"Noise model for {result.noise} (seed {result.seed})", parts, notes)


def figures(result: Fit) -> dict[str, Figure]:
    """The counts, and the maps against the model, keyed by caption."""
    from pyverify.core.plots import new_figure

    (name, scale), curves = _flux_unit(result), result.curves
    counts, histogram, spectrum = new_figure(), new_figure(), new_figure()

    axes = counts.subplots()
    peaks = np.array([count.peak for count in result.counts])
    values, errors = np.array([(x.dn_ds.value, x.dn_ds.error) for x in result.counts]).T * peaks
    spread, measured = np.exp(np.minimum(errors / values, 5)), [x.measured for x in result.counts]
    axes.loglog(peaks * scale, values, color="0.6")
    axes.fill_between(peaks * scale, values / spread, values * spread, color="0.9")
    axes.errorbar(peaks[measured] * scale, values[measured], errors[measured], fmt="o")
    axes.set_xlabel(f"S ({name})", parse_math=False)
    axes.set_ylabel("S·dN/dS (per deg²)")

    axes = histogram.subplots()
    axes.semilogy(np.array(curves.peaks) * scale, curves.observed, ".", label="maps")
    axes.plot(np.array(curves.peaks) * scale, curves.expected, label="model")
    axes.set_xlabel(f"filtered value, as the S of a source ({name})", parse_math=False)
    axes.set(ylabel="pixels", ylim=(0.5, None))
    axes.legend(frameon=False)

    axes = spectrum.subplots()
    axes.loglog(curves.k, curves.spectrum, "o", label="maps")
    axes.plot(curves.k, curves.explained, label="white noise and the sources' shot noise")
    axes.axhline(result.instrument_noise**2, color="0.6", label="white noise")
    axes.set(xlabel="spatial frequency (cycles per pixel)", ylabel="power")
    axes.legend(frameon=False)
    return {
        "The counts, with one standard error. The maps measure them at the dots.": counts,
        "P(D): the histogram of the maps after the matched filter for a point source.": histogram,
        "The spectrum. Any excess is clustering, cirrus or the instrument's.": spectrum,
    }


def _flux_unit(result: Fit) -> tuple[str, float]:
    """The unit in which fluxes are shown, and its number for a peak of 1."""
    first = result.counts[0]
    if first.flux is None:
        return f"peak in {result.unit or 'map units'}", 1.0
    return "mJy", 1e3 * first.flux / first.peak


def _shown(estimate: Estimate, factor: float) -> str:
    return f"{estimate.value * factor:.3g} ± {estimate.error * factor:.2g}"
