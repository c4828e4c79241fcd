"""Each actuator's gain over time, and the moment at which it changes.

A gain is relative to the healthy actuators in the same block of frames, so that a change in the
optical gain of the whole sensor is no fault. Its error comes from the scatter of the terms of its
sum, and so follows the seeing. Windows of several lengths end at each block. A change is named when
one of them is so far off that chance would do it once in a hundred runs of 10⁶ frames.

Gains taken from the commands themselves are biased, because the whitening is never perfect. Weather
reaches many actuators and a fault reaches few, so the scatter among the actuators is added to their
errors. They show a fault sooner than a small dither does, as the command of a failed actuator winds
up. Where there is a dither, they add to its evidence, once that alone has reached 3 errors.
"""

import numpy as np
from scipy.special import stdtrit

from pyverify.core.jit import kernel
from pyverify.core.types import Booleans, Floats, Integers
from pyverify.observability.loop.echoes import SUMS
from pyverify.observability.loop.mirror import FEWEST_PEERS

BLOCK = 32
WINDOWS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 127)
DEAD_UNDER, WEAK_UNDER = 0.25, 0.75
_RING = WINDOWS[-1] + 1
_FALSE_ALARMS_A_FRAME = 1e-8
# No operator is exact. A gain must be shown to be off by more than this.
_TOLERANCE = 0.05
_LEAST_CHANGE = 0.25
_LEAST_BIAS = 0.05
_SHORTEST_FROM_COMMANDS = 8
_COMMON_MEMORY = 0.85
_FEWEST_TERMS = 9
# The bias is this quantile of the scatter among the actuators, times this factor. The lower
# quantile is safe from many faults at once, and the higher from weather at the edge of the pupil.
_WITH_DITHER, _ALONE = (0.75, 1.4), (0.9, 1.0)
_STICKY = 0.1
_PEERS = 256
_AGREES = 3


class _Totals:
    """Running totals of the sums for one z, at the start of each recent block."""

    def __init__(self, doubt: Floats, *, biased: bool) -> None:
        count = doubt.size
        self._doubt, self.biased, self.spread, self.blocks = doubt**2, biased, _ALONE, 0
        self.totals = np.full(
            (_RING, SUMS, count), 0.0
        )  # Written now, so no frame waits for pages.
        self.base = np.zeros((SUMS, count))
        self.pooled = np.zeros(3)
        self._peers = np.arange(0, count, -(-count // _PEERS))

    def common(self) -> tuple[float, float]:
        """The gain that the healthy actuators shared in the last few blocks, and its error."""
        echo, push, variance = self.pooled
        return (echo / push, np.sqrt(variance) / push) if push > 0 else (1.0, np.inf)

    def add(self, sums: Floats, weight: Floats) -> None:
        """Take a block, with the `weight` of each actuator in the common gain."""
        common = 1.0
        if np.count_nonzero(weight) >= FEWEST_PEERS:
            (echo, push), (squares, cross, pushes) = sums[:2] @ weight, sums[2:] @ weight**2
            variance = _variance(squares, cross, pushes, 1.0)
            self.pooled *= _COMMON_MEMORY ** np.array([1, 1, 2])
            self.pooled += echo, push, variance
            # In a block that hardly shows the common gain, the recent one stands in for it.
            common = echo / push if push**2 > 4 * variance else self.common()[0]
        scale = common ** np.array([0, 1, 0, 1, 2]) * (common > 0.5 or not self.biased)
        following = self.totals[(self.blocks + 1) % _RING]
        np.multiply(sums, scale[:, None], out=following)
        following += self.totals[self.blocks % _RING]
        self.blocks += 1

    def estimate(
        self, window: int | None, these: Integers | None, faulty: Booleans
    ) -> tuple[Floats, Floats]:
        """Gains and errors over a window or since each change, for these actuators or all."""
        now = self.totals[self.blocks % _RING]
        then = self.base if window is None else self.totals[max(self.blocks - window, 0) % _RING]
        floor, fewest = self._doubt, _FEWEST_TERMS * self.biased
        if self.biased:
            peers = self._peers[~faulty[self._peers]]
            others, spread = _fit(now.take(peers, 1), then.take(peers, 1), floor[peers], fewest)
            off = abs(others - 1) - spread
            off = np.sort(off[np.isfinite(off)])
            share, scale = self.spread
            rank = int(share * off.size) - 1
            floor = floor + (max(scale * off[rank], _LEAST_BIAS) ** 2 if rank > 0 else np.inf)
        if these is None:
            return _fit(now, then, floor, fewest)
        return _fit(now.take(these, 1), then.take(these, 1), floor[these], fewest)


class Gains:
    """The record of the gains, each of which has an error of `doubt` from its calibration.

    Attributes:
        faulty: The actuators that are known to be weak or dead.
        dead: Those of them that have next to no gain, or a reversed one.
        level: The gain of each since its last change, as far as it is known. It is 1 unless faulty.
        since: The frame at which that change began.
    """

    def __init__(self, doubt: Floats) -> None:
        count = doubt.size
        self.faulty, self.level = np.zeros(count, dtype=bool), np.ones(count)
        self.dead, self.since = self.faulty.copy(), np.zeros(count, dtype=np.int64)
        self._main, self._commands = _Totals(doubt, biased=False), _Totals(doubt, biased=True)
        self._frames = np.zeros(_RING, dtype=np.int64)
        # The block of each actuator's last change, and the block and the level of the one before.
        self._start, self._earliest = np.zeros((2, count), dtype=np.int64)
        self._before = np.ones(count)
        chance = _FALSE_ALARMS_A_FRAME * BLOCK / (count * len(WINDOWS))
        self._limits = -stdtrit(np.array(WINDOWS) * BLOCK / 2, chance)

    @property
    def blocks(self) -> int:
        """How many blocks have been taken."""
        return self._main.blocks

    def restart(self, *, dithered: bool) -> None:
        """Go on with a mirror response that was found anew."""
        self._main.biased = not dithered
        self._commands.spread = _WITH_DITHER if dithered else _ALONE
        self._main.pooled[:] = self._commands.pooled[:] = 0

    def common(self) -> tuple[float, float]:
        """The gain that the healthy actuators shared in the last few blocks, and its error."""
        return self._main.common()

    def add(self, sums: Floats, precision: Floats, first: int) -> bool:
        """Take the sums of a block that began at frame `first`. False if it showed nothing."""
        if not sums[0, 4].any():
            return False
        self._frames[self.blocks % _RING] = first
        weight = precision * ~self.faulty
        self._main.add(sums[0], weight)
        self._commands.add(sums[1], weight)
        return True

    def over(self, blocks: int) -> tuple[Floats, Floats]:
        """The gains and their errors over the last blocks. They are NaN where nothing is known."""
        return self._main.estimate(min(blocks, WINDOWS[-1]), None, self.faulty)

    def since_change(self) -> tuple[Floats, Floats]:
        """The same, since each actuator's last change."""
        return self._main.estimate(None, None, self.faulty)

    def test(self, number: int) -> Integers:
        """Look through one of the `WINDOWS`, and return the actuators that have changed."""
        window, limit = WINDOWS[number], self._limits[number]
        long_enough = window >= _SHORTEST_FROM_COMMANDS
        if window > self.blocks or (self._main.biased and not long_enough):
            return np.zeros(0, dtype=np.int64)
        gain, error = self.over(window)
        change = abs(gain - self.level)
        these = np.flatnonzero(change > np.maximum(_AGREES * error, _LEAST_CHANGE))
        fresh = self._start[these] <= self.blocks - window
        these = these[fresh & (self.faulty[these] | (gain[these] < 1))]
        if these.size == 0:
            return these
        second, spread = self._commands.estimate(window, these, self.faulty)
        agreed = (second - self.level[these]) * np.sign(gain - self.level)[these]
        with np.errstate(divide="ignore", invalid="ignore"):
            evidence = (change[these] - _TOLERANCE) / error[these]
            if long_enough and not self._main.biased:
                evidence = np.hypot(evidence, np.maximum(agreed - _TOLERANCE, 0) / spread)
        changed = these[(evidence > limit) & np.isfinite(spread)]
        if changed.size:
            self._earliest[changed] = self._start[changed]
            self._before[changed], self.level[changed] = self.level[changed], gain[changed]
            for _ in range(2):
                self._date(changed)
                self._measure(changed)
            self._settle(changed, 0)
        return np.asarray(changed)

    def refine(self) -> Integers:
        """Bring each fault's date and gain up to date, and return those whose state changed."""
        faulty = np.flatnonzero(self.faulty)
        was_dead = self.dead[faulty]
        recent = faulty[self._start[faulty] > self.blocks - WINDOWS[-2]]
        if recent.size:
            self._date(recent)
        self._measure(faulty)
        self._settle(faulty, _STICKY)
        return np.asarray(faulty[~self.faulty[faulty] | (self.dead[faulty] != was_dead)])

    def _date(self, changed: Integers) -> None:
        """Move the start of each change to the block at which it is most likely."""
        blocks = np.arange(max(self.blocks - WINDOWS[-1], 0), self.blocks - 1)
        records, rows = (self._main, self._commands), blocks[:, None] % _RING
        echo, push = (sum(each.totals[rows, k, changed] for each in records) for k in (0, 1))
        before, after = self._before[changed], self.level[changed]
        likelihood = (before - after) * (echo - (before + after) / 2 * push)
        likelihood[blocks[:, None] < self._earliest[changed]] = -np.inf
        start = self._start[changed] = blocks[likelihood.argmax(axis=0)]
        self.since[changed] = self._frames[start % _RING]
        for record in records:
            record.base[:, changed] = record.totals[start % _RING, :, changed].T

    def _measure(self, these: Integers) -> None:
        """Set their levels from whichever record knows them better."""
        gain, error = self._main.estimate(None, these, self.faulty)
        second, spread = self._commands.estimate(None, these, self.faulty)
        gain = np.where(spread < error, second, gain)
        self.level[these] = np.where(np.isfinite(gain), gain, self.level[these])

    def _settle(self, these: Integers, margin: float) -> None:
        """Give them the states of their levels. They leave a fault only by this `margin`."""
        self.faulty[these] = self.level[these] < WEAK_UNDER + margin
        self.dead[these] = self.level[these] < DEAD_UNDER + margin * self.dead[these]
        self.level[these] = np.where(self.faulty[these], self.level[these], 1)


@kernel
def _variance(squares: float, cross: float, pushes: float, gain: float) -> float:
    """Σ ((q − gain × c) z)², from the last three sums."""
    return max(squares - gain * (2 * cross - gain * pushes), 0.0)


@kernel
def _fit(now: Floats, then: Floats, floor: Floats, fewest: int) -> tuple[Floats, Floats]:
    """The gains between two totals, and their errors with a variance of `floor` added.

    A sum that rests on under `fewest` terms says nothing of its own scatter.
    """
    gain, error = np.empty(floor.size), np.empty(floor.size)
    for j in range(floor.size):
        per_push = 1 / (now[1, j] - then[1, j])
        gain[j] = (now[0, j] - then[0, j]) * per_push
        squares, cross = now[2, j] - then[2, j], now[3, j] - then[3, j]
        pushes, per_square = now[4, j] - then[4, j], per_push * per_push
        variance = _variance(squares, cross, pushes, gain[j]) * per_square + floor[j]
        error[j] = np.sqrt(variance) if fewest * pushes * per_square < 1 else np.inf
    return gain, error
