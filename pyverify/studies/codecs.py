"""Real codecs, as round trips of mono sound at 24 kHz. They need the extra `codecs`."""

import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyverify.core.types import Floats
from pyverify.studies.oscillator import RATE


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
