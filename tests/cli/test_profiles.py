"""A beam or a source as a radial profile or as b_ℓ is the same as by its FWHM."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import pyverify

SIGMA = 20 / 2.355  # The models' beam, in arcseconds.
ELL, RADII = np.arange(0, 130_000, 50), np.arange(61)
B_ELL = np.exp(-0.5 * (ELL * np.radians(SIGMA / 3600)) ** 2)
PROFILE = np.exp(-0.5 * (RADII / SIGMA) ** 2)
EVERY_ELL = np.exp(-0.5 * (np.arange(130_000) * np.radians(SIGMA / 3600)) ** 2)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(name, head, *columns, mark=","):
    rows = (mark.join(f"{value:.10g}" for value in row) for row in zip(*columns, strict=True))
    Path(name.partition("[")[0]).write_text("\n".join([head, *rows]), encoding="utf-8")
    return name


BEAMS = {
    "b_ell": lambda: text("b.csv", "ell,b_ell", ELL, B_ELL),
    "under a comment": lambda: text("b.txt", "# FWHM = 20 arcsec\n# l b_l", ELL, B_ELL, mark=" "),
    "no header": lambda: text("b.dat[ell]", "", ELL, 3 * B_ELL, mark="\t"),
    "with errors": lambda: text("b.csv", "ℓ,b,b_err", ELL, B_ELL, B_ELL / 99),
    "axis last": lambda: text("b.csv", "b_l,l", B_ELL, ELL),
    "radius last": lambda: text("b.txt", "response radius (arcsec)", PROFILE, RADII, mark=" "),
    "one column": lambda: np.save("b.npy", EVERY_ELL) or "b.npy[ell]",
    "healpy": lambda: Table({"TEMPERATURE": EVERY_ELL}).write("b.fits") or "b.fits[ell]",
    "arcsec": lambda: text("b.csv", "radius (arcsec),response", RADII, PROFILE),
    "arcmin, falling": lambda: text(
        "b.csv", "r_arcmin;B", RADII[::-1] / 60, PROFILE[::-1], mark=";"
    ),
    "a row of units": lambda: text("b.csv", "radius,response\n[arcsec],[1]", RADII, PROFILE),
    "no units": lambda: text("b.csv", "ell,b_ell\n-,-", ELL, B_ELL),
    "pixels": lambda: np.save("b.npy", [RADII / 4, PROFILE]) or "b.npy[px]",
    "bin centres": lambda: text("b.csv[arcsec]", "r,B", RADII[1::2], PROFILE[1::2]),
}


def sigmas(command, *options):
    cells = command("ceiling", "red-white", "--json", *options).json["cells"]
    return [cell[key] for cell in cells for key in ("sigma_mf", "sigma_peak")]


@pytest.mark.parametrize("form", BEAMS)
def test_a_tabulated_beam_is_that_beam(form, command):
    assert sigmas(command, "--beam", BEAMS[form]()) == pytest.approx(sigmas(command), rel=2e-4)


def test_a_tabulated_source_keeps_its_amplitude_and_its_place(command):
    compact = sigmas(command, "--template", "compact")
    assert sigmas(command, "--template", BEAMS["b_ell"]()) == pytest.approx(compact, rel=1e-4)
    assert sigmas(command, "--template", BEAMS["arcsec"]())[0] == pytest.approx(
        compact[1], rel=1e-4
    )
    noise = pyverify.model("white", shape=(33, 48))
    ours, plain = (
        pyverify.train("matched", noise, source).weights
        for source in (pyverify.Profile(ELL, B_ELL, "ell"), "compact")
    )
    np.testing.assert_allclose(ours, plain, atol=1e-4 * plain.max())


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda: text("b.txt", "", ELL, B_ELL), "b.txt[ell]"),
        (lambda: text("b.txt", "# FWHM 0.33 arcmin", ELL, B_ELL), "does not say"),
        (lambda: text("b.csv", "ell,W_ell", ELL, B_ELL**2), "b_ℓ²"),
        (lambda: text("b.csv", "ell,b_90,b_150", ELL, B_ELL, B_ELL), "3 columns"),
        (lambda: text("b.csv", "ell,b", ELL[:400], B_ELL[:400]), "of its peak"),
        (lambda: text("b.csv", "arcsec,b", RADII[:9], PROFILE[:9]), "of its peak"),
        (lambda: text("b.csv", "arcsec,dB", RADII, 10 * np.log10(PROFILE)), "decibels"),
        (lambda: text("b.csv", "deg,b", RADII, PROFILE), "past the limit"),
        (lambda: text("b.csv", "arcsec,b", RADII - 5, PROFILE), "0 or more"),
        (lambda: np.save("b.npy", np.c_[ELL, B_ELL]) or "b.npy", "b.npy[ell]"),
        (lambda: Table({"T": EVERY_ELL}).write("b.fits") or "b.fits", "b.fits[ell]"),
        (lambda: text("b.csv", "ell", ELL), "no values"),
        (lambda: "absent.csv", "absent.csv"),
    ],
)
def test_an_ambiguous_table_names_its_cause(write, cause, command):
    outcome = command("ceiling", "white", "--beam", write())
    assert outcome.status == 2
    assert cause in outcome.err


def test_the_spire_beam_as_an_image_and_as_its_profile(real_data, command):
    path = real_data / "SPIRE_250_Small.fits.gz"
    image = fits.getdata(path)
    peak = np.unravel_index(np.nanargmax(image), image.shape)
    radius = np.hypot(*(np.indices(image.shape).T - peak).T).ravel()
    rings = np.rint(radius).astype(int)
    radii, means = (
        np.bincount(rings, x) / np.bincount(rings) for x in (radius, np.nan_to_num(image).ravel())
    )
    inside = radii < min(image.shape) / 2
    profile = text("spire.csv", "arcsec,beam", radii[inside], means[inside])
    assert sigmas(command, "--beam", profile) == pytest.approx(
        sigmas(command, "--beam", path), rel=0.02
    )
