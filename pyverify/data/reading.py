"""From the files or arrays that a user gives, and the options that go with them, to a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike, fspath
from typing import Any, TypedDict, cast

import numpy as np

from pyverify.core.beams import NO_BEAM
from pyverify.core.errors import InputError, unknown_name
from pyverify.core.lengths import is_length, to_arcsec
from pyverify.core.spectra import SedLike, Tuning, pixel_flux, resolve_sed, to_ghz
from pyverify.core.templates import COMPACT
from pyverify.data.account import account
from pyverify.data.arrays import files_named
from pyverify.data.dataset import (
    MAX_BANDS,
    Band,
    Dataset,
    DepthKind,
    InstrumentNoise,
    Resampling,
)
from pyverify.data.joining import check_distinct, common_grid, join_sides, on_grid
from pyverify.data.layers import Layer, pick, read_layer, stack
from pyverify.data.maps import MapFile, Picks
from pyverify.data.planes import Joined
from pyverify.data.shapes import BeamLike, resolve_beam, resolve_transfer
from pyverify.data.sides import both_masks, given_side

PlaneLike = str | PathLike[str] | np.ndarray
MapsLike = PlaneLike | Sequence[PlaneLike] | Dataset

_SIDES = ("mask", "depth", "instrument_noise")
_CHOICES = {"mask_marks": ("good", "bad"), "depth_kind": ("rms", "variance", "weight")}


class MapOptions(TypedDict, total=False):
    """What every function that takes maps also takes.

    `beam` and `frequency` are a list with an entry a band. `unit`, `mask`, `depth` and
    `instrument_noise` are one entry for all, or a list with one for each band or each file.

    Attributes:
        beam: A FWHM such as `"18arcsec"` or `"5px"`, `"none"`, an image or a profile. It
            replaces the model's or the header's.
        pixel: The pixel's side, as `"6arcsec"` or a number of arcseconds.
        unit: Of the maps, in place of the header's.
        plane: Of a cube: a Stokes letter, or a number from 0.
        periodic: Whether the maps wrap around at their edges.
        mask: Which pixels to use. `"none"` passes over the file's own.
        mask_marks: Whether the mask is nonzero on `"good"` or on `"bad"` pixels.
        depth: An rms, a variance or a weight for each pixel. `"none"` passes over the file's own.
        depth_kind: Which of those it is.
        instrument_noise: The part of the noise that is Gaussian and independent of the rest: its
            rms in a pixel, an error map, a half-difference map, or `"none"`.
        sed: Makes the files or the planes bands of one sky. It is the source's peak in each band,
            in that band's unit, or `"sz"`, `"cmb"` or `"dust:TEMPERATURE,BETA,REDSHIFT"`.
        null: A spectrum, given in the same way, that must not leak into the amplitude.
        frequency: Of each band, such as `"150GHz"` or `"250um"`, or a number of GHz.
        unfiltered: Vouch that the beam and the template are the source as the maps show it.
        transfer: The filter that the maps went through.
    """

    beam: BeamLike | Sequence[BeamLike] | None
    pixel: str | float | None
    unit: str | Sequence[str] | None
    plane: str | int | Sequence[str | int] | None
    periodic: bool
    mask: PlaneLike | Sequence[PlaneLike] | None
    mask_marks: str | None
    depth: PlaneLike | Sequence[PlaneLike] | None
    depth_kind: str | None
    instrument_noise: float | PlaneLike | Sequence[float | PlaneLike] | None
    sed: SedLike | None
    null: SedLike | None
    frequency: str | float | Sequence[str | float] | None
    unfiltered: bool
    transfer: PlaneLike | None


def listed(option: Any) -> list[Any]:
    """The entries of an option that may be given once or several times."""
    if isinstance(option, Sequence) and not isinstance(option, str):
        return list(option)
    return [] if option is None else [option]


def given_pixel(options: MapOptions) -> float | None:
    """The pixel's side in arcseconds, if the options give it."""
    pixel = options.get("pixel")
    if isinstance(pixel, str):
        pixel = to_arcsec(pixel)
    if pixel is not None and not 0 < pixel < np.inf:
        raise InputError(f"the pixel size must be positive, not {pixel}", pixel)
    return pixel


def given_beams(options: MapOptions) -> list[Any]:
    """The entries of `beam`. Widths may also be parted by commas."""
    beams = listed(options.get("beam"))
    parts = beams[0].split(",") if len(beams) == 1 and isinstance(beams[0], str) else beams
    widths = all(isinstance(x, str) and is_length(x) and x.strip()[-1:].isalpha() for x in parts)
    return parts if widths else beams


def read_dataset(maps: MapsLike, options: MapOptions, *, sources: bool = False) -> Dataset:
    """Open the maps. Their values stay in the files until they are used.

    Only a command that measures `sources` accepts a file that some were injected into.
    """
    if isinstance(maps, Dataset):
        return maps
    for key, known in _CHOICES.items():
        if (choice := options.get(key)) is not None and choice not in known:
            raise unknown_name(f"--{key.replace('_', '-')}", str(choice), known)
    if options.get("null") is not None and options.get("sed") is None:
        raise InputError("--null goes with --sed, which makes the files or planes bands of one sky")
    groups = _groups(maps)
    layers = _layers(groups, cast(MapOptions, {**options, "sources": sources}))
    target = common_grid(layers)
    moved, resamplings = zip(*(on_grid(layer, target) for layer in layers), strict=True)
    if len(layers) > 1:
        check_distinct(moved)
    notes = [note for layer in layers for note in layer.notes]
    sides = {key: join_sides(key, moved, options, notes) for key in _SIDES}
    mask, depth, noise = sides.values()
    tunings = [
        Tuning(x.frequency, x.unit, x.beam, x.pixels.side if x.pixels else None) for x in layers
    ]
    sed, null = (
        None
        if (given := options.get(key)) is None
        else resolve_sed(cast(SedLike, given), tunings, f"--{key}")
        for key in ("sed", "null")
    )
    transfer = options.get("transfer")
    dataset = Dataset(
        name=_name(groups),
        values=Joined([layer.values for layer in moved]) if len(moved) > 1 else target.values,
        bands=tuple(map(_band, moved, tunings, resamplings, strict=True)),
        pixel=target.pixels.side if target.pixels else None,
        pixels=target.pixels,
        periodic=all(layer.periodic for layer in moved),
        mask=mask.planes if mask else None,
        depth=depth.planes if depth else None,
        depth_kind=cast(DepthKind | None, depth and depth.kind),
        unfiltered=options.get("unfiltered", False) or transfer is not None,
        transfer=None if transfer is None else resolve_transfer(transfer, target.pixels),
        instrument_noise=InstrumentNoise(noise.planes, cast(Any, noise.kind), noise.text)
        if noise
        else None,
        sed=sed,
        null=null,
        locate=target.locate,
    )
    dataset.check_null()
    return replace(dataset, reading=account(dataset, layers, target, sides, options, notes))


def _is_name(source: object) -> bool:
    return isinstance(source, str | PathLike)


def _groups(maps: Any) -> list[tuple[str, list[Any]]]:
    """For each thing that the user gave, its name, and its files or its array."""
    sources = listed(maps)
    if not sources:
        raise InputError("no maps were given")
    if not any(map(_is_name, sources)) and not any(hasattr(x, "wcs") for x in sources):
        try:
            if len(sources) > 1 and len({np.shape(x) for x in sources}) == 1:
                masked = any(map(np.ma.isMA, sources))
                sources = [np.ma.array(sources) if masked else np.asarray(sources)]
        except ValueError as error:
            raise InputError("the rows of a map must all have one length") from error
    return [(fspath(x), files_named(x)) if _is_name(x) else ("array", [x]) for x in sources]


def _name(groups: Sequence[tuple[str, list[Any]]]) -> str:
    return groups[0][0] + (f" and {len(groups) - 1} more" if len(groups) > 1 else "")


def _layers(groups: list[tuple[str, list[Any]]], options: MapOptions) -> list[Layer]:
    """A layer for each band. The bands are the planes of each file, or else the files."""
    sources = [source for _, group in groups for source in group]
    plane = [x for entry in listed(options.get("plane")) for x in str(entry).split(",")]
    sed = options.get("sed")

    @lru_cache(8)
    def opened(number: int) -> MapFile:
        return MapFile.open(sources[number])

    cubes = sed is not None and _holds_bands(opened(0), len(groups), len(sources), sed)
    ends = np.cumsum([len(group) for _, group in groups]).tolist()
    if sed is None or cubes:
        count = len(pick(opened(0), plane, bands=cubes))
        bands = [(_name(groups), range(len(sources)))] * count
    elif len(groups) == 1:
        bands = (
            [(fspath(source), range(i, i + 1)) for i, source in enumerate(sources)]
            if len(sources) > 1
            else [(groups[0][0], range(1))]
        )
    else:
        bands = [
            (x, range(end - len(group), end)) for (x, group), end in zip(groups, ends, strict=True)
        ]
    if len(bands) > MAX_BANDS:
        raise InputError(
            f"{len(bands):,} bands are past the limit of {MAX_BANDS}. Choose some with --plane, or "
            "average neighbours"
        )
    if sed is not None and not _is_named(sed):
        resolve_sed(sed, [Tuning()] * len(bands))

    def picks_of(band: int, file: MapFile) -> Picks:
        found = pick(file, plane, bands=cubes)
        if cubes and len(found) != len(bands):
            raise InputError(f"{file.name} has {len(found)} bands, and the first file {len(bands)}")
        return found[band if cubes else 0]

    def layer_of(band: int, own: Mapping[str, Any], files: range, number: int) -> Layer:
        file = opened(files[number])
        return read_layer(file, picks_of(band, file), own)

    layers = []
    for band, (name, files) in enumerate(bands):
        own = _of_band(options, band, len(bands))
        layer = stack(name, len(files), partial(layer_of, band, own, files))
        first = opened(files[0])
        picks = partial(_picks_beside, first, picks_of(band, first), band, len(bands))
        layers.append(_with_given_sides(layer, own, picks))
    for key in _SIDES:
        if _is_given(options.get(key)) and not any(key in layer.sides for layer in layers):
            raise InputError(f"--{key.replace('_', '-')} has the shape of none of the bands")
    return layers


def _is_named(sed: SedLike) -> bool:
    return isinstance(sed, str) and sed.strip()[:1].isalpha()


def _is_given(option: Any) -> bool:
    return any(not _is_none(entry) for entry in listed(option))


def _is_none(entry: Any) -> bool:
    return isinstance(entry, str) and entry.lower() == "none"


def _holds_bands(first: MapFile, groups: int, files: int, sed: SedLike) -> bool:
    """Whether the bands are the planes of each file, and not one file or pattern each."""
    axes = [axis for axis in first.further if axis.kind != "Stokes"]
    if not axes or len(axes) > 1 or axes[0].kind == "spectral":
        return bool(axes)
    count = None if _is_named(sed) else np.size(sed.split(",") if isinstance(sed, str) else sed)
    if files == 1:
        return count != 1
    return count == axes[0].length and count != (groups if groups > 1 else files)


def _of_band(options: MapOptions, band: int, count: int) -> dict[str, Any]:
    """The options of one band. A single band's side planes stay a list, with an entry a file."""
    own: dict[str, Any] = {**options, "pixel": given_pixel(options), "sed": count > 1}
    for key in ("beam", "frequency", "unit", *_SIDES):
        entries = given_beams(options) if key == "beam" else listed(options.get(key))
        shared = len(entries) == 1 and key not in ("beam", "frequency")
        if key in _SIDES and count == 1:
            own[key] = entries or None
        elif entries and len(entries) != count and not shared:
            flag = f"--{key.replace('_', '-')}"
            raise InputError(
                f"{flag} was given {len(entries)} time{'s' * (len(entries) > 1)} for {count} "
                f"band{'s' * (count > 1)}. Give {flag} once for each band, in the order of --sed"
                + (", which is what makes the files or planes bands" if count == 1 else "")
            )
        else:
            entry = entries[0 if shared else band] if entries else None
            own[key] = [entry] if entries and key in _SIDES else entry
    if own["beam"] is not None:
        own["beam"] = _beam_on_any(own["beam"])
    if own["frequency"] is not None:
        number = not isinstance(own["frequency"], str)
        own["frequency"] = to_ghz(f"{own['frequency']}{'GHz' * number}")
    masks = [x for x in own["mask"] or [] if _is_name(x)]
    own["own mask"] = not any(_is_none(x) or fspath(x).endswith("]") for x in masks)
    own["shared mask"] = count > 1 and len(listed(options.get("mask"))) == 1
    return own


def _beam_on_any(beam: BeamLike) -> Callable[[Any], Any]:
    """`resolve_beam` for a stack of files, most of which have the very same pixels."""
    known: dict[Any, Any] = {}

    def on(pixels: Any) -> Any:
        key = (
            pixels
            and np.round(pixels.steps / pixels.side, 3).tobytes() + f"{pixels.side:.4g}".encode()
        )
        if key not in known:
            known[key] = resolve_beam(beam, pixels)
        return known[key]

    return on


def _picks_beside(
    file: MapFile, picks: Picks, band: int, count: int, plane: MapFile
) -> Picks | None:
    """The planes of a mask or a depth that go with those of the maps."""
    lengths = [axis.length for axis in plane.further]
    if lengths == [axis.length for axis in file.further]:
        return picks
    return (band,) if lengths == [count] else None


def _with_given_sides(
    layer: Layer, own: Mapping[str, Any], picks: Callable[[MapFile], Picks | None]
) -> Layer:
    """The layer with the planes that the options give. A given mask joins the file's own."""
    sides = dict(layer.sides)
    for key in _SIDES:
        if _is_given(own[key]):
            side = given_side(key, layer.values, layer.pixels, layer.unit, own, picks)
            if side is not None:
                sides[key] = (
                    both_masks(side, sides[key]) if key == "mask" and key in sides else side
                )
    return replace(layer, sides=sides)


def _band(layer: Layer, tuning: Tuning, resampling: Resampling | None) -> Band:
    name = layer.label or layer.name
    band = Band(layer.beam, layer.unit, name, layer.frequency, resampling=resampling)
    flux = pixel_flux(replace(tuning, beam=layer.beam and NO_BEAM))
    if flux and "beam" in layer.unit:  # A point source's peak is then its flux, on any pixels.
        return replace(band, pixel_flux=flux / band.area(COMPACT))
    scale = resampling.stretch.scale if resampling else 1
    return replace(band, pixel_flux=flux and flux / scale**2)
