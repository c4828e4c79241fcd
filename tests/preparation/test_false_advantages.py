"""Gaussian noise has no advantage, however it was cut, processed or stored."""

import numpy as np
import pytest
from scipy import ndimage

import pyverify
from pyverify.core.templates import EXTENDED
from pyverify.data.preparation import cleaning
from tests.fields import frequencies, gaussian_maps, red_spectrum, survey_map

CHEAP = ["reweight", "pointwise", "quadratic"]
SHAPE = (48, 48)


@pytest.fixture
def measure(ceiling_of):
    def cells(maps, rungs=CHEAP, beam="3px", **options):
        return ceiling_of(maps, beam=beam, rungs=rungs, **options).cells

    return cells


def assert_nothing_found(cells):
    for cell in cells:
        assert cell.verdict == "nothing found", (cell.template, cell.lower)
        assert cell.lower.value < 1.02
        assert cell.upper is None
        for name, rung in cell.rungs.items():
            assert rung.value < 1.002 + 3 * rung.error, (cell.template, name, rung)


def stack(count=96, **spectrum):
    return gaussian_maps(red_spectrum(SHAPE, **spectrum), count)


def high_pass(maps, transfer):
    return np.fft.ifft2(np.fft.fft2(maps) * transfer(frequencies(maps.shape[-2:]))).real


def apodise(maps, width):
    edges = [np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5 for n in maps.shape[-2:]]
    return maps * np.outer(*(np.sin(np.pi / 2 * np.minimum(d / width, 1)) ** 2 for d in edges))


def ragged(field):
    y, x = np.indices(field.shape) - len(field) // 2
    outside = np.hypot(y, x) > len(field) * (0.45 + 0.04 * np.sin(9 * np.arctan2(y, x)))
    return np.where(outside, 0, field + 5)


STACKS = {
    "mean subtracted": lambda: (m := stack()) - m.mean(axis=(1, 2), keepdims=True),
    "sharp high-pass": lambda: high_pass(stack(), lambda k: k > 0.06),
    "smooth high-pass": lambda: high_pass(stack(), lambda k: 1 - np.exp(-((k / 0.08) ** 4))),
    "row medians": lambda: (m := stack()) - np.median(m, axis=2, keepdims=True),
    "row medians of white noise": lambda: (
        (m := gaussian_maps(np.ones((49, 49)), 96)) - np.median(m, axis=2, keepdims=True)
    ),
    "floorless float32": lambda: stack(fwhm=5, floor=0).astype(np.float32),
    "16 bits": lambda: np.round((m := stack(fwhm=5, floor=0)) / np.abs(m).max() * 32000).astype(
        np.int16
    ),
    "coarse integers": lambda: np.round(2 * gaussian_maps(np.ones(SHAPE), 96)).astype(int),
    "divided by their scatter": lambda: (m := stack()) / m.std(axis=(1, 2), keepdims=True),
    "divided by their range": lambda: (m := stack()) / np.ptp(m, axis=(1, 2), keepdims=True),
    "repeated pixels": lambda: np.kron(gaussian_maps(red_spectrum((16, 16)), 96), np.ones((3, 3))),
    "a shared sky": lambda: stack() + 9 * np.random.default_rng(1).exponential(size=SHAPE) ** 2,
}


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("name", STACKS)
def test_processed_stacks(name, periodic, measure):
    beam = {"floorless float32": "5px", "16 bits": "5px", "repeated pixels": "9px"}.get(name, "3px")
    assert_nothing_found(measure(STACKS[name](), beam=beam, periodic=periodic))


SURVEYS = {
    "floorless": lambda: survey_map(floor=0, fwhm=5),
    "oversampled": lambda: survey_map(floor=0, fwhm=10).astype(np.float32),
    "ragged zero padding": lambda: ragged(survey_map(hole=0)),
    "apodised": lambda: apodise(survey_map(hole=0), 80),
    "high-pass": lambda: high_pass(survey_map(hole=0), lambda k: 1 - np.exp(-((k / 0.05) ** 4))),
    "16 bits": lambda: np.round((m := survey_map(hole=0, floor=0)) / np.abs(m).max() * 32000),
    "row medians": lambda: (m := survey_map(hole=0)) - np.median(m, axis=1, keepdims=True),
}


@pytest.mark.parametrize("name", SURVEYS)
def test_processed_survey_maps(name, measure):
    beam = {"floorless": "5px", "oversampled": "10px"}.get(name, "3px")
    cells = measure(SURVEYS[name](), beam=beam)
    assert_nothing_found(cells)
    assert not any("interpolated" in note for note in cells[0].notes)


@pytest.mark.parametrize(
    ("zoom", "order", "angle"), [(1.5, 1, 0), (2, 1, 0), (3, 0, 0), (3, 3, 0), (2.6, 1, 20)]
)
def test_interpolated_maps(zoom, order, angle, measure):
    cos, sin = np.cos(np.radians(angle)) / zoom, np.sin(np.radians(angle)) / zoom
    coarse, turn = survey_map(hole=0), [[cos, sin], [-sin, cos]]
    fine = ndimage.affine_transform(coarse, turn, 90, (400, 400), order=order)
    cells = measure(fine, beam=f"{3 * zoom}px")
    assert_nothing_found(cells)
    assert cells[0].weight_map is None
    assert any(f"about {zoom} times coarser" in note for note in cells[0].notes)


def test_a_periodic_depth_is_not_taken_for_interpolation(measure):
    rms = np.where(np.arange(400) % 8 < 4, 1, 3)
    field = gaussian_maps(np.ones((400, 400))) * np.outer(rms, rms)
    assert not any("interpolated" in note for note in measure(field, ["pointwise"])[0].notes)


def test_overlapping_cutouts_count_once(measure):
    field = survey_map(hole=0)
    corners = np.mgrid[0:352:16, 0:352:16].reshape(2, -1).T
    cells = measure(np.array([field[y : y + 48, x : x + 48] for y, x in corners]))
    assert_nothing_found(cells)
    assert any(f"Left out {22**2 - 8**2} repeated" in note for note in cells[0].notes)


@pytest.mark.slow
def test_edges_and_holes_give_the_network_nothing(measure):
    cells = measure(survey_map(), rungs=["conv"])
    assert_nothing_found(cells)
    assert all(abs(cell.rungs["conv"].value - 1) < 0.01 for cell in cells)


def test_a_spectral_line_is_not_smoothed_away(measure):
    spectrum = np.ones(SHAPE)
    spectrum[0, 0] = spectrum[1, 2] = spectrum[-1, -2] = 30
    noise = pyverify.model("white", shape=SHAPE, beam="3px")
    true = np.sum(noise.source(EXTENDED).weights / spectrum[:, :25]) ** -0.5
    cell = measure(gaussian_maps(spectrum, 2000), ["pointwise"], periodic=True)[1]
    assert cell.sigma_mf == pytest.approx(true, abs=3 * cell.sigma_mf_error)


def test_apodised_cutouts(measure):
    cells = measure(apodise(gaussian_maps(red_spectrum((96, 96)), 40), 16))
    assert_nothing_found(cells)
    assert any("apodised" in note for note in cells[0].notes)


@pytest.mark.parametrize(
    "name", ["mean subtracted", "sharp high-pass", "smooth high-pass", "row medians"]
)
def test_emptied_modes_do_not_shrink_sigma(name, measure):
    # A gentle dip leaves the extended source without an answer, so the last cell is the point's.
    processed = measure(STACKS[name](), ["pointwise"], periodic=True)[-1]
    clean = measure(stack(), ["pointwise"], periodic=True, template=processed.template)[0]
    assert processed.sigma_mf > 0.99 * clean.sigma_mf
    assert any("Dropped" in note for note in processed.notes)


@pytest.mark.parametrize("given", [None, "rms", "inverse variance"])
def test_uneven_depth_is_a_weight_map_and_not_an_advantage(given, measure):
    rms = np.broadcast_to(1.5 + 0.9 * np.sin(np.arange(400) / 45), (400, 400))
    depth = {None: None, "rms": rms, "inverse variance": rms**-2}[given]
    cells = measure(gaussian_maps(np.ones(rms.shape)) * rms, depth=depth)
    assert_nothing_found(cells)
    inside = rms[0, 12:-12]
    expected = np.mean(inside**2) * np.mean(inside**-2)
    assert cells[0].weight_map.value == pytest.approx(expected, abs=4 * cells[0].weight_map.error)
    assert cells[0].weight_map.value > 1.5


@pytest.mark.parametrize(
    "copies",
    [
        lambda x: [x, x],
        lambda x: [x[:, ::-1], np.rot90(x, axes=(1, 2))],
        lambda x: [-x, np.roll(x, 5, 2)],
    ],
    ids=["plain", "flipped and turned", "negated and wrapped"],
)
def test_repeated_maps_do_not_shrink_the_error(copies, measure):
    maps = np.random.default_rng(0).standard_t(5, (40, 32, 32))
    once, thrice = (
        measure(x, ["pointwise"], periodic=True)[0]
        for x in (maps, np.concatenate([maps, *copies(maps)]))
    )
    assert thrice.lower.error > 0.7 * once.lower.error
    assert any("80 repeated" in note for note in thrice.notes)


def test_maps_with_the_same_values_in_another_order_are_not_repeats(measure):
    rng = np.random.default_rng(0)
    maps = rng.permuted(np.tile(rng.normal(size=32 * 32), (40, 1)), axis=1).reshape(40, 32, 32)
    assert not any("repeated" in note for note in measure(maps, ["pointwise"])[0].notes)


@pytest.mark.parametrize("faded", [True, False])
def test_an_apodised_map_that_is_read_in_panels(faded, measure, monkeypatch):
    monkeypatch.setattr(cleaning, "_PANEL", 150)
    field = survey_map(hole=0)
    cells = measure(apodise(field, 60) if faded else field)
    assert_nothing_found(cells)
    assert any("apodised" in note for note in cells[0].notes) == faded
    assert cells[0].weight_map is None


def test_a_steep_foreground_is_not_a_filter():
    """It is loud in a few maps, and falls faster along one axis than along the other."""
    noise = pyverify.model("pca-leakage", shape=(64, 64))
    options = {"beam": "5px", "periodic": True, "rungs": [], "maps_only": True}
    sigma = pyverify.ceiling(noise, "compact").sigma_mf
    for seed in range(16):
        found = pyverify.ceiling(noise.draw(128, seed=seed), "compact", **options)
        assert found.sigma_mf == pytest.approx(sigma, rel=0.1)
