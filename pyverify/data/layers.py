"""One band's maps with what their files declare, from one file or from a stack of many."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from pyverify.core.beams import Beam, GaussianBeam
from pyverify.core.errors import InputError
from pyverify.core.spectra import spelled
from pyverify.core.types import Floats
from pyverify.data.dataset import Field, Planes
from pyverify.data.maps import MapFile, Picks, unit_factor
from pyverify.data.planes import Constant, Mapped, Stacked, sample
from pyverify.data.sides import Side, own_sides
from pyverify.data.sky import Pixels

FEW_FILES = 256
"""Up to this many files are all opened at once, so they may differ in shape."""

_KEPT_OPEN = 8
_FEW_PLANES = 16
_AGREE = 0.02
_ONE_SCALE = 1.5
_SAME_BAND = 0.05
_NOTED_SPREAD, _MAX_SPREAD = 0.03, 0.25


@dataclass(frozen=True, eq=False)
class Layer:
    """The maps of one band, on their own grid.

    Attributes:
        label: The band's name in the header.
        sides: The `mask`, `depth` and `instrument_noise`, where there is one.
        origins: Where the `array`, the `unit` and the `beam` came from.
        locate: Gives the field that each map shows.
    """

    name: str
    values: Planes
    pixels: Pixels | None
    beam: Beam | None
    unit: str
    frequency: float | None
    label: str
    periodic: bool
    sides: Mapping[str, Side]
    origins: Mapping[str, str]
    locate: Callable[[int], Field]
    notes: Sequence[str] = ()


def pick(file: MapFile, wanted: Sequence[str], *, bands: bool) -> list[Picks]:
    """The planes of a file that `--plane` asks for. With `bands`, there is an entry a band."""
    axes, left = file.further, [entry.strip().upper() for entry in wanted]
    picks: list[int | None] = [None] * len(axes)
    kinds = [axis.kind for axis in axes]
    words = [entry for entry in left if not entry.isdigit() and entry != "ALL"]
    numbers = [int(entry) for entry in left if entry.isdigit()]
    free = [place for place, kind in enumerate(kinds) if kind != "Stokes"]
    if "Stokes" in kinds:
        place = kinds.index("Stokes")
        names = file.header.stokes(axes[place].number, axes[place].length)
        if numbers and not free:
            free = [place]
        elif (name := words.pop() if words else "I") in names:
            picks[place] = names.index(name)
        else:
            raise InputError(
                f"{file.name} has the Stokes planes {', '.join(names)}. Choose one with --plane"
            )
    if words:
        raise InputError(f"{file.name} has no Stokes axis for --plane {words[0]}. Give a number")
    if (numbers or bands) and not free:
        raise InputError(f"{file.name} holds a single map, so it has no planes to choose from")
    place = next((p for p in free if kinds[p] == "spectral"), free[-1] if free else 0)
    if numbers and (max(numbers) >= axes[place].length or (len(numbers) > 1 and not bands)):
        raise InputError(
            f"{file.name} has planes 0 to {axes[place].length - 1}: give --plane one of them, or "
            "several together with --sed"
        )
    if bands or numbers:
        chosen = numbers or range(axes[place].length)
        return [(*picks[:place], index, *picks[place + 1 :]) for index in chosen]
    if "spectral" in kinds and "ALL" not in left:
        raise InputError(
            f"the {axes[place].length} planes of {file.name} differ in frequency, wavelength or "
            "velocity, so they are not a stack of independent maps. Give --sed to join them as "
            "bands, --plane N for one of them, or --plane all if they hold independent noise"
        )
    return [tuple(picks)]


def read_layer(file: MapFile, picks: Picks, options: Mapping[str, Any]) -> Layer:
    """Those maps of the file. The options are those of one band, with `pixel` in arcseconds."""
    header, values, notes = file.header_of(picks), file.planes(picks), list[str]()
    if "INJECTED" in header.cards and not options.get("sources"):
        raise InputError(
            f"{file.name} has sources in it, so it is not noise. Give the noise that it was made "
            f"from: {header.text('NOISE')}, with --seed {header.text('SEED')}."
        )
    unit, unit_origin = (spelled(x), "--unit") if (x := options.get("unit")) else header.unit()
    pixels = _pixels(file, options.get("pixel"), notes)
    periodic = options.get("periodic") or header.text("PERIODIC").lower() in ("true", "t", "1")
    beam, beam_origin = None, ""
    if options.get("beam") is not None:
        beam, beam_origin = options["beam"](pixels), "--beam"
    elif pixels and (declared := header.beam(file.beam_table(picks))):
        angles, beam_origin = declared
        if angles.fwhm or periodic:
            beam = GaussianBeam.of_form(angles.form / pixels.side**2).through(pixels.from_north)
    unsure = picks.count(None) and not options.get("sed") and not options.get("plane")
    if unsure and values.shape[0] < _FEW_PLANES:
        notes.append(
            f"The {values.shape[0]} planes of {file.name} were taken as independent maps of one "
            "band. If they are bands of one sky, give --sed; for just one of them, give --plane."
        )
    return Layer(
        name=file.title + _plane_words(file, picks),
        values=values,
        pixels=pixels,
        beam=beam,
        unit=unit,
        frequency=options.get("frequency") or file.frequency(picks),
        label=header.text("BAND") or header.text("FILTER"),
        periodic=bool(periodic),
        sides=own_sides(file, picks, unit, options, notes),
        origins={"array": _array_origin(file), "unit": unit_origin, "beam": beam_origin},
        locate=lambda index: Field(file.name, file.shape, pixels.wcs if pixels else None),
        notes=notes,
    )


def _pixels(file: MapFile, given: float | None, notes: list[str]) -> Pixels | None:
    if given is not None:
        with suppress(InputError):
            if file.pixels is not None:
                origin = f"--pixel, in place of the header's {file.pixels.side:.4g}″"
                return file.pixels.resized(given, origin)
        return Pixels.square(given, "--pixel")
    if file.pixels and (spread := file.pixels.spread) > _NOTED_SPREAD:
        change = f"The projection of {file.name} changes the pixels' sides by up to {spread:.0%}"
        if spread > _MAX_SPREAD:
            raise InputError(
                f"{change}, so no one beam fits the whole map. Cut out a smaller part, such as a "
                "strip in declination, or give --pixel to treat them as square and equal"
            )
        notes.append(f"{change} across the map. The beam is that of its middle.")
    return file.pixels


def _plane_words(file: MapFile, picks: Picks) -> str:
    words = ""
    for axis, index in zip(file.further, picks, strict=True):
        if index is not None and axis.kind == "Stokes":
            words += f", Stokes {file.header.stokes(axis.number, axis.length)[index]}"
        elif index is not None:
            words += f", plane {index}"
    return words


def _array_origin(file: MapFile) -> str:
    chosen = file.stored.member and file.title != file.name and not file.name.endswith("]")
    return "chosen by its name" if chosen else "as given"


def stack(name: str, count: int, layer_of: Callable[[int], Layer]) -> Layer:
    """The maps of that many files as one layer.

    Of many files with a single map each, one is opened only when it is used. It must then have the
    first one's shape and planes.
    """
    first, lock = layer_of(0), threading.Lock()
    if count == 1:
        return first
    lazy = count > FEW_FILES and first.values.shape[0] == 1

    @lru_cache(_KEPT_OPEN)
    def checked(number: int) -> Layer:
        layer = layer_of(number) if number else first
        _check_alike(layer, first)
        if lazy and (layer.values.shape, _kinds(layer)) != (first.values.shape, _kinds(first)):
            raise InputError(
                f"{layer.name} differs from {first.name} in its shape or in its mask, weight or "
                f"error planes. Only a stack of up to {FEW_FILES} files may"
            )
        return layer

    def opened(number: int) -> Layer:
        with lock:
            return checked(number)

    shapes, shared, masks, notes = [], set(_kinds(first)), [], list(first.notes)
    levels = []
    for layer in map(opened, range(1 if lazy else count)):
        shapes.append(layer.values.shape)
        shared &= _kinds(layer)
        levels.append(_weight_level(layer))
        masks += [replace(x, planes=first.values) for k, x in layer.sides.items() if k == "mask"]
    shapes *= count if lazy else 1
    rescale = all(levels) and max(levels) > _ONE_SCALE * min(levels)
    if rescale:
        notes.append("The files' weights are on different scales, so each was scaled to its noise.")

    def stacked(key: str) -> Planes:
        def part(number: int) -> Planes:
            side = opened(number).sides.get(key)
            if side and key == "depth" and rescale:
                return Mapped(side.planes, lambda weights: weights / levels[number])
            return side.planes if side else Constant(1.0, shapes[number])

        return Stacked(part, shapes)

    kept = {key: side for key, side in first.sides.items() if (key, side.kind) in shared}
    kept |= {"mask": masks[0]} if masks else {}
    if lost := [side.text for key, side in first.sides.items() if key not in kept]:
        notes.append(f"Passed over {' and '.join(lost)}, as other files have no such plane.")
    values = Stacked(lambda number: opened(number).values, shapes)
    return replace(
        first,
        name=name,
        values=values,
        periodic=first.periodic and len({shape[2:] for shape in shapes}) == 1,
        sides={
            key: replace(side, planes=stacked(key), origin="each file's own plane")
            for key, side in kept.items()
        },
        locate=lambda index: opened(values.place(index)[0]).locate(0),
        notes=notes,
    )


def _weight_level(layer: Layer) -> float:
    """The typical weight times squared noise, which sets a weight's scale. 0 without weights."""
    if ("depth", "weight") not in _kinds(layer):
        return 0.0
    values, weights = sample(layer.values), sample(layer.sides["depth"].planes)
    squares = np.diff(values) ** 2 * weights[..., 1:]
    return float(np.median(squares[squares > 0])) if (squares > 0).any() else 0.0


def _kinds(layer: Layer) -> set[tuple[str, str | None]]:
    return {(key, side.kind) for key, side in layer.sides.items()}


def _check_alike(layer: Layer, first: Layer) -> None:
    """Refuse a file whose maps cannot share a template with the first file's."""
    both, join = f"{layer.name} and {first.name}", "If they are bands of one sky, give --sed"
    ratio = (layer.frequency or 1) / (first.frequency or 1)
    if layer.label != first.label and layer.label and first.label:
        raise InputError(f"{both} are in different bands ({layer.label}, {first.label}). {join}")
    if layer.frequency and first.frequency and abs(ratio - 1) > _SAME_BAND:
        raise InputError(f"{both} differ in frequency. {join}")
    if layer.unit != first.unit and unit_factor(layer.unit, first.unit) != 1:
        raise InputError(
            f"{layer.name} has BUNIT = {layer.unit or None}, but {first.name} has "
            f"{first.unit or None}. {join}"
        )
    if layer.periodic != first.periodic:
        raise InputError(f"only one of {both} is PERIODIC")
    if not _agree(*(_metric(x.pixels) for x in (layer, first))):
        raise InputError(f"{both} have pixels of different sizes or shapes. {join}")
    if not _agree(*(_form(x.beam) for x in (layer, first))):
        raise InputError(
            f"{both} have beams of different sizes or at different angles. {join}. If the beams "
            "are nearly the same, give one with --beam"
        )


def _metric(pixels: Pixels | None) -> Floats | None:
    """The pixel's size and shape, whichever way it points."""
    return None if pixels is None else pixels.steps.T @ pixels.steps


def _form(beam: Beam | None) -> Floats | None:
    """Second moments of the beam's core, by which two beams are compared."""
    if beam is None or isinstance(beam, GaussianBeam):
        return None if beam is None else beam.form
    return np.eye(2) * beam.fwhm**2


def _agree(first: Floats | None, second: Floats | None) -> bool:
    if first is None or second is None:
        return first is second
    return bool(np.abs(first - second).max() <= _AGREE * np.abs(second).max())
