"""The observer: set up once from an operator, then asked about every frame."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyverify.core.errors import InputError, unknown_name
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability import inputs
from pyverify.observability.analysis import Analysis
from pyverify.observability.calibration import (
    Calibration,
    Drift,
    against_neighbours,
    calibration_of,
    measure_drift,
)
from pyverify.observability.information import MAX_COUPLED
from pyverify.observability.instrument import (
    LOST,
    FluxLaw,
    InstrumentModel,
    Provenance,
    TypedEstimate,
    Types,
    best_storage,
    densified,
    read_light,
)
from pyverify.observability.kernels import aligned_zeros
from pyverify.observability.losses import Doubts
from pyverify.observability.reconstruction import (
    Reconstructor,
    noise_errors,
    reconstruct,
    total_errors,
)
from pyverify.observability.state import State
from pyverify.observability.unseen import Unseen

_KINDS = ("linear", "intensity")
_READ_IN_PLACE = frozenset(np.dtype(code) for code in "fd")
_CODES = np.dtype(np.uint8)
# A sensor with under this share of the typical sensor's precision is counted as lost in the bounds.
_TOO_DIM = 0.5


class _Scratch(threading.local):
    """Working space, of which each calling thread gets its own."""

    def __init__(self, sensors: int, coefficients: int) -> None:
        self.light = aligned_zeros(1, sensors)[0]
        self.frame = np.zeros(sensors)
        self.doubts = Doubts(sensors, coefficients)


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
            sensor, or one for each coefficient in shape (1, coefficients). By default it is
            estimated from A where it can be. 0 declares A exact.
        mask: 1 for each coefficient in use. The others are held at zero, and are `no-signal`.
        sensor_mask: 1 for each sensor in use.
        reference: The intensities at which confounding is judged. The default is (A∘A)δ².
        flux: The photoelectrons behind each slope at which `noise` holds: one value, one for each
            sensor, or one for each subaperture. With it, the noise can follow each frame's flux.
        read_variance: The variance of that flux in the dark: read noise squared, times pixels.
        realtime: Whether to prepare and compile all that `classify` needs, now and at each change,
            so that no frame waits for it. Otherwise that is done on first use.
    """

    def __init__(
        self,
        operator: Any,
        *,
        noise: ArrayLike,
        kind: Literal["linear", "intensity"] = "linear",
        step: ArrayLike = 1.0,
        threshold: float = 1.0,
        calibration_noise: ArrayLike | Calibration | None = None,
        mask: ArrayLike | None = None,
        sensor_mask: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        flux: ArrayLike | None = None,
        read_variance: float = 0.0,
        realtime: bool = True,
    ) -> None:
        if kind not in _KINDS:
            raise unknown_name("kind of instrument", kind, _KINDS)
        matrix = inputs.as_matrix(operator)
        self.shape: tuple[int, int] = matrix.shape
        self._frame_shape, self._out_shape = self.shape[:1], self.shape[1:]
        self._sensors = sensors = inputs.in_use(sensor_mask, self.shape[0], "sensor")
        self._coefficients = used = inputs.in_use(mask, self.shape[1], "coefficient")
        matrix = best_storage(inputs.finite_copy(matrix, sensors, used, "the operator"))
        self.calibration = calibration_of(calibration_noise, matrix, sensors, used)
        instrument = InstrumentModel(
            noise=inputs.positive_each(noise, sensors, "the noise", "sensor"),
            step=inputs.positive_each(step, used, "the step", "coefficient"),
            threshold=inputs.positive(threshold, "the threshold"),
            intensity=kind == "intensity",
            calibration=self.calibration.factors,
            operator=matrix,
        )
        self._flux_law = None if flux is None else _flux_law(instrument, flux, read_variance)
        self._realtime, self._unchecked = realtime, instrument.intensity
        self._changing = threading.Lock()
        self._scratch = _Scratch(*self.shape)
        self._last_light = self._scratch.light
        self._adopt(State.build(instrument, self._reference(reference, instrument)))

    @classmethod
    def from_model(cls, forward: Callable[[Any], Any], state: Any, **options: Any) -> Self:
        """The linear observer of a differentiable torch model, whose verdicts hold near `state`."""
        from pyverify.observability.jacobian import jacobian  # Imports torch, which is slow.

        if options.get("kind", "linear") != "linear":
            raise InputError("a model's Jacobian is a linear instrument: leave out `kind`")
        options.setdefault("calibration_noise", 0)
        return cls(jacobian(forward, state), **options)

    @property
    def instrument(self) -> InstrumentModel:
        """The checked operator, noise, steps and threshold now in force. Do not write to them."""
        return self._state.instrument

    @property
    def kernel(self) -> str:
        """`banded`, `sparse` or `dense`: the kernel that the operator's structure selected."""
        return self._state.kernel.name

    @property
    def types(self) -> Types:
        """The types at the reference frame, on the sensors of the last `refresh`."""
        latest = self._state.latest
        return latest.types * latest.responds

    @property
    def sensors_in_use(self) -> Booleans:
        """The sensors that see some coefficient, and were not lost at the last `refresh`."""
        latest = self._state.latest
        return latest.instrument.lit & (latest.light >= 0)

    @property
    def unseen(self) -> Unseen:
        """The unseen combinations on the sensors of the last `refresh`, found on first use."""
        return self._state.unseen

    @property
    def sign_groups(self) -> list[Integers]:
        """The sets of coefficients whose common sign is never shown. Empty if linear."""
        return self._state.latest.sign_groups

    def classify(
        self, frame: ArrayLike, *, out: Types | None = None, flux: ArrayLike | None = None
    ) -> Types:
        """The `Provenance` code of each coefficient. A sensor that is not finite is lost.

        With a flat array for `frame`, a contiguous uint8 `out` and no `flux`, only a thread's first
        call allocates an array. With the frame's `flux`, the noise follows it.
        """
        scratch = self._scratch
        if not (
            type(frame) is np.ndarray
            and frame.shape == self._frame_shape
            and frame.dtype in _READ_IN_PLACE
            and frame.flags.carray
        ):
            # Any other type of array would compile the kernel anew, inside the loop.
            scratch.frame[:] = self._frame(frame)
            frame = scratch.frame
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
            out[:] = self.classify(frame, flux=flux)
            return out
        state, light = self._state, scratch.light
        if self._unchecked:
            inputs.check_intensities(frame[self._sensors], state.instrument.noise[self._sensors])
            self._unchecked = False
        gain, scale, dark = state.instrument.exposure
        summary = read_light(frame, gain, scale, dark, light)
        self._last_light = light
        if flux is not None:
            out[:] = self._classify_at(state, flux, scratch)
        elif summary[0]:
            state.kernel(light, summary, _vouched(state, light, scratch.doubts), out)
        elif state.instrument.intensity:
            state.kernel(light, summary, state.complete.types, out)
        else:
            out[:] = state.complete.types
        return out

    def noise_at(self, flux: ArrayLike) -> Floats:
        """The noise of each sensor in a frame of this flux. It is infinite without light."""
        if self._flux_law is None:
            raise InputError("give the observer the `flux` at which its noise holds")
        return self._flux_law.noise(inputs.flux_each(flux, self.shape[0]))

    def errors(self) -> Floats:
        """The scatter from noise in each coefficient of `reconstructor()`: NaN unless measured."""
        state = self._state
        return noise_errors(_linear(state), state.unseen)

    def total_errors(self) -> Floats:
        """The error of the best estimate if each coefficient varies by one step, seen or not."""
        return total_errors(_linear(self._state))

    def reconstructor(self, prior: ArrayLike | None = None) -> Reconstructor:
        """The reconstructor that uses only what is measured, as of the last `refresh`.

        `prior` is the covariance of the coefficients, or their variances.
        """
        state = self._state
        return reconstruct(_linear(state), state.unseen, prior)

    def strengths(self) -> Floats:
        """The size of each poke over its neighbours'. It is NaN where columns are not local."""
        state = self._state
        return against_neighbours(state.instrument, state.complete.real)

    def singular_values(self) -> Floats:
        """The response of each principal combination of unit norm in steps, largest first."""
        analysis = self._state.latest
        kept = np.flatnonzero(analysis.ridges.power)
        if kept.size > MAX_COUPLED:
            raise InputError(f"singular values are found for up to {MAX_COUPLED:,} coefficients")
        values = np.linalg.eigvalsh(densified(analysis.gram()[np.ix_(kept, kept)]))
        return np.asarray(np.sqrt(np.maximum(values[::-1], 0)) * analysis.instrument.threshold)

    def responses(self, frames: ArrayLike | None = None) -> Floats:
        """How far a step moves the data, in units of the noise, for each coefficient.

        Give one frame, or a stack (frame, sensor) for a row each. The default is the reference
        frame, on the sensors of the last `refresh`. This is exact, and is not for the loop.
        """
        state = self._state
        lit, dark = self._powers(state, frames)
        return np.sqrt(lit + dark) * state.instrument.threshold

    def smallest_steps(self, frames: ArrayLike | None = None) -> Floats:
        """The step at which each response reaches the threshold, with `frames` as in `responses`.

        It is infinite for a column that is zero, or no larger than its calibration noise.
        """
        state = self._state
        instrument = state.instrument
        lit, dark = self._powers(state, frames)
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
        self,
        frame: ArrayLike | None = None,
        *,
        reference: ArrayLike | None = None,
        flux: ArrayLike | None = None,
    ) -> None:
        """Analyse again without the sensors lost in `frame`, or in the last frame classified.

        No coefficient is then `unverified` in a frame that lacks just those sensors. A new
        `reference` moves the analysis of an intensity instrument to that frame, and a `flux` moves
        the noise to that flux.
        """
        lost = self._last_light < 0 if frame is None else ~np.isfinite(self._frame(frame))
        intensities = self._reference(reference, self.instrument)
        with self._changing:
            state = self._state if intensities is None else self._state.at(intensities)
            if flux is not None:
                noise = self.noise_at(flux)
                lost |= np.isinf(noise)
                noise = np.where(lost, state.instrument.noise, noise)
                state = State.build(replace(state.instrument, noise=noise), None)
            self._adopt(state.without(np.flatnonzero(lost)))

    def recalibrate(self, columns: ArrayLike, values: Any) -> None:
        """Replace the numbered `columns` of the operator by `values`, (measurement, column).

        Frames are typed from the old operator until this returns, and from the new one after.
        """
        changed = inputs.column_numbers(columns, self.shape[1])
        if np.ndim(values) == 1:
            values = inputs.real_array(values, "the new column")[:, None]
        fresh = self._like_operator(values, self._coefficients[changed], "the new calibration")
        with self._changing:
            self._adopt(self._state.with_columns(changed, fresh))

    def drift(self, live: Any) -> Drift:
        """Score each mode by how far a noisy estimate of the `live` operator is from this one."""
        estimate = self._like_operator(live, self._coefficients, "the live operator")
        return measure_drift(self.instrument, estimate)

    def _adopt(self, state: State) -> None:
        """Type frames from this state. In real time, first run on it all that a frame can."""
        if self._realtime:
            light, doubts = aligned_zeros(1, self.shape[0])[0], Doubts(*self.shape)
            for losses, absent in (state.complete_losses, []), (state.latest_losses, state.absent):
                for precision in _READ_IN_PLACE:
                    frame = np.zeros(light.size, dtype=precision)
                    frame[absent] = np.nan
                    summary = read_light(frame, *state.instrument.exposure, light)
                losses.compile(light, doubts)
                state.kernel(light, summary, doubts.types, doubts.types.copy())
            if self._flux_law is not None:
                state.instrument.squared.dot(light)
        self._state = state

    def _classify_at(self, state: State, flux: ArrayLike, scratch: _Scratch) -> Types:
        """Responses are exact. The rest is bounded by the dimmest sensor that is not far dimmer."""
        instrument, light = state.instrument, scratch.light
        precision = np.where(light < 0, 0, (instrument.noise / self.noise_at(flux)) ** 2)
        light[precision == 0] = LOST
        usable = instrument.lit & (precision > 0)
        typical = min(np.median(precision[usable]), 1.0) if usable.any() else 1.0
        dim = precision < _TOO_DIM * typical
        dimming = float(precision[usable & ~dim].min(initial=1))
        types = _vouched(state, np.where(dim, np.float32(LOST), light), scratch.doubts, dimming)
        responds = instrument.squared @ precision.astype(np.float32) >= 1
        unanalysed = (types == Provenance.NO_SIGNAL) & state.latest.real
        return np.asarray(np.where(unanalysed, np.uint8(Provenance.UNVERIFIED), types) * responds)

    def _like_operator(self, values: Any, used: Booleans, name: str) -> inputs.Matrix:
        matrix = inputs.as_matrix(values, name)
        if matrix.shape != (self.shape[0], used.size):
            raise InputError(f"{name} has shape {matrix.shape}, not {(self.shape[0], used.size)}")
        return inputs.finite_copy(matrix, self._sensors, used, name)

    def _frame(self, frame: ArrayLike, name: str = "the frame") -> NDArray[Any]:
        return inputs.one_each(frame, self.shape[0], name, "sensor")

    def _reference(self, reference: ArrayLike | None, instrument: InstrumentModel) -> Floats | None:
        if reference is None:
            return None
        frame = np.where(self._sensors, self._frame(reference, "the reference frame"), 0.0)
        if not np.isfinite(frame).all():
            raise InputError("the reference frame must be finite for every sensor in use")
        if instrument.intensity:
            inputs.check_intensities(frame, instrument.noise)
        return frame

    def _powers(self, state: State, frames: ArrayLike | None) -> tuple[Floats, Floats]:
        if frames is None:
            return state.latest.powers
        array, instrument = inputs.real_array(frames, "the frame"), state.instrument
        if array.ndim == 2 and array.shape[1] == self.shape[0]:
            return instrument.powers(np.array([instrument.light(frame) for frame in array]))
        return instrument.powers(instrument.light(self._frame(array)))


def _vouched(state: State, light: Floats, doubts: Doubts, dimming: float = 1.0) -> Types:
    if not state.latest_losses.vouch(light, doubts, dimming):
        state.complete_losses.vouch(light, doubts, dimming)
    return doubts.types


def _linear(state: State) -> Analysis:
    if state.instrument.intensity:
        raise InputError("only a linear instrument has a reconstructor and error bars")
    return state.latest


def _flux_law(instrument: InstrumentModel, flux: ArrayLike, read_variance: float) -> FluxLaw:
    if instrument.intensity:
        raise InputError("only the noise of a linear instrument can follow a flux")
    if not 0 <= read_variance < np.inf:
        raise InputError(f"the read variance must be 0 or more, not {read_variance:g}")
    each = inputs.flux_each(flux, instrument.noise.size)
    each = inputs.positive_each(each, instrument.lit, "the flux", "sensor")
    return FluxLaw(read_variance, (instrument.noise * each) ** 2 / (each + read_variance))
