"""From the files or arrays that describe an instrument to its verdicts."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pyverify.core.errors import InputError
from pyverify.core.types import Booleans, Floats
from pyverify.observability import Observer, files, inputs
from pyverify.observability.calibration import Calibration, calibration_of, from_repeats, in_modes
from pyverify.observability.files import Layout, PathOrValues
from pyverify.observability.instrument import densified
from pyverify.observability.observation import Observation, record_observation

_FRAMES_CHECKED = 64


@dataclass(frozen=True)
class Given:
    """The inputs of `observe` as they were read, before any mask or product was applied.

    Attributes:
        operator: (sensor, actuator), dense or CSR. It may hold NaN under a mask. For repeated
            calibrations it is their mean.
        mask: True for each actuator in use.
        sensor_mask: True for each sensor in use.
        modes: The basis (actuator, mode) whose modes are typed, or None to type the actuators.
        calibration: The noise of the entries of `operator`, whether stated or estimated.
        layout: How the operator was stored.
        grid: The shape of the mask of the actuators, if that is an image.
    """

    operator: inputs.Matrix
    mask: Booleans
    sensor_mask: Booleans
    modes: inputs.Matrix | None
    calibration: Calibration
    layout: Layout
    grid: tuple[int, ...] | None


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

    def write_reconstructor(self, path: str | PathLike[str], prior: PathOrValues = None) -> None:
        """Write the reconstructor as FITS in the operator's layout, with its masks and errors.

        `prior` is the covariance of the coefficients, or their variances.
        """
        covariance = None if prior is None else files.number_or_values(prior, "the prior")
        reconstructor = self.observer.reconstructor(covariance)
        files.write_reconstructor(Path(path), reconstructor, self.given.layout, self.grid)


def observe(
    operator: PathOrValues,
    *repeats: PathOrValues,
    noise: PathOrValues,
    step: PathOrValues = 1.0,
    threshold: float = 1.0,
    calibration_noise: PathOrValues = None,
    modes: PathOrValues = None,
    mask: PathOrValues = None,
    sensor_mask: PathOrValues = None,
    intensity: PathOrValues = None,
    transpose: bool = False,
) -> Observed:
    """Say which coefficients an instrument measures, and how well.

    The options are those of the command, and each file may be given as an array instead. `repeats`
    are further calibrations of the same instrument: their mean is typed, and their scatter gives
    the calibration noise.
    """
    given = read_instrument(
        operator,
        *repeats,
        calibration_noise=calibration_noise,
        modes=modes,
        mask=mask,
        sensor_mask=sensor_mask,
        transpose=transpose,
    )
    matrix, used, calibration, grid = given.operator, given.mask, given.calibration, given.grid
    steps = files.number_or_values(step, "the step")
    noises = files.number_or_values(noise, "the noise")
    given.layout.check_image(noises, "the noise")
    frames = np.zeros((1, matrix.shape[0]))
    if intensity is not None:
        frames = _read_frames(intensity, given.layout, matrix.shape[0])
        sigma = inputs.positive_each(noises, given.sensor_mask, "the noise", "sensor")
        sample = frames[:: -(-len(frames) // _FRAMES_CHECKED), given.sensor_mask]
        inputs.check_intensities(sample, sigma[given.sensor_mask])
    if given.modes is not None:
        matrix = inputs.finite_copy(matrix, given.sensor_mask, used, "the operator")
        acting = (matrix != 0).sum(axis=0) > 0
        used, grid = np.ones(given.modes.shape[1], dtype=bool), None
        basis = inputs.finite_copy(given.modes, acting, used, "the modal basis").astype(float)
        matrix, calibration = matrix @ basis, in_modes(calibration, basis)
    observer = Observer(
        matrix,
        noise=noises,
        kind="linear" if intensity is None else "intensity",
        step=steps,
        threshold=threshold,
        calibration_noise=calibration,
        mask=used,
        sensor_mask=given.sensor_mask,
        reference=np.ma.masked_invalid(frames).mean(axis=0, dtype=float).filled(0),
        realtime=False,
    )
    observation = record_observation(observer, frames, used)
    return Observed(observation, observer, frames, grid or _image_shape(steps), given)


def read_instrument(
    *operators: PathOrValues,
    calibration_noise: PathOrValues = None,
    modes: PathOrValues = None,
    mask: PathOrValues = None,
    sensor_mask: PathOrValues = None,
    transpose: bool = False,
) -> Given:
    """Read one or more calibrations of an instrument, with what describes them."""
    stacks = [files.read_operators(each, "the operator", transpose=transpose) for each in operators]
    matrices, layout = [matrix for stack, _ in stacks for matrix in stack], stacks[0][1]
    shape = matrices[0].shape
    if any(matrix.shape != shape for matrix in matrices):
        shapes = " and ".join(dict.fromkeys(str(matrix.shape) for matrix in matrices))
        raise InputError(f"repeated calibrations must have one shape, but these have {shapes}")
    actuator_mask, sensors = _read_masks(shape, layout, mask, sensor_mask)
    used = inputs.in_use(actuator_mask, shape[1], "coefficient")
    stated = None
    if calibration_noise is not None:
        stated = files.number_or_values(calibration_noise, "the calibration noise")
        layout.check_image(stated, "the calibration noise")
    if len(matrices) > 1:
        inputs.check_size((len(matrices) * shape[0], shape[1]))
    masked = [inputs.finite_copy(matrix, sensors, used, "the operator") for matrix in matrices]
    operator = matrices[0] if len(masked) == 1 else sum(masked) / len(masked)
    if stated is None and len(masked) > 1:
        calibration = from_repeats([densified(matrix) for matrix in masked])
    else:
        calibration = calibration_of(stated, masked[0], sensors, used)
    basis = None if modes is None else _read_modes(modes, operator)
    return Given(operator, used, sensors, basis, calibration, layout, _image_shape(actuator_mask))


def _image_shape(values: Any) -> tuple[int, ...] | None:
    shape = np.shape(values)
    return shape if len(shape) == 2 and min(shape) > 1 else None


def _read_masks(
    shape: tuple[int, int], layout: Layout, mask: PathOrValues, sensor_mask: PathOrValues
) -> tuple[Any, Booleans]:
    """The mask of the coefficients as stored, and the sensors in use."""
    sensors, coefficients = shape
    first, second = (
        None if each is None else files.read_values(each, "a mask") for each in (mask, sensor_mask)
    )
    if first is not None and first.size not in (sensors, coefficients):
        raise InputError(
            f"the mask has {first.size} values in shape {first.shape}, but there are "
            f"{coefficients} coefficients and {sensors} sensors"
        )
    if first is not None and second is None and first.size != coefficients:
        first, second = None, first
    layout.check_image(second, "the sensor mask")
    return first, inputs.in_use(second, sensors, "sensor")


def _read_frames(given: PathOrValues, layout: Layout, sensors: int) -> Floats:
    """One frame or a stack of them, as (frame, sensor)."""
    values = np.squeeze(files.read_values(given, "the frames"))
    frame = values if values.size in (0, sensors) or values.ndim == 0 else values[0]
    if frame.size != sensors and not (sensors == 1 and values.ndim == 1 and values.size):
        raise InputError(
            f"{files.name_of(given, 'the array of frames')} has shape {values.shape}, but a frame "
            f"has {sensors} values. Give one frame, or a stack with the frames along the first axis"
        )
    layout.check_image(frame, "a frame")
    return values.reshape(-1, sensors)


def _read_modes(given: PathOrValues, matrix: inputs.Matrix) -> inputs.Matrix:
    """A modal basis (actuator, mode) that fits the operator."""
    (basis, *others), _ = files.read_operators(given, "the modal basis")
    sensors, actuators = matrix.shape
    if others or basis.shape[0] != actuators:
        raise InputError(
            f"{files.name_of(given, 'the basis')} holds {basis.shape[1]} modes of {basis.shape[0]} "
            f"values, but the operator has {actuators} coefficients. Give one matrix "
            "(coefficient, mode) or one cube (mode, y, x)"
        )
    if isinstance(basis, np.ndarray) or isinstance(matrix, np.ndarray):
        inputs.check_size((sensors, basis.shape[1]))
    return basis
