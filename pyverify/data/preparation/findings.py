"""What the user is shown of the preparation: a sentence for each step that acted, and a picture."""

from typing import Literal

from pyverify.core.record import Value

Step = Literal[
    "repeats",
    "sample",
    "counts",
    "clipping",
    "pattern",
    "rim",
    "sources",
    "beam",
    "rounding",
    "holes",
    "edges",
    "offsets",
    "scales",
    "resampling",
    "low-pass",
    "high-pass",
    "lines",
    "floor",
    "depth",
]


class Finding(Value):
    """What one step found in the maps, and what it did about that, in plain words."""

    step: Step
    text: str


class Picture(Value):
    """The numbers behind the page's figures, for the first band of one map and for one source.

    Attributes:
        thumbnail: Rows of block means of the map, in its unit, with None where it has no data.
        masked: The share of each block's data that was left out, from 0 to 1.
        block: The side of a block, in pixels.
        k: Spatial frequencies, in cycles per pixel.
        noise: The noise's variance per mode at each of them. White noise of rms σ has σ².
        source: The source's power at each of them, with a maximum of 1.
        edges: Of the histogram's bins, in standard deviations of the filtered map.
        counts: How many pixels of the filtered map fall in each bin.
    """

    thumbnail: list[list[float | None]]
    masked: list[list[float]]
    block: int
    k: list[float]
    noise: list[float]
    source: list[float]
    edges: list[float]
    counts: list[int]


def plural(count: int, noun: str) -> str:
    """The count with its noun, such as `1 map` or `2,000 maps`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
