"""A test sound, and its round trip through real codecs, which need the extra `codecs`.

The sound is an inharmonic bank of resonances, and a parametric oscillator that goes unstable:

    ẍ + 2γ(1 + x²)ẋ + ω²(1 + h(t) cos 2ωt) x = noise

The pump h grows steadily, and passes the threshold 4γ/ω half-way through. Only then does the
subharmonic at ω grow, until the nonlinear damping holds it.
"""

import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, signal

from pyverify.core.jit import kernel
from pyverify.core.seeds import stream
from pyverify.core.types import Floats

RATE = 24_000
SUBHARMONIC = 220.0
BANK = (710.0, 1130.0, 1690.0, 2390.0, 3170.0)
OCCUPIED = tuple((centre - 50, centre + 50) for centre in (SUBHARMONIC, 2 * SUBHARMONIC, *BANK))
EMPTY = ((850.0, 1000.0), (1300.0, 1520.0), (1880.0, 2200.0), (2600.0, 2960.0))
"""In Hz. All lie under 4 kHz, where Opus stops at 6 kbps."""

_DAMPING = 10.0
_BANK_DAMPING = 12.0
_OVERSAMPLING = 4
_GUARD = 30.0
_PEAK = 0.5


def source(seconds: float, floor_db: float, seed: int) -> Floats:
    """The signal at `RATE`. The empty bands hold only a white floor, of rms `floor_db` dBFS."""
    rng, count = stream(seed, "oscillator"), round(seconds * RATE)
    omega = 2 * math.pi * SUBHARMONIC
    response = _integrate(rng.standard_normal(count), omega, _DAMPING, 1 / RATE)
    pump = np.linspace(0, 1, count) * np.cos(2 * omega * np.arange(count) / RATE)
    sound = response / np.abs(response).max() + 0.5 * pump
    radius = math.exp(-_BANK_DAMPING / RATE)
    for number, frequency in enumerate(BANK, 1):
        poles = [1, -2 * radius * math.cos(2 * math.pi * frequency / RATE), radius**2]
        mode = signal.lfilter([1], poles, rng.standard_normal(count))
        sound += 0.25 * mode / mode.std() / number

    modes, frequencies = fft.rfft(sound), fft.rfftfreq(count, 1 / RATE)
    for low, high in EMPTY:
        modes[(frequencies > low - _GUARD) & (frequencies < high + _GUARD)] = 0
    sound = fft.irfft(modes, count)
    return np.asarray(
        _PEAK * sound / np.abs(sound).max() + rng.normal(0, 10 ** (floor_db / 20), count)
    )


@kernel
def _integrate(kicks: Floats, omega: float, damping: float, interval: float) -> Floats:
    """The semi-implicit Euler method, which neither feeds nor damps a free oscillation."""
    positions, step = np.empty(kicks.size), interval / _OVERSAMPLING
    x = v = 0.0
    for index in range(kicks.size):
        pump = 4 * damping / omega * 2 * index / kicks.size
        v += 0.1 * kicks[index]
        for part in range(_OVERSAMPLING):
            stiffness = 1 + pump * math.cos(2 * omega * (index * interval + part * step))
            v -= step * (2 * damping * (1 + x * x) * v + omega**2 * stiffness * x)
            x += step * v
        positions[index] = x
    return positions


class UnavailableError(RuntimeError):
    """A codec's weights cannot be had."""


@dataclass(frozen=True, eq=False)
class Decoded:
    """What came out, and the bits a second that carried it."""

    sound: Floats
    bitrate: float


def opus(sound: Floats, bitrate: float) -> Decoded:
    """libopus at a constant rate, in floating point, through an Ogg stream in memory."""
    import av

    frame = av.AudioFrame.from_ndarray(sound.astype(np.float32)[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    file = io.BytesIO()
    with av.open(file, "w", format="ogg") as writer:
        options = {"b": str(round(bitrate)), "vbr": "off"}
        track: Any = writer.add_stream("libopus", RATE, options, layout="mono", format="flt")
        packets = [*track.encode(frame), *track.encode(None)]
        bits = 8 * sum(packet.size for packet in packets)
        writer.mux(packets)
    file.seek(0)
    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(file, "r") as reader:
        parts = [
            part for raw in [*reader.decode(audio=0), None] for part in resampler.resample(raw)
        ]
    decoded = np.concatenate([part.to_ndarray()[0] for part in parts])
    return Decoded(decoded.astype(float), bits * RATE / sound.size)


def neural(sound: Floats, bitrate: float, codec: str, weights: str, device: str | None) -> Decoded:
    """`mimi` or `encodec`, with the whole number of codebooks that is nearest to the rate."""
    import torch
    import transformers

    from pyverify.core.tensors import choose_device, reproducible

    family: Any = transformers.MimiModel if codec == "mimi" else transformers.EncodecModel
    where = choose_device(device)
    try:
        network, loading = family.from_pretrained(weights, output_loading_info=True)
    except OSError as error:
        raise UnavailableError(f"its weights, {weights}, could not be fetched or read") from error
    config = network.config
    if loading["missing_keys"] or config.sampling_rate != RATE:
        raise UnavailableError(f"{weights} does not hold the weights of {codec} at {RATE} Hz")

    bits = math.log2(config.codebook_size)
    if codec == "mimi":
        nearest = round(bitrate / bits / config.frame_rate)
        rate = {"num_quantizers": int(np.clip(nearest, 1, config.num_quantizers))}
    else:
        rate = {"bandwidth": min(config.target_bandwidths, key=lambda k: abs(1000 * k - bitrate))}
    with reproducible(), torch.no_grad():
        samples = torch.as_tensor(sound, dtype=torch.float32, device=where)[None, None]
        output = network.to(where).eval()(samples, **rate)
    decoded = output.audio_values.flatten().cpu().double().numpy()
    return Decoded(decoded, output.audio_codes.numel() * bits * RATE / sound.size)
