"""The steps, in order, that turn a user's maps into a sample for the ladder."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pyverify.core.beams import NO_BEAM, Beam
from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.grid import Grid, power
from pyverify.core.seeds import stream
from pyverify.core.templates import Template
from pyverify.core.threads import chunks, serial_blas, thread_map
from pyverify.core.types import Complexes, Floats, Integers
from pyverify.data.dataset import Dataset
from pyverify.data.preparation import cleaning, depth, prewhitening, resampling, tiles
from pyverify.data.preparation.apodisation import mask_apodised
from pyverify.data.preparation.selection import Selection, select
from pyverify.data.preparation.spectrum import CHUNK, half_periodograms, smooth_spectrum
from pyverify.data.preparation.tiles import MAX_WHOLE_PIXELS, MIN_GROUPS, Tiles
from pyverify.data.preparation.usable_modes import (
    emptied_modes,
    resolved_modes,
    subtracted_modes,
)
from pyverify.noise.samples import StoredSample


def prepare(
    maps: Dataset,
    templates: Sequence[Template],
    *,
    effort: Effort = Effort.STANDARD,
    seed: int = 0,
    keep_sources: bool = False,
) -> StoredSample:
    """Clean, tile and whiten the maps. The sample's notes say what was done to them."""
    beam = maps.bands[0].beam or NO_BEAM
    pixels = effort.pick(2**23, 2**26, 2**27)
    chosen = select(maps, pixels, seed)
    fields, notes = chosen.fields, chosen.notes
    step = cleaning.quantum(fields)
    processing = cleaning.find_processing(fields, step)
    _remove_signal(chosen, maps, keep_sources=keep_sources)
    if len(lattice := resampling.first_lattice(fields)):
        resampling.check_repeats_are_even(fields[0])

    scale = float(np.std(cleaning.sample_values(fields)))
    fields /= scale
    periodic = (
        maps.periodic
        and len(fields) >= MIN_GROUPS
        and fields[0].size <= MAX_WHOLE_PIXELS
        and not any(np.isnan(field).any() for field in fields)
    )
    # The finite filter's normal equations square the range of the spectrum.
    dither = max(cleaning.DITHER_PER_STEP * step / scale, 0 if periodic else 1e-5)
    cleaning.dither(fields, dither, seed)

    with serial_blas():
        if periodic:
            pieces, grid = None, Grid(maps.shape)
            values, gain = fields, np.ones(grid.mode_shape)
            halves = half_periodograms(grid, len(fields), lambda rows: (fields[rows], len(rows)))
        else:
            width = max(template.width(beam) for template in templates)
            pieces, taps = _tile(chosen, beam, width, lattice, pixels, seed)
            grid = Grid((pieces.block.shape[0], pieces.block.shape[1]))
            values, gain = (
                pieces.values,
                np.maximum(prewhitening.taps_transfer(taps, grid) ** 2, 1e-12),
            )
            halves = half_periodograms(grid, len(values), _tapered(pieces))

    kept = ~emptied_modes(halves.mean(axis=0) / gain, grid)
    kept &= ~subtracted_modes(processing, grid, periodic=periodic)
    if not kept.all():
        notes.append(
            f"Dropped {grid.total(~kept):.0f} of {grid.size} modes, from the noise and the source, "
            "because an offset or a filter had emptied them."
        )
    if len(lattice):
        kept &= resampling.original_modes(lattice, grid)
        notes.append(
            f"The maps were interpolated from a grid about {1 / np.hypot(*lattice.T).min():.2g} "
            "times coarser. Kept only the modes that it had."
        )
    spectrum = smooth_spectrum(halves, len(values), grid, kept)
    kept &= resolved_modes(spectrum / gain, kept, dither, power(beam.transfer(grid)), notes)

    whitening = np.where(kept, spectrum**-0.5, 0)
    modes = np.empty((len(values), *grid.mode_shape), np.complex64)
    for rows in chunks(range(len(values)), CHUNK):
        modes[rows] = grid.forward(values[rows]) * whitening
    origins = chosen.origins if pieces is None else _absolute(chosen, pieces)
    if processing.scales:
        _level_maps(modes, origins[:, 0], pieces)
        notes.append(
            "Each map was divided by its own scatter or range, which makes even Gaussian noise "
            "differ in level. The levels were made equal again, so a real difference is lost too."
        )
    by_map = len(np.unique(origins[:, 0])) >= MIN_GROUPS
    weights = _weights(maps, grid, float(grid.total(kept)) / grid.size, modes, pieces, origins)
    return StoredSample(
        grid=grid,
        kept=kept[None],
        modes=modes[:, None],
        groups=origins[:, 0] if by_map else np.arange(len(modes)),
        sources=lambda template: maps.source(template, grid) * whitening * gain**0.5 / scale,
        fade=None if pieces is None else pieces.fade,
        block=None if pieces is None else pieces.block,
        weights=None if weights is None else weights[:, None],
    )


def _remove_signal(chosen: Selection, maps: Dataset, *, keep_sources: bool) -> None:
    fields, notes, beam = chosen.fields, chosen.notes, maps.bands[0].beam or NO_BEAM
    if cleaning.remove_mean(fields):
        notes.append("The maps share a pattern. It is not noise, so their mean map was subtracted.")
    if mask_apodised(chosen, maps.shape):
        notes.append("The maps fade out towards their edge, so that apodised rim was left out.")
    if len(maps) == 1 and not keep_sources:
        found = sum(thread_map(lambda field: cleaning.mask_sources(field, beam.fwhm), fields))
        notes.append(
            f"Masked {found} detected source{'s' * (found != 1)} above "
            f"{cleaning.DETECTION_SIGMAS} robust sigma."
        )
    if not any(np.isfinite(field).any() for field in fields):
        raise InputError("no valid area is left once sources and the faded rim are masked")
    fields -= np.mean(cleaning.sample_values(fields))


def _tile(
    chosen: Selection, beam: Beam, width: float, lattice: Floats, pixels: int, seed: int
) -> tuple[Tiles, Floats]:
    fields, rng = chosen.fields, stream(seed, "tiles")
    side = min(fields.shape[1:])
    radius = min(side // 8, int(np.clip(1.5 * beam.fwhm + 2, 6, 12)))
    margin = min(6, side // 8)
    chosen.notes.append(
        f"Scored only positions at least {radius + margin} px from edges and holes."
    )
    try:
        wanted = partial(resampling.original_modes, lattice) if len(lattice) else None
        taps = prewhitening.fit_taps(fields, radius, rng, wanted)
        prewhitening.apply_taps(fields, taps)
        pieces = tiles.cut(fields, width, margin, pixels, rng)
        if len(pieces.values) < MIN_GROUPS:
            raise InputError(
                f"too little data: an error needs {MIN_GROUPS} independent maps or blocks, and "
                f"there are {len(pieces.values)}"
            )
    except InputError as error:
        raise InputError(
            f"{error}. {' '.join(chosen.notes)} Give more maps, larger ones, or ones with fewer "
            "scattered holes, or a smaller template."
        ) from error
    return pieces, taps


def _tapered(pieces: Tiles) -> Callable[[range], tuple[Floats, float]]:
    bell = np.outer(*(np.sin(np.pi * (np.arange(n) + 0.5) / n) ** 0.5 for n in pieces.block.shape))

    def read(rows: range) -> tuple[Floats, float]:
        taper = pieces.fade[rows] * bell
        return pieces.values[rows] * taper, float(np.square(taper).mean(axis=(1, 2)).sum())

    return read


def _level_maps(modes: Complexes, owners: Integers, pieces: Tiles | None) -> None:
    """Give the whitened tiles of each map one level, and keep its mean."""
    powers = np.array([power(tile).sum() for tile in modes])
    areas = np.ones(len(modes)) if pieces is None else np.count_nonzero(pieces.values, axis=(1, 2))
    _, owners = np.unique(owners, return_inverse=True)
    levels = np.bincount(owners, powers) / np.bincount(owners, areas)
    modes *= np.sqrt(levels.mean() / levels)[owners, None, None]


def _absolute(chosen: Selection, pieces: Tiles) -> np.ndarray:
    return np.asarray(chosen.origins[pieces.origins[:, 0]] + pieces.origins * [0, 1, 1])


def _weights(
    maps: Dataset,
    grid: Grid,
    share: float,
    modes: Complexes,
    pieces: Tiles | None,
    origins: np.ndarray,
) -> Floats | None:
    shape = (len(modes), *grid.shape)
    known = np.broadcast_to(np.float32(1), shape) if pieces is None else pieces.fade
    places = np.unique(origins[:, 1:], axis=0, return_inverse=True)[1].ravel()
    whitened = np.empty(shape, np.float32)
    for rows in chunks(range(len(modes)), CHUNK):
        whitened[rows] = grid.inverse(modes[rows])
    with serial_blas():
        variance = depth.local_variance(whitened, known, places, share)
    given = None
    if maps.depth is not None:
        plane = maps.depth.read(0, slice(None), slice(None))[0]
        given, unit = whitened, np.nanmax(plane)
        for tile, origin in zip(given, origins, strict=True):
            tile[:] = tiles.extract(plane, origin[1:], grid.shape) / unit
    return depth.weight_maps(variance, known, given, share)
