"""The test signal, the comparison, and the codecs. No weights are downloaded."""

import sys

import numpy as np
import pytest
from scipy import signal

from pyverify.campaign.run import run_campaign
from pyverify.studies.codec import CodecTask, compare
from pyverify.studies.sound import EMPTY, RATE, SUBHARMONIC, source


@pytest.fixture(scope="module")
def sound():
    return source(20, -100, seed=0)


def density(sound, low, high):
    frequencies, power = signal.welch(sound, RATE, ("kaiser", 20), 4096)
    return 10 * np.log10(power[(frequencies >= low) & (frequencies <= high)].mean())


def test_the_subharmonic_grows_only_past_the_threshold(sound):
    band = SUBHARMONIC - 10, SUBHARMONIC + 10
    before, after = sound[8 * RATE : 9 * RATE], sound[-RATE:]
    assert density(after, *band) > density(before, *band) + 25


def test_the_empty_bands_hold_just_the_stated_floor(sound):
    floor = -100 - 10 * np.log10(RATE / 2)
    assert [density(sound, *band) for band in EMPTY] == pytest.approx([floor] * 4, abs=0.5)


def test_a_known_gain_and_a_known_noise_are_measured(sound):
    noise = np.random.default_rng(0).normal(0, 10 ** (-60 / 20), sound.size)
    found = compare(sound, 10 ** (-2 / 20) * sound + noise, bitrate=0)
    assert found.lift.value == pytest.approx(40, abs=0.3)
    assert found.error.value == pytest.approx(2, abs=0.05)
    assert found.ratio.value == pytest.approx(20, abs=0.6)
    assert compare(sound, sound, bitrate=0).lift.value == 0


def test_opus_errs_less_at_a_higher_rate_and_a_missing_codec_is_tried_again(tmp_path, monkeypatch):
    pytest.importorskip("av")
    monkeypatch.setitem(sys.modules, "transformers", None)
    (tmp_path / "c.toml").write_text(
        '[defaults]\nkind = "codec"\nseconds = 4\n[[cell]]\ncodec = "mimi"\nbitrate = 3000\n'
        '[[cell]]\ncodec = "opus"\nsweep.bitrate = [6000, 128000]'
    )
    run = run_campaign(tmp_path / "c.toml", tmp_path / "out", jobs=1)
    mimi, low, high = (stored.result for stored in run.results.values())
    assert (mimi.measured, "extra `codecs`" in mimi.not_measured) == (None, True)
    assert low.measured.bitrate == pytest.approx(6000, rel=0.02)
    assert high.measured.error.value < 0.3 < low.measured.error.value
    assert low.measured.lift.value > 40
    assert "mimi was not measured" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert run_campaign(tmp_path / "c.toml", tmp_path / "out").computed == ["mimi"]


def test_neural_codecs_run_from_a_folder_at_the_nearest_rate(tmp_path):
    """Tiny untrained networks stand in for the makers' weights."""
    transformers = pytest.importorskip("transformers")
    tiny = {"hidden_size": 16, "num_filters": 2, "codebook_dim": 16}
    attention = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    sizes = {"intermediate_size": 16, "upsample_groups": 16, "head_dim": 8}
    mimi = transformers.MimiConfig(
        **tiny, **attention, **sizes, vector_quantization_hidden_dimension=16
    )
    transformers.MimiModel(mimi).save_pretrained(tmp_path / "mimi")
    encodec = transformers.EncodecConfig(**tiny)
    transformers.EncodecModel(encodec).save_pretrained(tmp_path / "encodec")

    def trial(codec, folder):
        return CodecTask(codec=codec, bitrate=3000, seconds=2, weights=str(folder)).run("cpu")

    assert trial("mimi", tmp_path / "mimi").measured.bitrate == 22 * 11 * 12.5
    assert trial("encodec", tmp_path / "encodec").measured.bitrate == 3000
    (tmp_path / "mimi" / "model.safetensors").unlink()
    assert "could not be" in trial("mimi", tmp_path / "mimi").not_measured
