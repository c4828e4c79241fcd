"""From a loop's telemetry, in files or arrays, to the health of its actuators and sensors."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pyverify.api.observe import Given, read_instrument
from pyverify.core.errors import InputError
from pyverify.core.output import guarding_inputs
from pyverify.core.progress import track
from pyverify.core.types import Floats
from pyverify.observability import Observer, Watcher, files, inputs
from pyverify.observability.files import PathOrValues
from pyverify.observability.loop.health import LoopHealth
from pyverify.observability.loop.telemetry import Stream, Telemetry, read_aot

_MOMENTS = 200
_LARGEST_DRAWN_ERROR = 0.3
_SHORTEST_MOMENT, _SHORTEST_WINDOW = 32, 512


@dataclass(frozen=True)
class Watched:
    """A loop whose telemetry has been read to its end.

    Attributes:
        health: What it showed.
        watcher: The watcher that read it.
        given: The healthy instrument.
        step: The size of a typical command, which is the default step of the reconstructor.
        timeline: The gains in the frames before each of up to 200 moments, by the moment's frame.
        notes: What was chosen or left out in reading.
    """

    health: LoopHealth
    watcher: Watcher
    given: Given
    step: float
    timeline: dict[int, Floats]
    notes: list[str]

    def observer(self, noise: PathOrValues = None, step: PathOrValues = None) -> Observer:
        """An observer of the instrument as it is in the last frame.

        The `noise` of each sensor is by default what the last 1000 frames showed.
        """
        if self.health.problem is not None:
            raise InputError(f"there is no reconstructor, because {self.health.problem}")
        measured = self.watcher.noise()
        typical = np.median(measured[measured > 0]) if measured.any() else 0.0
        observer = Observer(
            self.given.operator,
            noise=np.where(measured > 0, measured, typical)
            if noise is None
            else files.number_or_values(noise, "the noise"),
            step=self.step if step is None else files.number_or_values(step, "the step"),
            calibration_noise=self.given.calibration,
            mask=self.given.mask,
            sensor_mask=self.given.sensor_mask,
            realtime=False,
        )
        self.watcher.correct(observer)
        return observer

    def write_reconstructor(
        self,
        path: str | PathLike[str],
        prior: PathOrValues = None,
        noise: PathOrValues = None,
        step: PathOrValues = None,
    ) -> None:
        """Write the reconstructor of that observer, as `observe` does."""
        covariance = None if prior is None else files.number_or_values(prior, "the prior")
        reconstructor = self.observer(noise, step).reconstructor(covariance)
        files.write_reconstructor(Path(path), reconstructor, self.given.layout, self.given.grid)


@guarding_inputs()
def watch(
    telemetry: str | PathLike[str] | None = None,
    *,
    reconstructor: str | PathLike[str] | None = None,
    prior: PathOrValues = None,
    noise: PathOrValues = None,
    step: PathOrValues = None,
    **options: Any,
) -> LoopHealth:
    """Find each actuator's gain, the lost and frozen sensors, and when each fault began.

    Give an AOT file, or the `operator`, `slopes` and `commands` as files or arrays, with the
    `dither` and `flux` if there are any. The other options are those of the command.
    """
    files.check_export(None if reconstructor is None else Path(reconstructor), prior)
    watched = follow(telemetry, **options)
    if reconstructor is not None:
        watched.write_reconstructor(reconstructor, prior, noise, step)
    return watched.health


def follow(
    telemetry: str | PathLike[str] | None = None,
    *,
    operator: PathOrValues = None,
    slopes: PathOrValues = None,
    commands: PathOrValues = None,
    dither: PathOrValues = None,
    flux: PathOrValues = None,
    loop: str | None = None,
    delay: float | None = None,
    calibration_noise: PathOrValues = None,
    mask: PathOrValues = None,
    sensor_mask: PathOrValues = None,
    transpose: bool = False,
) -> Watched:
    """Read the telemetry until the delay is found, and then all of it from the first frame."""
    streams, notes = {}, []
    if telemetry is not None:
        recording = read_aot(Path(telemetry), loop)
        streams, notes = dict(recording.streams), recording.notes
        if operator is None:
            operator, transpose = recording.operator, False
    arrays = {"slopes": slopes, "commands": commands, "dither": dither, "flux": flux}
    for kind, values in arrays.items():
        if values is not None:
            streams[kind] = Stream.open(values, f"the array of {kind}")
    missing = [f"--{kind}" for kind in ("slopes", "commands") if kind not in streams]
    if operator is None or missing:
        wanted = " and ".join(["--operator"] * (operator is None) + missing)
        where = "give an AOT file, or" if telemetry is None else f"{telemetry} lacks a matrix: give"
        raise InputError(f"{where} {wanted}")
    given = read_instrument(
        operator,
        calibration_noise=calibration_noise,
        mask=mask,
        sensor_mask=sensor_mask,
        transpose=transpose,
    )
    frames = Telemetry(streams, given.operator.shape, given.layout)
    matrix = inputs.finite_copy(given.operator, given.sensor_mask, given.mask, "the operator")
    watcher = Watcher(matrix, delay=delay, calibration_noise=given.calibration)
    timeline = _feed(watcher, frames, until_found=True)
    if watcher.response is not None:
        found = watcher.response
        watcher = Watcher(matrix, delay=delay, response=found, calibration_noise=given.calibration)
        timeline = _feed(watcher, frames, until_found=False)
    return Watched(watcher.result(), watcher, given, frames.typical_command(), timeline, notes)


def _feed(watcher: Watcher, frames: Telemetry, *, until_found: bool) -> dict[int, Floats]:
    timeline, stream = {}, iter(frames)
    length = max(-(-frames.frames // _MOMENTS), _SHORTEST_MOMENT)
    moments = range(-(-frames.frames // length))
    for _ in moments if until_found else track(moments, "Reading the telemetry", len(moments)):
        for _, (slopes, commands, dither, flux, number) in zip(range(length), stream, strict=False):
            watcher.update(slopes, commands, dither=dither, flux=flux, number=number)
            if until_found and watcher.response is not None:
                return {}
        gain, error = watcher.recent_gains(max(length, _SHORTEST_WINDOW))
        timeline[watcher.frames] = np.where(error < _LARGEST_DRAWN_ERROR, gain, np.nan)
    return timeline
