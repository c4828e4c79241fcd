"""Networks on a GPU: one seed gives one answer, and that answer is the CPU's."""

import numpy as np
import pytest
import torch

from pyverify import ceiling, certify, load_estimator, train
from tests.estimators.planted import small

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def tf32():
    """As many training scripts leave it."""
    settings = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    before = [setting.fp32_precision for setting in settings]
    for setting in settings:
        setting.fp32_precision = "tf32"
    yield
    for setting, precision in zip(settings, before, strict=True):
        assert setting.fp32_precision == "tf32"
        setting.fp32_precision = precision


@pytest.mark.parametrize(("noise", "rung"), [("tilt", "reweight"), ("confusion", "conv")])
def test_a_rung_repeats_itself_and_agrees_with_the_cpu(noise, rung):
    options = {"rungs": [rung], "maps_only": True, "effort": "quick"}
    first, again, cpu = (
        ceiling(small(noise), "extended", device=device, **options).lower
        for device in ("cuda", "cuda", "cpu")
    )
    assert first == again
    assert first.value > 1 + 3 * first.error
    assert first.value == pytest.approx(cpu.value, abs=2 * cpu.error)


@pytest.mark.parametrize(("kind", "options"), [("resnet", {"steps": 40}), ("score", {})])
def test_an_estimator_repeats_itself_and_opens_on_the_cpu(kind, options, tmp_path, tf32):
    model, file = small("tilt"), tmp_path / "e.safetensors"
    first, again = (
        train(kind, model, "extended", effort="quick", device="cuda", output=file, **options)
        for _ in range(2)
    )
    maps = model.draw(16)
    np.testing.assert_array_equal(first(maps), again(maps))
    on_cpu = load_estimator(file, device="cpu")(maps)
    np.testing.assert_allclose(on_cpu, first(maps), atol=1e-3 * first.card.sigma_mf)


@pytest.mark.parametrize(("held_on", "device"), [("cuda", None), ("cpu", "cuda"), ("cuda", "cpu")])
def test_a_linear_module_keeps_a_slope_of_one_under_tf32(held_on, device, tf32):
    model = small("white", floor=0.001)
    weights = torch.tensor(train("matched", model, "extended").weights).float()
    wide, mean = torch.nn.Linear(1024, 64, bias=False), torch.nn.Linear(64, 1, bias=False)
    wide.weight.data[:], mean.weight.data[:] = weights.ravel(), 1 / 64
    module = torch.nn.Sequential(torch.nn.Flatten(), wide, mean).to(held_on)
    result = certify(module, model, "extended", count=64, amplitudes="0:8:5", device=device)
    np.testing.assert_allclose(result.curves.slope, 1, rtol=1e-5)
    assert wide.weight.device.type == held_on
