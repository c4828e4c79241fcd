"""Measure sources in a real map: their mean flux, a flux for each, or a map of the evidence."""

import math
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from pyverify.core.effort import Effort
from pyverify.core.errors import InputError
from pyverify.core.lengths import to_pixels
from pyverify.core.output import guarding_inputs
from pyverify.core.templates import Template
from pyverify.data.catalogues import (
    Catalogue,
    CatalogueLike,
    check_table_destination,
    read_catalogue,
    write_catalogue,
)
from pyverify.data.dataset import Dataset
from pyverify.data.images import check_image_destination, write_images
from pyverify.data.reading import MapOptions, MapsLike, read_dataset
from pyverify.data.shapes import TemplateLike
from pyverify.data.weights import check_destination, read_weights, write_weights
from pyverify.photometry.answers import filter_map, measure_catalogue, stack_catalogue
from pyverify.photometry.fluxes import Meter
from pyverify.photometry.groups import SCATTER
from pyverify.photometry.result import FilteredMaps, Measurement, Stack
from pyverify.photometry.scoring import Scorer, Scoring

Name = str | PathLike[str]
THRESHOLD = 5.0


@guarding_inputs()
def stack(
    maps: MapsLike,
    at: CatalogueLike,
    by: str | None = None,
    template: TemplateLike = "compact",
    *,
    scatter: float = SCATTER,
    linear: bool = False,
    score: Name | None = None,
    save_score: Name | None = None,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    **map_options: Unpack[MapOptions],
) -> Stack:
    """The mean flux of each group in a catalogue, beside the matched filter's.

    Args:
        maps: A file or an array, or several: different fields, or with `sed` bands of one.
        at: The catalogue: a file, a table, a dict of columns, a `SkyCoord`, or rows of (x, y).
        by: The column whose values make the groups. All groups are fitted together.
        template: The sources' shape.
        scatter: The most that the fluxes within a group are taken to scatter, in dex.
        linear: Use the matched filter alone.
        score: A file from `save_score`, to use in place of a score that is fitted on these maps.
        save_score: Write the score to this file.
        effort: How much of a large map the score is fitted on, and with which rungs.
        seed: The same seed gives the same result, whatever the number of threads.
        map_options: `beam`, `pixel`, `mask`, `depth`, `sed`, `null` and the others of `ceiling`.

    Raises:
        InputError: With a message that names the cause.
    """
    if not 0 <= scatter <= 2:
        raise InputError(f"--scatter must be from 0 to 2 dex, not {scatter}", scatter)
    scoring = _scoring(linear, score, save_score, effort, seed)
    catalogue, (dataset, shape) = read_catalogue(at), _read(maps, template, map_options)
    result = stack_catalogue(dataset, shape, catalogue, by, scoring, scatter)
    _save(scoring, save_score)
    return result


@guarding_inputs()
def measure(
    maps: MapsLike,
    at: CatalogueLike,
    template: TemplateLike = "compact",
    *,
    output: Name | None = None,
    position_error: str | None = None,
    linear: bool = False,
    score: Name | None = None,
    save_score: Name | None = None,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    **map_options: Unpack[MapOptions],
) -> Measurement:
    """A flux, an error and a flag for each row of a catalogue, fitted with its neighbours.

    The other arguments are those of `stack`.

    Args:
        output: Write the table to this file, in the format that its name ends in.
        position_error: The rms error of the positions along each axis, such as `"2arcsec"`. The
            default is 12% of the beam's FWHM.
    """
    if output is not None:
        check_table_destination(Path(output))
    scoring = _scoring(linear, score, save_score, effort, seed)
    catalogue, (dataset, shape) = read_catalogue(at), _read(maps, template, map_options)
    offset = None if position_error is None else to_pixels(str(position_error), dataset.pixel)
    result, table = measure_catalogue(dataset, catalogue, Meter(shape, scoring, offset))
    if output is not None:
        write_catalogue(Path(output), table)
    _save(scoring, save_score)
    return result


@guarding_inputs()
def filter(
    maps: MapsLike,
    template: TemplateLike = "compact",
    *,
    output: Name | None = None,
    peaks: Name | bool | None = None,
    threshold: float = THRESHOLD,
    linear: bool = False,
    score: Name | None = None,
    save_score: Name | None = None,
    effort: Effort | str = Effort.STANDARD,
    seed: int = 0,
    **map_options: Unpack[MapOptions],
) -> FilteredMaps:
    """Maps of the matched filter's amplitude, of its error, and of the score's significance.

    The other arguments are those of `stack`.

    Args:
        output: Write the three maps to this FITS file, with the input's sky coordinates.
        peaks: True to list the peaks over `threshold`, or a file to write that list to as well.
        threshold: In σ.
    """
    if not 1 <= threshold < math.inf:
        raise InputError(f"--threshold is in σ, and must be 1 or more, not {threshold}", threshold)
    table = None if peaks is None or isinstance(peaks, bool) else Path(peaks)
    if table is not None:
        check_table_destination(table)
    if output is not None:
        check_image_destination(Path(output))
        if table is not None and table.resolve() == Path(output).resolve():
            raise InputError(f"the maps and the peaks cannot both go to {output}", output)
    scoring = _scoring(linear, score, save_score, effort, seed)
    dataset, shape = _read(maps, template, map_options)
    result = filter_map(dataset, shape, scoring, threshold if peaks else None)
    if output is not None:
        planes = {
            "AMPLITUDE": (result.amplitude, result.unit),
            "ERROR": (result.error, result.unit),
            "SIGNIFICANCE": (result.significance, ""),
        }
        cards: dict[str, Any] = {"TEMPLATE": result.template, "SEED": seed, "JYPEAK": result.jansky}
        write_images(Path(output), planes, dataset.field(0).wcs, cards)
    if table is not None:
        write_catalogue(table, Catalogue("peaks", result.peaks))
    _save(scoring, save_score)
    return result


def _read(maps: MapsLike, template: TemplateLike, options: MapOptions) -> tuple[Dataset, Template]:
    if unknown := options.keys() - MapOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    dataset = read_dataset(maps, options, sources=True)
    return dataset, dataset.templates([template])[0]


def _scoring(
    linear: bool, saved: Name | None, destination: Name | None, effort: Effort | str, seed: int
) -> Scoring:
    if linear + (saved is not None) + (destination is not None) > 1:
        raise InputError("give only one of --linear, --score and --save-score")
    if destination is not None:
        check_destination(Path(destination))
    scorer = None if saved is None else Scorer.restore(*read_weights(Path(saved)), str(saved))
    return Scoring(Effort(effort), seed, linear, scorer, required=destination is not None)


def _save(scoring: Scoring, destination: Name | None) -> None:
    if destination is not None:
        assert scoring.scorer is not None
        write_weights(Path(destination), *scoring.scorer.state())
