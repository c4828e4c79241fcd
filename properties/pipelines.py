"""Random map-making pipelines on Gaussian noise, with the least error that each can leave.

A pipeline acts on source and noise alike, so it cannot add information. The least error is that of
the raw map over the modes that no step has emptied. Nothing here uses the package but `judge`.
"""

import re
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

import pyverify

SIDE, FULL = 288, 384
KY, KX = np.meshgrid(*[np.fft.fftfreq(FULL)] * 2, indexing="ij")
K = np.hypot(KY, KX)


def gaussian(fwhm, k=K):
    return np.exp(-2 * (np.pi * fwhm / 2.3548 * k) ** 2)


@dataclass
class Pipeline:
    """The map so far. Frequencies and `raw_fwhm` are in the raw map's pixels, `fwhm` in its own."""

    rng: np.random.Generator
    values: np.ndarray
    spectrum: np.ndarray
    raw_fwhm: float
    fwhm: float
    zoom: float = 1.0
    depth: np.ndarray | None = None
    left: np.ndarray = field(default_factory=lambda: np.ones(K.shape, bool))
    gaps: np.ndarray = field(default_factory=lambda: np.zeros(K.shape, bool))
    steps: list = field(default_factory=list)

    def through(self, transfer):
        self.values = np.fft.ifft2(np.fft.fft2(self.values) * transfer).real

    def finest(self):
        """A frequency at which the beam has fallen to between 0.6 and 0.05."""
        return min(0.4, self.rng.uniform(0.38, 0.92) / self.fwhm)

    def smoothing(self):
        width = self.rng.uniform(0.4, 1.2) * self.fwhm
        self.through(gaussian(width))
        self.fwhm = np.hypot(self.fwhm, width)

    def low_pass(self):
        self.through((1 + (K / self.finest()) ** (2 * self.rng.integers(3, 9))) ** -0.5)

    def cliff(self):
        edge, ratio = self.finest(), self.rng.uniform(1, 1.6)
        size = [
            np.hypot,
            lambda y, x: np.hypot(y / ratio, x),
            lambda y, x: np.maximum(abs(y), abs(x)),
        ]
        size = size[self.rng.integers(3)](KY, KX)
        self.through(size < edge)
        self.left &= size < edge * self.zoom

    def high_pass(self):
        edge = self.rng.uniform(0.03, 0.15) / self.fwhm
        if self.rng.random() < 0.3:
            self.through(edge < K)
            self.left &= edge * self.zoom < K
        else:
            self.through(1 - np.exp(-((K / edge) ** 2)))

    def resampling(self):
        zoom, order = self.rng.uniform(1.3, 2), int(self.rng.choice([1, 3]))
        self.values = ndimage.affine_transform(self.values, np.eye(2) / zoom, 8, order=order)
        if self.depth is not None:
            self.depth = ndimage.affine_transform(self.depth, np.eye(2) / zoom, 8, order=1)
        # Linear interpolation smooths with a variance of 1/6 px², which a truthful beam holds.
        self.fwhm = zoom * np.hypot(self.fwhm, 0.96 * (order == 1))
        self.zoom *= zoom

    def offsets(self):
        y, x = np.indices(K.shape) / FULL
        rms, choice = self.values.std(), self.rng.integers(3)
        if choice == 0:
            self.values = self.values + rms * (100 + 5 * x - 3 * y)
        elif choice == 1:
            self.values = self.values + rms * self.rng.normal(size=(FULL, 1))
        else:
            self.values = self.values - np.median(self.values[:, :SIDE], axis=1, keepdims=True)

    def clipping(self):
        share = self.rng.uniform(0.001, 0.03)
        low, high = np.quantile(self.values[:SIDE, :SIDE], [share, 1 - share])
        self.values = np.clip(self.values, low if self.rng.random() < 0.5 else None, high)

    def rounding(self):
        step = self.values.std() * 10 ** self.rng.uniform(-3, -0.4)
        self.values = step * np.round(self.values / step)

    def holes(self):
        self.gaps |= self.rng.random(K.shape) < self.rng.uniform(0, 0.05)
        for y, x in self.rng.integers(0, SIDE, (self.rng.integers(4), 2)):
            self.gaps[y : y + self.rng.integers(2, 25), x : x + self.rng.integers(2, 25)] = True


LINEAR = ("smoothing", "low_pass", "cliff", "high_pass", "resampling", "offsets")
PIXELWISE = ("clipping", "rounding", "holes")
STEPS = ("depth", *LINEAR, *PIXELWISE)
NAMES = {
    "smoothing": "smooth",
    "resampling": "smooth|grid",
    "low_pass": "smooth|filter",
    "cliff": "smooth|filter",
    "high_pass": "high-pass",
    "clipping": "clipped",
    "rounding": "rounding",
    "holes": "holes",
}
"""The words by which a refusal names each step."""


def run(steps, seed):
    """Those steps in a random order. Steps on single pixels come last.

    Uneven depth comes first. Where it varies quickly, its weight map is handed over too.
    """
    rng = np.random.default_rng(seed)
    fwhm, knee = rng.uniform(2.5, 5), rng.choice([0, 0.02, 0.05, 0.1])
    red = (knee / np.maximum(K, 1 / FULL)) ** 3 * gaussian(fwhm) ** 2
    variance = np.ones(K.shape)
    if "depth" in steps:
        period = 48 if seed % 4 < 2 else 144
        variance += rng.uniform(0.3, 0.8) * np.sin(np.arange(FULL) * 2 * np.pi / period)
    sky = np.fft.ifft2(np.fft.fft2(rng.normal(size=K.shape)) * np.sqrt(red)).real
    pipeline = Pipeline(rng, sky + rng.normal(size=K.shape) * variance**0.5, 1 + red, fwhm, fwhm)
    if "depth" in steps:
        pipeline.steps.append("depth")
        pipeline.depth = 1 / variance if period == 48 else None
    for group in (LINEAR, PIXELWISE):
        for step in rng.permutation([step for step in group if step in steps]).tolist():
            getattr(pipeline, step)()
            pipeline.steps.append(step)
    return pipeline


@dataclass(frozen=True)
class Verdict:
    """`outcome` is right, refused or wrong. `ratio` is σ_MF over the least that is possible."""

    outcome: str
    detail: str
    ratio: float = np.nan


def judge(steps, seed):
    """What `ceiling` makes of one pipeline's map, for a point source or a resolved one."""
    pipeline = run(steps, seed)
    maps = np.where(pipeline.gaps, np.nan, pipeline.values)[:SIDE, :SIDE]
    source, template = gaussian(pipeline.raw_fwhm) / pipeline.zoom**2, "compact"
    if seed % 3 == 0:
        source = gaussian(np.hypot(pipeline.raw_fwhm, 6)) * 2 * np.pi * (6 / 2.3548) ** 2
        template = f"gaussian:{6 * pipeline.zoom}px"
    least = np.mean(pipeline.left * source**2 / pipeline.spectrum) ** -0.5
    if seed % 2:
        maps = maps.astype(np.float32)
    depth = None if pipeline.depth is None else pipeline.depth[:SIDE, :SIDE]
    try:
        found = pyverify.ceiling(
            maps, template, beam=f"{pipeline.fwhm}px", depth=depth, effort="quick"
        )
    except pyverify.InputError as error:
        named = any(re.search(NAMES[step], str(error)) for step in steps if step in NAMES)
        return Verdict("refused" if named else "wrong", f"{pipeline.steps}: {error}")
    ratio, gain = found.sigma_mf / least, found.lower.value - 3 * found.lower.error > 1.01
    detail = f"{pipeline.steps}: σ_MF is {ratio:.2f} of the least, and η ≥ {found.lower}"
    return Verdict("wrong" if gain or ratio < 0.9 else "right", detail, ratio)
