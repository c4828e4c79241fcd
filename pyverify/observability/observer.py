"""The observer: set up once from an operator, then asked about every frame."""

import threading
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability import inputs
from pyverify.observability.drift import Drift, measure_drift
from pyverify.observability.instrument import Instrument, best_storage
from pyverify.observability.kernels.terms import aligned_zeros
from pyverify.observability.light import read_light
from pyverify.observability.losses import vouch
from pyverify.observability.provenance import Provenance, TypedEstimate, Types
from pyverify.observability.state import State
from pyverify.observability.unseen import Unseen

_KINDS = ("linear", "intensity")
_READ_IN_PLACE = frozenset(np.dtype(code) for code in "fdbBhHiIlL")
_CODES = np.dtype(np.uint8)


class _Scratch(threading.local):
    """Working space, of which each calling thread gets its own."""

    def __init__(self, sensors: int, coefficients: int) -> None:
        self.arrays = (
            aligned_zeros(1, sensors)[0],
            np.zeros(coefficients),
            np.zeros(coefficients, dtype=_CODES),
        )


class Observer:
    """Types each coefficient of an instrument as measured or not, frame by frame.

    Any thread may call any method at any time.

    Args:
        operator: A, as (measurement, coefficient): an array or a scipy.sparse matrix. It is copied.
        noise: The standard deviation σ of a measurement: one value, or one for each sensor.
        kind: `linear` for frames y = Ax, or `intensity` for y = (Ax)².
        step: The change δ worth detecting, in the coefficients' units: one value, or one each.
        threshold: The least response that counts, in units of the noise.
        calibration_noise: The standard deviation of an entry of A: one value, one for each
            sensor, or one for each coefficient in shape (1, coefficients).
        mask: 1 for each coefficient in use. The others are held at zero, and are `no-signal`.
        sensor_mask: 1 for each sensor in use.
        reference: The intensities at which confounding is judged. The default is (A∘A)δ².
    """

    def __init__(
        self,
        operator: Any,
        *,
        noise: ArrayLike,
        kind: Literal["linear", "intensity"] = "linear",
        step: ArrayLike = 1.0,
        threshold: float = 1.0,
        calibration_noise: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        sensor_mask: ArrayLike | None = None,
        reference: ArrayLike | None = None,
    ) -> None:
        if kind not in _KINDS:
            raise unknown_name("kind of instrument", kind, _KINDS)
        matrix = inputs.as_matrix(operator)
        self.shape: tuple[int, int] = matrix.shape
        self._frame_shape, self._out_shape = self.shape[:1], self.shape[1:]
        self._sensors = sensors = inputs.in_use(sensor_mask, self.shape[0], "sensor")
        self._coefficients = used = inputs.in_use(mask, self.shape[1], "coefficient")
        instrument = Instrument(
            noise=inputs.positive_each(noise, sensors, "the noise", "sensor"),
            step=inputs.positive_each(step, used, "the step", "coefficient"),
            threshold=inputs.positive(threshold, "the threshold"),
            intensity=kind == "intensity",
            calibration=inputs.calibration_factors(calibration_noise, sensors, used),
            operator=best_storage(inputs.finite_copy(matrix, sensors, used, "the operator")),
        )
        self._state = State.build(instrument, self._reference(reference))
        self._changing = threading.Lock()
        self._scratch = _Scratch(*self.shape)
        self._last_light = self._scratch.arrays[0]

    @classmethod
    def from_model(cls, forward: Callable[[Any], Any], state: Any, **options: Any) -> Self:
        """The linear observer of a differentiable torch model, whose verdicts hold near `state`."""
        from pyverify.observability.jacobian import jacobian  # Imports torch, which is slow.

        if options.get("kind", "linear") != "linear":
            raise InputError("a model's Jacobian is a linear instrument: leave out `kind`")
        return cls(jacobian(forward, state), **options)

    @property
    def instrument(self) -> Instrument:
        """The checked operator, noise, steps and threshold now in force. Do not write to them."""
        return self._state.instrument

    @property
    def kernel(self) -> str:
        """`banded`, `sparse` or `dense`: the kernel that the operator's structure selected."""
        return self._state.kernel.name

    @property
    def unseen(self) -> Unseen:
        """The unseen combinations on the sensors of the last `refresh`, found on first use."""
        return self._state.unseen

    @property
    def sign_groups(self) -> list[Integers]:
        """The sets of coefficients whose common sign is never shown. Empty if linear."""
        return self._state.latest.sign_groups

    def classify(self, frame: ArrayLike, *, out: Types | None = None) -> Types:
        """The `Provenance` code of each coefficient. A sensor that is not finite is lost.

        With a flat native array for `frame` and a contiguous uint8 `out`, no array is allocated.
        The first call for each type of frame compiles, and the first on each thread allocates.
        """
        if not (
            type(frame) is np.ndarray
            and frame.shape == self._frame_shape
            and frame.dtype in _READ_IN_PLACE
        ):
            frame = self._frame(frame)
        if out is None:
            out = np.empty(self._out_shape, dtype=_CODES)
        elif not (
            type(out) is np.ndarray
            and out.shape == self._out_shape
            and out.dtype is _CODES
            and out.flags.writeable
        ):
            raise InputError(f"`out` must be a writable uint8 array of shape {self._out_shape}")
        elif not out.flags.c_contiguous:
            out[:] = self.classify(frame)
            return out
        state = self._state
        light, load, types = self._scratch.arrays
        gain, scale, dark = state.instrument.exposure
        summary = read_light(frame, gain, scale, dark, light)
        self._last_light = light
        if not summary[0]:
            types = state.complete.margins.types
            if not state.instrument.intensity:
                out[:] = types
                return out
        elif not vouch(state.latest.margins, light, load, types):
            vouch(state.complete.margins, light, load, types)
        state.kernel(light, summary, types, out)
        return out

    def responses(self, frames: ArrayLike | None = None) -> Floats:
        """How far a step moves the data, in units of the noise, for each coefficient.

        Give one frame, or a stack (frame, sensor) for a row each. The default is the reference
        frame, on the sensors of the last `refresh`. This is exact, and is not for the loop.
        """
        state = self._state
        lit, dark = state.instrument.powers(self._light(state, frames))
        return np.sqrt(lit + dark) * state.instrument.threshold

    def smallest_steps(self, frames: ArrayLike | None = None) -> Floats:
        """The step at which each response reaches the threshold, with `frames` as in `responses`.

        It is infinite for a column that is zero, or no larger than its calibration noise.
        """
        state = self._state
        instrument = state.instrument
        lit, dark = instrument.powers(self._light(state, frames))
        # Scaling the step by t gives the power dark·t² if linear, and lit·t² + dark·t⁴ if not.
        slope = (lit + np.hypot(lit, 2 * np.sqrt(dark))) / 2 if instrument.intensity else dark
        with np.errstate(divide="ignore"):
            return instrument.step / np.sqrt(slope * state.latest.real)

    def typed(self, estimator: Callable[[Any], Any]) -> Callable[[Any], TypedEstimate]:
        """Wrap a function from a frame to the coefficients, so that it returns their types too."""

        def estimate(frame: Any) -> TypedEstimate:
            types = self.classify(frame)
            values = inputs.real_array(estimator(frame), "the estimate")
            flat = inputs.one_each(values, types.size, "the estimate", "coefficient")
            hidden = (types != Provenance.MEASURED) | ~np.isfinite(flat)
            masked = np.ma.MaskedArray(values, hidden.reshape(values.shape), copy=True)
            return TypedEstimate(masked, types.reshape(values.shape))

        return estimate

    def refresh(
        self, frame: ArrayLike | None = None, *, reference: ArrayLike | None = None
    ) -> None:
        """Analyse again without the sensors lost in `frame`, or in the last frame classified.

        No coefficient is then `unverified` in a frame that lacks just those sensors. A new
        `reference` moves the analysis of an intensity instrument to that frame.
        """
        lost = self._last_light < 0 if frame is None else ~np.isfinite(self._frame(frame))
        intensities = self._reference(reference)
        with self._changing:
            state = self._state if intensities is None else self._state.at(intensities)
            self._state = state.without(np.flatnonzero(lost))

    def recalibrate(self, columns: ArrayLike, values: Any) -> None:
        """Replace the numbered `columns` of the operator by `values`, (measurement, column).

        Frames are typed from the old operator until this returns, and from the new one after.
        """
        changed = inputs.column_numbers(columns, self.shape[1])
        if np.ndim(values) == 1:
            values = inputs.real_array(values, "the new column")[:, None]
        fresh = self._like_operator(values, self._coefficients[changed], "the new calibration")
        with self._changing:
            self._state = self._state.with_columns(changed, fresh)

    def drift(self, live: Any) -> Drift:
        """Score each mode by how far a noisy estimate of the `live` operator is from this one."""
        estimate = self._like_operator(live, self._coefficients, "the live operator")
        return measure_drift(self.instrument, estimate)

    def _like_operator(self, values: Any, used: Booleans, name: str) -> inputs.Matrix:
        matrix = inputs.as_matrix(values, name)
        if matrix.shape != (self.shape[0], used.size):
            raise InputError(f"{name} has shape {matrix.shape}, not {(self.shape[0], used.size)}")
        return inputs.finite_copy(matrix, self._sensors, used, name)

    def _frame(self, frame: ArrayLike, name: str = "the frame") -> NDArray[Any]:
        values = inputs.one_each(frame, self.shape[0], name, "sensor")
        return values if values.dtype in _READ_IN_PLACE else values.astype(float)

    def _reference(self, reference: ArrayLike | None) -> Floats | None:
        if reference is None:
            return None
        frame = np.where(self._sensors, self._frame(reference, "the reference frame"), 0.0)
        if not np.isfinite(frame).all():
            raise InputError("the reference frame must be finite for every sensor in use")
        return frame

    def _light(self, state: State, frames: ArrayLike | None) -> Floats:
        if frames is None:
            return state.latest.light
        array = inputs.real_array(frames, "the frame")
        if array.ndim == 2 and array.shape[1] == self.shape[0]:
            return np.array([state.instrument.light(frame) for frame in array])
        return state.instrument.light(self._frame(array))
