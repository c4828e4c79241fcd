"""From the files that describe an instrument to its verdicts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.errors import InputError
from pyverify.core.types import Booleans, Floats
from pyverify.data.arrays import split_selector
from pyverify.observability import Observer, inputs
from pyverify.observability.files import Source, StoredOperator, read_operator, read_values
from pyverify.observability.observation import Observation, record_observation


@dataclass(frozen=True)
class Given:
    """The inputs of `observe` as they were read, before any mask or product was applied.

    Attributes:
        operator: (sensor, actuator), dense or CSR. It may hold NaN under a mask.
        mask: True for each actuator in use.
        sensor_mask: True for each sensor in use.
        modes: The basis (actuator, mode) whose modes are typed, or None to type the actuators.
        calibration_noise: The noise of an entry of `operator` for each sensor, whether it was
            stated or estimated. It is None for an operator that is taken as exact.
    """

    operator: inputs.Matrix
    mask: Booleans
    sensor_mask: Booleans
    modes: inputs.Matrix | None
    calibration_noise: Floats | None


@dataclass(frozen=True)
class Observed:
    """The result of `observe`.

    Attributes:
        observation: The verdicts.
        observer: The observer that gave them.
        frames: The frames that it typed, as (frame, sensor), with the values that were read.
        grid: The shape in which the coefficients are drawn, if a mask or their steps gave one.
        given: The other inputs. The noise, steps and threshold are in `observer.instrument`.
    """

    observation: Observation
    observer: Observer
    frames: Floats
    grid: tuple[int, ...] | None
    given: Given


def observe(
    operator: Source,
    *,
    noise: float | Source,
    step: float | Source = 1.0,
    threshold: float = 1.0,
    calibration_noise: float | None = None,
    modes: Source | None = None,
    mask: Source | None = None,
    sensor_mask: Source | None = None,
    intensity: Source | None = None,
    transpose: bool = False,
) -> Observed:
    """Type the coefficients of the operator in a file. The options are those of the command."""
    stored = read_operator(operator, inputs.check_size, transpose=transpose)
    matrix = inputs.as_matrix(stored.matrix)
    actuator_mask, sensors = _read_masks(stored, mask, sensor_mask)
    used = inputs.in_use(actuator_mask, matrix.shape[1], "coefficient")
    steps, noises = _number_or_values(step), _number_or_values(noise)
    _check_orientation(noises, stored, "the noise")
    frames = np.zeros((1, sensors.size)) if intensity is None else _read_frames(intensity, stored)
    calibration: ArrayLike | None = calibration_noise
    basis = None if modes is None else _read_modes(modes, matrix)
    by_sensor = None if calibration_noise is None else np.full(sensors.size, calibration_noise)
    given = Given(matrix, used, sensors, basis, by_sensor)
    if basis is not None:
        matrix = inputs.finite_copy(matrix, sensors, used, "the operator")
        matrix, mixing = _in_modes(matrix, basis)
        actuator_mask, used = None, np.ones(matrix.shape[1], dtype=bool)
        if calibration_noise is not None:
            calibration = inputs.positive(calibration_noise, "the calibration noise") * mixing[None]
    observer = Observer(
        matrix,
        noise=noises,
        kind="linear" if intensity is None else "intensity",
        step=steps,
        threshold=threshold,
        calibration_noise=calibration,
        mask=used,
        sensor_mask=sensors,
        reference=np.ma.masked_invalid(frames).mean(axis=0, dtype=float).filled(0),
    )
    shapes = (np.shape(image) for image in (actuator_mask, steps) if image is not None)
    grid = next((shape for shape in shapes if len(shape) == 2 and min(shape) > 1), None)
    return Observed(record_observation(observer, frames, used), observer, frames, grid, given)


def _number_or_values(given: float | Source) -> Any:
    try:
        return float(given)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        if not split_selector(str(given))[0].exists():
            raise InputError(f"{str(given)!r} is neither a plain number nor a file") from None
        return read_values(str(given))


def _check_orientation(values: Any, stored: StoredOperator, name: str) -> None:
    """Refuse an image of the sensors that has the right size but the wrong shape."""
    shape, image = np.squeeze(values).shape, tuple(n for n in stored.image_shape if n > 1)
    if len(shape) == len(image) == 2 and shape != image and math.prod(shape) == math.prod(image):
        raise InputError(f"{name} has shape {shape}, but the operator's images have shape {image}")


def _read_masks(
    stored: StoredOperator, mask: Source | None, sensor_mask: Source | None
) -> tuple[Any, Booleans]:
    """The mask of the coefficients as stored, and the sensors in use."""
    sensors, coefficients = stored.matrix.shape
    first, second = (None if path is None else read_values(path) for path in (mask, sensor_mask))
    if first is not None and first.size not in (sensors, coefficients):
        raise InputError(
            f"the mask has {first.size} values in shape {first.shape}, but there are "
            f"{coefficients} coefficients and {sensors} sensors"
        )
    if first is not None and second is None and first.size != coefficients:
        first, second = None, first
    _check_orientation(second, stored, "the sensor mask")
    return first, inputs.in_use(second, sensors, "sensor")


def _read_frames(source: Source, stored: StoredOperator) -> Floats:
    """One frame or a stack of them, as (frame, sensor)."""
    values, sensors = np.squeeze(read_values(source)), stored.matrix.shape[0]
    frame = values if values.size in (0, sensors) or values.ndim == 0 else values[0]
    if frame.size != sensors and not (sensors == 1 and values.ndim == 1 and values.size):
        raise InputError(
            f"{source} has shape {values.shape}, but a frame has {sensors} values. "
            "Give one frame, or a stack with the frames along the first axis"
        )
    _check_orientation(frame, stored, "a frame")
    return values.reshape(-1, sensors)


def _read_modes(source: Source, matrix: inputs.Matrix) -> inputs.Matrix:
    """A modal basis (actuator, mode) that fits the operator."""
    basis = inputs.as_matrix(read_operator(source, inputs.check_size, transpose=False).matrix)
    sensors, actuators = matrix.shape
    if basis.shape[0] != actuators:
        raise InputError(
            f"{source} holds {basis.shape[1]} modes of {basis.shape[0]} values, but the operator "
            f"has {actuators} coefficients. Give (coefficient, mode) or (mode, y, x)"
        )
    if isinstance(basis, np.ndarray) or isinstance(matrix, np.ndarray):
        inputs.check_size((sensors, basis.shape[1]))
    return basis


def _in_modes(matrix: inputs.Matrix, basis: inputs.Matrix) -> tuple[inputs.Matrix, Floats]:
    """The operator on a modal basis, and how much calibration noise each mode gathers."""
    acting = (matrix != 0).sum(axis=0) > 0
    every_mode = np.ones(basis.shape[1], dtype=bool)
    basis = inputs.finite_copy(basis, acting, every_mode, "the modal basis").astype(float)
    mixing = np.sqrt((basis * basis).sum(axis=0))
    return matrix @ basis, np.where(mixing > 0, mixing, 1)
