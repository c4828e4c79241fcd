"""The watcher: fed each frame of a loop, it names faults and keeps an observer up to date."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pyverify.core.errors import InputError
from pyverify.core.estimate import Estimate
from pyverify.core.seeds import stream
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability import inputs
from pyverify.observability.calibration import Calibration, calibration_of
from pyverify.observability.instrument import best_storage, scaled
from pyverify.observability.loop.echoes import Echoes
from pyverify.observability.loop.gains import BLOCK, WINDOWS, Gains
from pyverify.observability.loop.health import ActuatorHealth, Alarm, LoopHealth, SensorFault
from pyverify.observability.loop.mirror import MAX_DELAY, UNCERTAIN, MirrorFinder, MirrorResponse
from pyverify.observability.loop.sensors import CAUSES, SensorHealth
from pyverify.observability.observer import Observer

MAX_ACTUATORS = 50_000
_MOST_ALARMS = 1000
_REWEIGH_AT, _REFINE_AT, _NOISE_AT = range(len(WINDOWS), len(WINDOWS) + 3)
_REWEIGH_EVERY, _REFINE_EVERY = 32, 4
# After this many frames in which nothing could be judged, no actuator counts as healthy.
_STALE = 1024
_SETTLING_BLOCKS = 3
_SEARCH_EVERY = 768
_WORTH_RECALIBRATING = 0.03
_NO_FLUX = np.zeros(0)
_ECHO_GONE = "the mirror's response has changed or gone, and is being looked for again"
_NO_FRAMES = "the frames are blank or repeat each other, or the commands are NaN"


class Watcher:
    """Finds each actuator's gain, and the lost and frozen sensors, from a loop's telemetry.

    Call `update` with each frame, from one thread. All kernels are compiled here, beforehand.

    Args:
        instrument: An `Observer` of the healthy instrument, which is then kept up to date from
            another thread. Or just the operator, as (sensor, actuator), dense or sparse.
        dither: The size of the dither that `next_dither` supplies: one value, or one each.
        seed: The seed of that dither.
        delay: The frames from a command to the slopes that show it. It is found by default.
        response: The `response` of an earlier watcher of this loop, to judge from the first frame.
        calibration_noise: For a plain operator, as for an `Observer`.

    Attributes:
        frames: How many frames have passed, the dropped ones included.
        alarms: The last 1000 changes that were named.
        response: The delay and the sign in force, or None while they are being looked for.
    """

    def __init__(
        self,
        instrument: Any,
        *,
        dither: ArrayLike | None = None,
        seed: int = 0,
        delay: float | None = None,
        response: MirrorResponse | None = None,
        calibration_noise: ArrayLike | Calibration | None = None,
    ) -> None:
        self._link = _Link(instrument) if isinstance(instrument, Observer) else None
        self._operator, calibration = _operator_of(instrument, calibration_noise)
        sensors, count = self._operator.shape
        filled = self._operator != 0
        lit, self._usable = filled.sum(axis=1) > 0, filled.sum(axis=0) > 0
        self._lit = lit
        if not lit.any():
            raise InputError("the operator is zero throughout")
        if delay is not None and not 0 <= delay <= MAX_DELAY:
            raise InputError(f"the delay must be from 0 to {MAX_DELAY} frames, not {delay:g}")
        self._amplitude, self._rng = None, stream(seed, "dither")
        if dither is not None:
            self._amplitude = inputs.positive_each(dither, self._usable, "the dither", "actuator")
            self._amplitude *= self._usable
        self._supplied: Floats | None = None
        self._finder = MirrorFinder(self._operator, self._usable, delay)
        self._sensors = SensorHealth(lit)
        self._echoes = Echoes(self._operator, self._usable, calibration.factors)
        self._gains = Gains(self._echoes.doubt)
        self._sent = np.full((MAX_DELAY + 2, 2, count), np.nan)
        self._slopes, self._flux = np.zeros((2, sensors))
        self._faults = self._sensors.faults.copy()
        self.frames = self._dropped = self._phase = self._block_began = self._judged_until = 0
        self._number: int | None = None
        self.alarms: deque[Alarm] = deque(maxlen=_MOST_ALARMS)
        self._found: MirrorResponse | None = None
        self.response: MirrorResponse | None = None
        self._in_doubt, self._search_from, self._settling = False, 0.0, 0
        self._adopt(response)
        _compile()

    def next_dither(self) -> Floats:
        """A new dither to add to this frame's commands. The next `update` knows of it."""
        if self._amplitude is None:
            raise InputError("give the watcher the size of its `dither`, in the commands' units")
        count = self._amplitude.size
        bits = np.unpackbits(np.frombuffer(self._rng.bytes(-(-count // 8)), np.uint8), count=count)
        self._supplied = self._amplitude * (2 * bits.view(np.int8) - 1)
        return self._supplied.copy()

    def update(
        self,
        slopes: ArrayLike,
        commands: ArrayLike,
        *,
        dither: ArrayLike | None = None,
        flux: ArrayLike | None = None,
        number: int | None = None,
    ) -> Floats:
        """Take one frame, and return its slopes with NaN for each sensor that is out of use.

        Pass those to `Observer.classify`. The next call overwrites them. The `commands` include
        the `dither`. A gap in the frame counter, `number`, marks frames as dropped.
        """
        count, cleaned = self._usable.size, self._slopes
        cleaned[:] = inputs.one_each(slopes, cleaned.size, "a frame of slopes", "sensor")
        sent = inputs.one_each(commands, count, "a frame of commands", "actuator")
        added: ArrayLike = 0.0 if self._supplied is None else self._supplied
        if dither is not None:
            added = inputs.one_each(dither, count, "a frame of dither", "actuator")
        if flux is not None:
            self._flux[:] = inputs.flux_each(flux, cleaned.size)
        if number is not None:
            self._skip_to(int(number))
        frame, newest = self.frames, self.frames % len(self._sent)
        self._sent[newest, 0], self._sent[newest, 1], self._supplied = sent, added, None
        self.frames += 1
        changes = self._sensors.check(cleaned, _NO_FLUX if flux is None else self._flux, frame)
        if changes > 0:
            self._note_sensors()
        self._dropped += changes < 0
        response = self.response
        if frame >= self._search_from:
            self._search(changes >= 0, self._sent[newest])
        if response and changes >= 0 and self._echoes.add(cleaned, self._sent, newest, response):
            self._judge(response)
        return np.asarray(cleaned)

    @property
    def observer(self) -> Observer | None:
        """The observer that was given, once it knows of every fault named so far."""
        return None if self._link is None else self._link.settled()

    def correct(self, observer: Observer) -> None:
        """Tell another observer of the healthy instrument about the faults, once."""
        _Link(observer).apply(self._corrections(), self._faults > 0)

    def noise(self) -> Floats:
        """Each sensor's noise over about the last 1000 frames, or 0 where it is not known."""
        return np.asarray(self._echoes.noise() * self._lit)

    def recent_gains(self, frames: int) -> tuple[Floats, Floats]:
        """Each gain and its error over about the last `frames`, up to 4000. NaN if unknown."""
        return self._gains.over(max(frames // BLOCK, 1))

    def result(self) -> LoopHealth:
        """The state of every actuator and sensor. It is too slow to call in each frame."""
        gains, found, idle = self._gains, self._found, self.frames - self._judged_until
        gain, error = gains.since_change()
        seen = self._echoes.visible & (gains.over(WINDOWS[-1])[1] < 1) & (idle < _STALE)
        problem = _NO_FRAMES if idle > _STALE // 4 else None
        if self.response is None or not self.response.certain:
            problem = self._finder.problem if self.response is None else UNCERTAIN
            seen &= found is not None and found.dithered
        states = np.select(
            [gains.dead, gains.faulty, seen & (gain - 2 * error > 0.5)],
            ["dead", "weak", "healthy"],
            "unknown",
        )
        actuators = (
            ActuatorHealth(
                index=j,
                state=states[j],
                gain=Estimate(value=gain[j], error=error[j]) if np.isfinite(error[j]) else None,
                since=gains.since[j] if gains.faulty[j] else None,
            )
            for j in range(gain.size)
        )
        sensors = (
            SensorFault(
                index=i,
                state=_sensor_state(self._faults[i]),
                cause=CAUSES[self._faults[i]],
                since=int(self._sensors.onsets[i]),
            )
            for i in np.flatnonzero(self._faults)
        )
        optical, (common, spread) = None, gains.common()
        if found is not None and found.dithered and self.response and np.isfinite(spread):
            spread = np.hypot(spread, common * np.median(self._echoes.doubt[self._usable]))
            optical = Estimate(value=common * abs(found.gain), error=spread * abs(found.gain))
        return LoopHealth(
            frames=self.frames,
            dropped_frames=self._dropped,
            problem=problem,
            delay=found and (found.delay if found.delay % 1 else int(found.delay)),
            sign=found and int(np.sign(found.gain)),
            dithered=found is not None and found.dithered,
            optical_gain=optical,
            coefficients=tuple(actuators),
            sensors=tuple(sensors),
            alarms=tuple(self.alarms),
        )

    def _skip_to(self, number: int) -> None:
        """A counter that falls has wrapped or restarted, and leaves no gap."""
        missed = 0 if self._number is None else max(number - self._number - 1, 0)
        self._number = number
        for frame in range(self.frames, self.frames + min(missed, len(self._sent))):
            row = self._sent[frame % len(self._sent)]
            row[:] = np.nan
            if frame >= self._search_from:
                self._search(False, row)
        self.frames += missed
        self._dropped += missed

    def _search(self, has_slopes: bool, sent: Floats) -> None:
        slopes = np.nan_to_num(self._sensors.last, posinf=0, neginf=0) if has_slopes else None
        with np.errstate(all="ignore"):
            found = self._finder.add(slopes, *np.where(self._usable, sent, 0))
        if not self._finder.between_rounds:
            return
        worse = self.response and (found is None or found.certain < self.response.certain)
        if worse and not self._in_doubt:
            self._in_doubt = True
        else:
            self._adopt(found)

    def _adopt(self, response: MirrorResponse | None) -> None:
        """Without a dither nothing else shows that the loop has opened, so the search recurs."""
        before, self.response, self._in_doubt = self.response, response, False
        self._search_from = 0.0
        if response is None:
            return
        self._found = response if response.certain else self._found
        self._search_from = np.inf if response.dithered else self.frames + _SEARCH_EVERY
        if before is None or before.dithered != response.dithered:
            self._phase, self._block_began = 0, self.frames
            self._judged_until, self._settling = self.frames, _SETTLING_BLOCKS
            self._gains.restart(dithered=response.dithered)
            self._echoes.start_block()

    def _judge(self, response: MirrorResponse) -> None:
        """The slow work is dealt out over the frames of a block, so that no frame has all of it."""
        phase, gains = self._phase, self._gains
        self._phase = (phase + 1) % BLOCK
        if phase < len(WINDOWS):
            self._note_actuators(gains.test(phase))
        elif phase == _REWEIGH_AT and gains.blocks % _REWEIGH_EVERY == 2:
            self._echoes.weigh(self._sensors.weights())
        elif phase == _REFINE_AT and gains.blocks % _REFINE_EVERY == 0 and gains.faulty.any():
            self._note_actuators(gains.refine())
            self._publish()
        elif phase == _NOISE_AT:
            self._echoes.tally_noise()
        elif phase == BLOCK - 1:
            showed = gains.add(self._echoes.sums, self._echoes.precision(), self._block_began)
            self._echoes.start_block()
            self._block_began = self.frames if showed else self._block_began
            self._settling -= 1
            common, error = gains.common()
            dither = self._sent[(self.frames - 1) % len(self._sent), 1]
            began_dither = not response.dithered and (abs(dither) > 0).any()
            if showed and not began_dither and common + 3 * error > 0.5:
                self._judged_until = self.frames
            elif self._settling < 0:
                self._adopt(None)
                self._finder.restart()
                self._finder.problem = _ECHO_GONE

    def _note_actuators(self, changed: Integers) -> None:
        if changed.size:
            states = np.select([self._gains.dead, self._gains.faulty], ["dead", "weak"], "healthy")
            self._raise_alarms("actuator", changed, states[changed])
            self._publish()

    def _note_sensors(self) -> None:
        changed = np.flatnonzero(self._sensors.faults != self._faults)
        self._faults = self._sensors.faults.copy()
        self._raise_alarms(
            "sensor", changed, np.array([*map(_sensor_state, self._faults[changed])])
        )
        self._echoes.weigh(self._sensors.weights())
        self._publish()

    def _raise_alarms(
        self, part: Literal["actuator", "sensor"], changed: Integers, states: Any
    ) -> None:
        for state in np.unique(states):
            indices = changed[states == state].tolist()
            self.alarms.append(
                Alarm(frame=self.frames - 1, part=part, state=state, indices=indices)
            )

    def _corrections(self) -> Floats:
        return np.where(self._gains.dead, 0.0, self._gains.level)

    def _publish(self) -> None:
        self._echoes.gains[:] = self._gains.level
        if self._link is not None:
            self._link.request(self._corrections(), self._faults > 0)


class _Link:
    """Carries gains and lost sensors to an observer, which is too slow to change within a frame."""

    def __init__(self, observer: Observer) -> None:
        self._observer, self._healthy = observer, observer.instrument.operator
        self._gains: Floats = np.ones(observer.shape[1])
        self._wanted: tuple[Floats, Booleans] = self._gains, np.zeros(observer.shape[0], dtype=bool)
        self._worker = ThreadPoolExecutor(1)
        self._job: Future[None] | None = None

    def request(self, gains: Floats, lost: Booleans) -> None:
        """Apply these soon. A request that has not been started gives way to this one."""
        moved = abs(gains - self._wanted[0]).max() > _WORTH_RECALIBRATING
        if moved or not np.array_equal(lost, self._wanted[1]):
            self._wanted = gains, lost
            if self._job is None or self._job.running() or self._job.done():
                self._job = self._worker.submit(lambda: self.apply(*self._wanted))

    def apply(self, gains: Floats, lost: Booleans) -> None:
        """Apply these now."""
        changed = np.flatnonzero(gains != self._gains)
        if changed.size:
            columns = scaled(self._healthy[:, changed], np.ones(lost.size), gains[changed])
            self._observer.recalibrate(changed, columns)
            self._gains = gains
        self._observer.refresh(np.where(lost, np.nan, 0))

    def settled(self) -> Observer:
        """The observer, after every request."""
        if self._job is not None:
            self._job.result()
        return self._observer


def _operator_of(
    instrument: Any, calibration_noise: ArrayLike | Calibration | None
) -> tuple[inputs.Matrix, Calibration]:
    if isinstance(instrument, Observer):
        if instrument.instrument.intensity:
            raise InputError("only a linear instrument can be watched")
        operator, calibration_noise = instrument.instrument.operator, instrument.calibration
    else:
        operator = inputs.as_matrix(instrument)
    sensors, actuators = (np.ones(size, dtype=bool) for size in operator.shape)
    if actuators.size > MAX_ACTUATORS:
        raise InputError(
            f"up to {MAX_ACTUATORS:,} actuators can be watched, not {actuators.size:,}"
        )
    if not isinstance(instrument, Observer):
        operator = best_storage(inputs.finite_copy(operator, sensors, actuators, "the operator"))
    return operator, calibration_of(calibration_noise, operator, sensors, actuators)


def _sensor_state(fault: int) -> Any:
    return "healthy" if fault == 0 else "frozen" if CAUSES[fault] == "frozen" else "lost"


def _compile() -> None:
    """Run the kernels once, so that no frame waits for them."""
    one = np.ones(1, dtype=bool)
    SensorHealth(one).check(np.ones(1), np.ones(1), 0)
    echoes = Echoes(np.ones((1, 1)), one, None)
    echoes.add(np.ones(1), np.ones((2, 2, 1)), 0, MirrorResponse(1.0, 1.0, dithered=True))
    echoes.start_block()
    Gains(echoes.doubt).over(1)
