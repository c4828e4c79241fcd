"""Processing acts on the source too, so it can neither lower σ_MF nor make a gain."""

import numpy as np
import pytest
from astropy.io import fits
from scipy import ndimage

import pyverify
from pyverify.data.preparation.pixels import blank_padding
from tests.fields import frequencies

N = 300
Y, X = np.indices((N, N))
K = frequencies((N, N))


def white(shape=(N, N), seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def beam(fwhm):
    return np.exp(-2 * (np.pi * fwhm / 2.3548 * K) ** 2)


def through(image, transfer):
    return np.fft.ifft2(np.fft.fft2(image) * transfer).real


def sigma(template, spectrum=1.0):
    return np.mean(template**2 / spectrum) ** -0.5


def ceiling(maps, template="compact", beam="4px", **options):
    return pyverify.ceiling(maps, template, beam=beam, effort="quick", maps_only=True, **options)


POINT = beam(4)
EXTENDED = POINT * np.fft.fft2((1 + (K * N) ** 2 / 49) ** -1.5).real
RED = 1 + (0.05 / np.maximum(K, 1 / N)) ** 3 * POINT**2
ARRAY = POINT * (POINT > 0.02)
ELLIPSE = np.hypot(np.fft.fftfreq(N)[:, None] * 2, np.fft.fftfreq(N)) < 0.2
HITS = np.exp(white(seed=3))
LOUD_CENTRE = 1 + 8 * np.exp(-0.5 * ((Y - 150) / 35) ** 2)
HIGH_PASS = 1 - np.exp(-((K / 0.03) ** 2))

# The map, the options, the true σ_MF, and words that a note must hold.
KNOWN = {
    "white": (white, {}, sigma(POINT), "Masked 0"),
    "red": (lambda: through(white(), RED**0.5), {"template": "extended"}, sigma(EXTENDED, RED), ""),
    "cliff": (lambda: through(white(), K < 0.2), {}, sigma(POINT * (K < 0.2)), "finer than"),
    "oval cliff": (lambda: through(white(), ELLIPSE), {}, sigma(POINT * ELLIPSE), "finer than"),
    "interferometer": (
        lambda: through(white(), ARRAY**0.5).astype("f4"),
        {},
        np.mean(ARRAY) ** -0.5,
        "finer than",
    ),
    "smoothed, with its total beam": (
        lambda: through(white(), beam(4)).astype("f4"),
        {"beam": "5px"},
        sigma(beam(3)),
        "",
    ),
    "high-pass, for a point": (
        lambda: through(white(), HIGH_PASS),
        {},
        sigma(POINT),
        "larger than",
    ),
    "clipped": (lambda: np.clip(white(), -2, 2), {}, sigma(POINT), "clipped"),
    "gradient": (lambda: white() + 5 * X / N, {"template": "extended"}, sigma(EXTENDED), ""),
    "stripes": (
        lambda: white() + 2 * white((N, 1), 1),
        {"template": "extended"},
        sigma(EXTENDED, 1 + 4 * N * (X == 0)),
        "rows have offsets",
    ),
    "slanted stripes": (
        lambda: white() + white(N, 1)[(X + Y) % N],
        {"template": "extended"},
        sigma(EXTENDED, 1 + N * (X == Y)),
        "stripes at 135.0°",
    ),
    "a fringe": (
        lambda: white() + 2 * np.sin(0.11 * X + 0.07 * Y),
        {"template": "extended"},
        sigma(EXTENDED),
        "period of 48.2 px",
    ),
    "a gentle low-pass on red noise": (
        lambda: through(white(), (RED / (1 + (K / 0.13) ** 8)) ** 0.5),
        {},
        sigma(POINT, RED),
        "finer than",
    ),
    "5% of holes": (
        lambda: np.where(white(seed=1) > 1.645, np.nan, through(white(), RED**0.5)),
        {},
        sigma(POINT, RED),
        "small holes",
    ),
    "few photons": (
        lambda: np.random.default_rng(1).poisson(0.05, (N, N)),
        {},
        sigma(POINT, 0.05),
        "photons",
    ),
    "a photon a pixel": (
        lambda: np.random.default_rng(1).poisson(1, (N, N)),
        {},
        sigma(POINT),
        "photons",
    ),
    "variance as depth": (
        lambda: white() / HITS**0.5,
        {"depth": 1 / HITS},
        sigma(POINT, np.mean(1 / HITS)),
        "read as a variance",
    ),
    "hits that a stack shares": (
        lambda: white((64, 48, 48)) / HITS[:48, :48] ** 0.5,
        {},
        sigma(POINT, np.mean(1 / HITS[9:39, 9:39])),
        "",
    ),
    "a noisy centre": (
        lambda: white() * LOUD_CENTRE**0.5,
        {},
        sigma(POINT, LOUD_CENTRE.mean()),
        "",
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_error_is_right_and_nothing_is_gained(name):
    make, options, truth, words = KNOWN[name]
    found = ceiling(make(), **options)
    assert found.sigma_mf == pytest.approx(truth, rel=0.1)
    assert found.lower.value - 3 * found.lower.error <= 1.01
    assert words in " ".join(found.notes)
    assert "apodised" not in " ".join(found.notes)


def background_subtracted():
    sky = through(white(), RED**0.5)
    return sky - ndimage.uniform_filter(sky, 15, mode="wrap")


def dithered_frames():
    sky, shifts = through(white(), RED**0.5), np.random.default_rng(1).integers(0, 12, (40, 2))
    return np.array([sky[y : y + 64, x : x + 64] for y, x in shifts]) + 0.2 * white((40, 64, 64), 2)


@pytest.mark.parametrize(
    ("make", "template", "words"),
    [
        (background_subtracted, "extended", "background subtraction.*--transfer"),
        (lambda: through(white(), POINT).astype("f4"), "compact", "smoothed.*--unfiltered"),
        (lambda: through(white(), beam(6)), "compact", "smoothed"),
        (dithered_frames, "compact", "same sky"),
        (lambda: np.maximum(white(), 0), "compact", "clipped"),
    ],
)
def test_what_the_map_cannot_tell_is_refused_by_name(make, template, words):
    with pytest.raises(pyverify.InputError, match=words):
        ceiling(make(), template)


def test_a_default_template_with_no_answer_is_left_out():
    (cell,) = ceiling(background_subtracted(), None).cells
    assert cell.template == "compact"
    assert any("Left out the template extended" in note for note in cell.notes)


def test_a_filtered_template_settles_a_dip():
    source = np.fft.fftshift(np.fft.ifft2(EXTENDED * HIGH_PASS).real)
    found = ceiling(through(white(), HIGH_PASS * RED**0.5), source)
    assert found.sigma_mf == pytest.approx(sigma(EXTENDED, RED), rel=0.1)


def test_unfiltered_vouches_for_noise_that_passed_through_the_beam():
    found = ceiling(through(white(), beam(2)), beam="2px", unfiltered=True)
    assert found.sigma_mf == pytest.approx(1, rel=0.03)


def test_a_grid_of_sources_is_not_taken_for_lines_in_the_noise():
    sources = through(3 * sigma(POINT) * (X % 20 == 10) * (Y % 20 == 10), POINT)
    notes = " ".join(ceiling(white() + sources, rungs=["linear"]).notes)
    assert not any(word in notes for word in ("Turned down", "fringes", "stripes", "offsets"))


def test_level_patches_of_a_smooth_rounded_map_are_not_padding():
    smooth = through(white(), beam(12))
    field = np.round(2 * smooth / smooth.std())
    field[:60] = 0
    blank_padding(field)
    assert np.isnan(field[:60]).all()
    assert np.isnan(field[60:]).mean() < 0.2


def test_true_zeros_of_compressed_rows_are_not_holes(tmp_path):
    packed = fits.CompImageHDU(np.pad(white()[22:-22, 22:-22], 22).astype("f4"))
    fits.HDUList([fits.PrimaryHDU(), packed]).writeto(tmp_path / "map.fits.fz")
    found = ceiling(tmp_path / "map.fits.fz")
    assert found.sigma_mf == pytest.approx(sigma(POINT), rel=0.05)
    assert not found.lower.exceeds_one
