"""A loop's telemetry, from an AOT file or from arrays, as a stream of frames."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.output import note_input
from pyverify.core.types import Floats, Integers
from pyverify.observability.files import Layout, PathOrValues, name_of, open_values

MAX_FRAMES = 100_000_000
_VALUES_AT_ONCE = 500_000
_SAMPLE = 2000


class Frame(NamedTuple):
    """The arguments of `Watcher.update`."""

    slopes: Floats
    commands: Floats
    dither: Floats | None
    flux: Floats | None
    number: int | None


@dataclass(frozen=True)
class Stream:
    """One quantity over time.

    Attributes:
        name: What to call it in a message.
        values: An array with the frames along its first axis, which may be read on demand.
        numbers: The rising frame counter of each row, if it is known.
    """

    name: str
    values: Any
    numbers: Integers | None = None

    @classmethod
    def open(cls, given: PathOrValues, name: str) -> Stream:
        """From a file or an array."""
        return cls(name_of(given, name), open_values(given, name))

    @property
    def width(self) -> int:
        """The number of values in a frame."""
        return math.prod(self.values.shape[1:])

    def rows(self, first: int, stop: int) -> Floats:
        """These rows, as (frame, value)."""
        return np.asarray(self.values[first:stop], dtype=float).reshape(-1, self.width)

    def at(self, numbers: Integers) -> Floats:
        """The frames with these rising counters. Those that are missing are NaN."""
        assert self.numbers is not None
        first, stop = np.searchsorted(self.numbers, [numbers[0], numbers[-1] + 1])
        frames = np.full((numbers.size, self.width), np.nan)
        present = self.numbers[first:stop]
        wanted = np.isin(present, numbers)
        frames[np.searchsorted(numbers, present[wanted])] = self.rows(first, stop)[wanted]
        return frames


@dataclass(frozen=True)
class Recording:
    """What an AOT file holds of one control loop.

    Attributes:
        streams: The slopes, the commands and, if the file has it for every frame, the flux.
        operator: The interaction matrix as a cube (actuator, axis, subaperture), or None.
        notes: What was chosen or left out.
    """

    streams: dict[str, Stream]
    operator: Floats | None
    notes: list[str] = field(default_factory=list)


class Telemetry:
    """The `slopes`, `commands` and perhaps `dither` and `flux`, checked against an operator."""

    def __init__(self, streams: dict[str, Stream], shape: tuple[int, int], layout: Layout) -> None:
        self._streams = streams
        sensors, actuators = shape
        widths = {"slopes": sensors, "commands": actuators, "dither": actuators}
        for kind, stream in streams.items():
            _check_shape(stream, kind, widths.get(kind), sensors)
        layout.check_image(np.empty(streams["slopes"].values.shape[1:]), "a frame of slopes")
        self._numbers = None
        counters = [stream.numbers for stream in streams.values() if stream.numbers is not None]
        self.frames: int = streams["slopes"].values.shape[0]
        if len(counters) > 1 and streams["commands"].numbers is not None:
            self._numbers = np.union1d(counters[0], streams["commands"].numbers)
            if not np.isin(streams["commands"].numbers, counters[0]).any():
                raise InputError("the slopes and the commands have no frame number in common")
        elif counters:
            self._numbers = counters[0]
        if self._numbers is not None:
            self.frames = self._numbers.size
        if any(s.numbers is None and s.values.shape[0] != self.frames for s in streams.values()):
            lengths = ", ".join(f"{s.values.shape[0]} of {kind}" for kind, s in streams.items())
            raise InputError(
                f"the streams have unequal lengths, in frames: {lengths}. Cut them to the same "
                "frames, and fill a frame that one of them lacks with NaN"
            )
        self._flux_index = _flux_index(streams["flux"], layout) if "flux" in streams else None

    def __iter__(self) -> Iterator[Frame]:
        height = max(_VALUES_AT_ONCE // max(s.width for s in self._streams.values()), 1)
        for first in range(0, self.frames, height):
            stop = min(first + height, self.frames)
            numbers = None if self._numbers is None else self._numbers[first:stop]
            block: dict[str, Any] = {
                kind: stream.rows(first, stop)
                if stream.numbers is None or numbers is None
                else stream.at(numbers)
                for kind, stream in self._streams.items()
            }
            if self._flux_index is not None:
                block["flux"] = block["flux"].take(self._flux_index, axis=1)
            if numbers is not None:
                block["number"] = numbers.tolist()
            absent = [None] * (stop - first)
            yield from map(Frame, *(block.get(kind, absent) for kind in Frame._fields), strict=True)

    def typical_command(self) -> float:
        """The standard deviation over time of the typical actuator's command, or 0."""
        values = self._streams["commands"].values
        sample = np.asarray(values[:: -(-values.shape[0] // _SAMPLE)], dtype=float)
        spread = np.ma.masked_invalid(sample).std(axis=0).compressed()
        return float(np.median(spread[spread > 0])) if spread.any() else 0.0


def _check_shape(stream: Stream, kind: str, width: int | None, sensors: int) -> None:
    shape = tuple(stream.values.shape)
    if not shape or 0 in shape:
        raise InputError(f"{stream.name} holds no frames: its shape is {shape}")
    if shape[0] > MAX_FRAMES:
        raise InputError(f"{stream.name} has {shape[0]:,} frames. The limit is {MAX_FRAMES:,}")
    if width is None and stream.width not in (1, sensors, sensors / 2, sensors / 4):
        raise InputError(
            f"{stream.name} has shape {shape}, but the flux must be (frame, subaperture) or "
            f"(frame, sensor), and there are {sensors} sensors"
        )
    if width not in (None, stream.width):
        item = "sensor" if kind == "slopes" else "coefficient"
        hint = " It looks transposed." if shape[0] == width else " Is this the loop's operator?"
        raise InputError(
            f"{stream.name} has shape {shape}, but the {kind} must be (frame, {item}), and the "
            f"operator has {width} {item}s.{hint}"
        )


def _flux_index(flux: Stream, layout: Layout) -> Integers:
    """Which value of the flux lies behind each sensor.

    The slopes of each axis follow one another, unless the sensor's image has them side by side.
    """
    image, index = layout.image_shape, np.arange(flux.width)
    copies = math.prod(image) // flux.width
    beside = len(image) == 2 and copies == 2 and image[1] % 2 == 0
    shape = tuple(flux.values.shape[1:])
    if beside and (shape[0] == image[0] if len(shape) == 2 else image[1] == 2 * image[0] > 4):
        return np.tile(index.reshape(image[0], -1), copies).ravel()
    return np.tile(index, copies)


def read_aot(path: Path, wanted: str | None) -> Recording:
    """The control loop that is named `wanted`, or else the one with most actuators.

    Images that the file keeps elsewhere, in other files or at a web address, are not followed.
    """
    try:
        import aotpy
    except ImportError:
        raise InputError(
            "reading AOT files needs aotpy: pip install 'pyverify-toolkit[aot]'"
        ) from None
    if not path.is_file():
        raise InputError(f"no such file: {path}", path)
    note_input(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            system = aotpy.AOSystem.read_from_file(path, "fits", externals="ignore")
    except Exception as error:  # aotpy raises many kinds, and lets those of astropy through.
        raise InputError(
            f"cannot read {path} as AOT telemetry: {error}. For plain arrays, give --operator, "
            "--slopes and --commands"
        ) from error
    loops = {
        loop.uid: loop
        for loop in system.loops
        if isinstance(loop, aotpy.ControlLoop)
        and _data(loop.commands) is not None
        and _data(loop.input_sensor.measurements) is not None
    }
    if not loops:
        raise InputError(f"{path} holds no control loop with both its measurements and commands")
    if wanted is not None and wanted not in loops:
        raise unknown_name("control loop", wanted, loops)
    loop = loops[wanted or max(loops, key=lambda uid: loops[uid].commands.data.shape[-1])]
    notes = []
    if wanted is None and len(loops) > 1:
        notes.append(f"Of the loops {', '.join(loops)}, this is {loop.uid}. --loop picks another.")
    sensor = loop.input_sensor
    streams = {
        "slopes": _stream(sensor.measurements, loop, path),
        "commands": _stream(loop.commands, loop, path),
    }
    if _data(sensor.subaperture_intensities) is not None:
        flux = _stream(sensor.subaperture_intensities, loop, path)
        if len(flux.values) == len(streams["slopes"].values):
            streams["flux"] = flux
        else:
            notes.append("The flux is not used, because the file lacks it for some frames.")
    matrix = _data(loop.interaction_matrix)
    if matrix is not None and matrix.ndim != 3:
        raise InputError(
            f"the interaction matrix in {path} has shape {matrix.shape}, but AOT asks for "
            "(subaperture, axis, actuator)"
        )
    return Recording(streams, None if matrix is None else matrix.T, notes)


def _data(image: Any) -> Any:
    return None if image is None else image.data


def _stream(image: Any, loop: Any, path: Path) -> Stream:
    """With the frame numbers of the image or of its loop, if there is a rising one for each row."""
    name = f"{image.name} in {path}"
    for time in image.time, loop.time:
        numbers = np.asarray([] if time is None else time.frame_numbers, dtype=float)
        if numbers.size == len(image.data) and (np.diff(numbers) >= 1).all():
            return Stream(name, image.data, numbers.astype(np.int64))
    return Stream(name, image.data)
