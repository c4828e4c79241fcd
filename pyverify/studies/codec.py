"""How much a codec invents in bands that are empty, against its error where that can be checked."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from pyverify.core.estimate import Estimate, jackknife_error
from pyverify.core.record import Record, Value
from pyverify.core.types import Floats
from pyverify.studies.tasks import Task, file_digest

_WEIGHTS = {"mimi": "kyutai/mimi", "encodec": "facebook/encodec_24khz"}
_BLOCKS = 8
_SEGMENT = 4096
_PLOTTED_HZ = 4500


class Invention(Value):
    """Changes of power from the source to the codec's output. Errors are a jackknife over time.

    Attributes:
        bitrate: The measured payload, in bits a second.
        lift: The mean change in the empty bands, in dB. It depends on the source's floor.
        error: The mean absolute change in the occupied bands, in dB.
        ratio: Invention per unit of visible error: `lift` over `error`.
        band_lifts: The change in each of the `empty_bands`, whose edges are in Hz.
        frequencies, source_db, decoded_db: The two spectra, in dBFS/Hz, for plots.
    """

    bitrate: float
    lift: Estimate
    error: Estimate
    ratio: Estimate
    empty_bands: list[tuple[float, float]]
    band_lifts: list[float]
    frequencies: list[float]
    source_db: list[float]
    decoded_db: list[float]


class CodecTrial(Record):
    """Either what was `measured`, or the reason why it was `not_measured`."""

    kind: Literal["codec"] = "codec"
    measured: Invention | None = None
    not_measured: str | None = None


class CodecTask(Task):
    """The codec experiment. The effort changes nothing.

    Attributes:
        bitrate: In bits a second. A neural codec takes the nearest that it has.
        floor_db: The rms of the source's white floor, in dBFS. 16-bit sound has −101.
        weights: A model's name on the Hugging Face hub, or a folder. The default is the makers'.
    """

    kind: Literal["codec"] = "codec"
    codec: Literal["opus", "mimi", "encodec"]
    bitrate: float = Field(ge=500, le=256_000)
    seconds: float = Field(40, ge=2, le=120)
    floor_db: float = Field(-100, ge=-130, le=-20)
    weights: str | None = None
    packages: ClassVar[tuple[str, ...]] = ("av", "torch", "transformers")

    def inputs(self) -> dict[str, str]:
        """The files of a local folder of weights."""
        files = sorted(Path(self.weights).glob("*")) if self.weights else []
        return {path.as_posix(): file_digest(path) for path in files if path.is_file()}

    def run(self, device: str | None = None) -> CodecTrial:
        """One round trip."""
        from pyverify.studies import sound as codecs

        sound = codecs.source(self.seconds, self.floor_db, self.seed)
        try:
            if self.codec == "opus":
                decoded = codecs.opus(sound, self.bitrate)
            else:
                weights = self.weights or _WEIGHTS[self.codec]
                decoded = codecs.neural(sound, self.bitrate, self.codec, weights, device)
        except ModuleNotFoundError as error:
            return CodecTrial(not_measured=f"{error.name} is missing: install the extra `codecs`")
        except codecs.UnavailableError as error:
            return CodecTrial(not_measured=str(error))
        return CodecTrial(measured=compare(sound, decoded.sound, decoded.bitrate))


def compare(sound: Floats, decoded: Floats, bitrate: float) -> Invention:
    """Band by band, under a window whose side lobes lie below any floor that is allowed."""
    from scipy import signal

    from pyverify.studies.sound import EMPTY, OCCUPIED, RATE

    block = min(sound.size, decoded.size) // _BLOCKS
    both = np.stack([x[: block * _BLOCKS].reshape(_BLOCKS, block) for x in (sound, decoded)])
    frequencies, spectra = signal.welch(both, RATE, ("kaiser", 20), _SEGMENT, 3 * _SEGMENT // 4)
    whole = spectra.mean(axis=1, keepdims=True)
    # The whole signal comes first, and then the signal without each block.
    samples = np.concatenate([whole, (_BLOCKS * whole - spectra) / (_BLOCKS - 1)], axis=1)

    def changes(bands: Sequence[tuple[float, float]]) -> Floats:
        inside = [(frequencies >= low) & (frequencies <= high) for low, high in bands]
        before, after = _decibels(np.stack([samples[..., band].sum(-1) for band in inside], -1))
        return np.asarray(after - before)

    lift, error = changes(EMPTY).mean(axis=1), np.abs(changes(OCCUPIED)).mean(axis=1)
    plotted = frequencies <= _PLOTTED_HZ
    source_db, decoded_db = _decibels(whole[:, 0, plotted]).round(1).tolist()
    return Invention(
        bitrate=bitrate,
        lift=_jackknife(lift),
        error=_jackknife(error),
        ratio=_jackknife(lift / np.maximum(error, 1e-9)),
        empty_bands=list(EMPTY),
        band_lifts=changes(EMPTY)[0].tolist(),
        frequencies=frequencies[plotted].round(1).tolist(),
        source_db=source_db,
        decoded_db=decoded_db,
    )


def _decibels(power: Floats) -> Floats:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-30)))


def _jackknife(values: Floats) -> Estimate:
    return Estimate(value=values[0], error=float(jackknife_error(values[1:])))
