"""What was understood from the files and the options, in words and as a record."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike, fspath
from typing import Any

import numpy as np

from pyverify.core.beams import GaussianBeam, ImageBeam
from pyverify.core.spectra import Sed
from pyverify.data.dataset import Dataset, Fact, Reading
from pyverify.data.layers import Layer
from pyverify.data.planes import sample
from pyverify.data.sides import Side
from pyverify.data.sky import Pixels


def account(
    dataset: Dataset,
    layers: Sequence[Layer],
    target: Layer,
    sides: Mapping[str, Side | None],
    options: Mapping[str, Any],
    notes: Sequence[str],
) -> Reading:
    """The reading of a dataset. `layers` are its bands as read, and `target` gave its grid."""

    def each(fact: Callable[[Layer], Fact]) -> Fact:
        facts = [fact(layer) for layer in layers]
        if len(facts) == 1:
            return facts[0]
        texts, origins = [x.text for x in facts], dict.fromkeys(x.origin for x in facts if x.origin)
        text = "; ".join(texts[:1] if len(set(texts)) == 1 else texts)
        return Fact(value=[x.value for x in facts], text=text, origin="; ".join(origins))

    mask, depth, noise = (
        side and Fact(value=side.text, text=side.text, origin=side.origin)
        for side in sides.values()
    )
    transfer = options.get("transfer")
    filter_name = fspath(transfer) if isinstance(transfer, str | PathLike) else "array"
    return Reading(
        array=each(lambda x: Fact(value=x.name, text=x.name, origin=x.origins["array"])),
        shape=_shape(dataset, target),
        unit=each(
            lambda x: Fact(value=x.unit or None, text=x.unit or "unknown", origin=x.origins["unit"])
        ),
        pixel=_pixel(target.pixels),
        beam=each(_beam),
        mask=mask or Fact(),
        depth=depth or Fact(text="none given, so it is measured from the maps"),
        instrument_noise=noise,
        sed=_spectrum(dataset.sed, options.get("sed"), "--sed"),
        null=_spectrum(dataset.null, options.get("null"), "--null"),
        transfer=dataset.transfer
        and Fact(value=filter_name, text=filter_name, origin="--transfer"),
        notes=tuple(dict.fromkeys([*notes, *_assumptions(dataset, layers, target)])),
    )


def _shape(dataset: Dataset, target: Layer) -> Fact:
    count, bands, ny, nx = dataset.values.shape
    uneven = len({dataset.field(index).shape for index in range(count if count <= 8 else 0)}) > 1
    text = f"{count:,} map{'s' * (count > 1)} of {'up to ' * uneven}{ny} rows × {nx} columns"
    text += f", in {bands} bands" * (bands > 1) + ", periodic" * dataset.periodic
    moved = any(band.resampling for band in dataset.bands)
    origin = f"the grid of {target.name}" if moved else "the array"
    return Fact(value=[count, bands, ny, nx], text=text, origin=origin)


def _pixel(pixels: Pixels | None) -> Fact:
    if pixels is None:
        return Fact(text="unknown")
    across, down = np.hypot(*pixels.steps)
    square = abs(across / down - 1) < 0.002
    text = f"{pixels.side:.4g}″" if square else f"{across:.4g}″ along x by {down:.4g}″ along y"
    return Fact(value=pixels.side, text=text, origin=pixels.origin)


def _beam(layer: Layer) -> Fact:
    beam, pixels, origin = layer.beam, layer.pixels, layer.origins["beam"]
    if beam is None or beam.fwhm == 0:
        return Fact(value=beam and 0.0, text="none" if beam else "unknown", origin=origin)
    on_sky = (
        beam.through(pixels.from_north.inverse)
        if pixels and isinstance(beam, GaussianBeam)
        else beam
    )
    scale, mark = (pixels.side, "″") if pixels else (1, " px")
    text = f"FWHM {on_sky.fwhm * scale:.4g}{mark}"
    if isinstance(on_sky, GaussianBeam) and (on_sky.minor or np.inf) < 0.998 * on_sky.fwhm:
        text += f" × {(on_sky.minor or 0) * scale:.4g}{mark} at {on_sky.angle + 0.0:.0f}°"
    text += f" ({on_sky.fwhm:.3g} px)" if pixels else ""
    if isinstance(beam, ImageBeam):
        text = f"{beam.name}, about {text}{', taken to have the pixels of the map' * beam.unscaled}"
    return Fact(
        value=on_sky.fwhm * scale if pixels else f"{beam.fwhm:.4g}px", text=text, origin=origin
    )


def _spectrum(sed: Sed | None, given: Any, flag: str) -> Fact | None:
    if sed is None:
        return None
    numbers = ", ".join(f"{value:.4g}" for value in sed.values)
    text = f"{given}: brightnesses of {numbers}" if sed.on_sky else f"peaks of {numbers}"
    return Fact(value=list(sed.values), text=text, origin=flag)


def unscaled_note(beam: ImageBeam) -> str:
    """What a user must know about a beam image that came with no pixel size."""
    hint = "" if beam.name == "array" else f" If they differ, give '{beam.name}[0.25arcsec]'."
    return (
        f"The beam {beam.name} has no pixel scale of its own, so its pixels were taken to be the "
        f"map's, which makes its FWHM about {beam.fwhm:.3g} px.{hint}"
    )


def _assumptions(dataset: Dataset, layers: Sequence[Layer], target: Layer) -> list[str]:
    notes = []
    for layer, band in zip(layers, dataset.bands, strict=True):
        if isinstance(layer.beam, ImageBeam) and layer.beam.unscaled:
            notes.append(unscaled_note(layer.beam))
        if band.resampling and band.resampling.kernel.fwhm:
            notes.append(
                f"{layer.name} was resampled onto the grid of {target.name}. Its beam includes "
                "that smoothing, and its peaks and unit remain those of its own file."
            )
    if dataset.mask is not None and not any(band.resampling for band in dataset.bands):
        kept = float(np.mean(np.nan_to_num(sample(dataset.mask)) != 0))
        if kept < 0.25:
            notes.append(
                f"The mask keeps only {kept:.0%} of the pixels. If it is the wrong way round, say "
                "which pixels it marks with --mask-marks good or --mask-marks bad."
            )
    return notes
