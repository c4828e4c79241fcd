"""The fitted model, its gate, and the two upper bounds that maps can have."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from scipy import ndimage

import pyverify
from pyverify.api.noise import resolve_noise
from pyverify.core.effort import Effort
from pyverify.core.estimate import Estimate
from pyverify.core.grid import Grid
from pyverify.core.templates import COMPACT
from pyverify.noise.bounds.chains import Control, SourceSampler, chain_upper
from pyverify.noise.fitting.bound import fitted_bounds
from pyverify.noise.fitting.gate import check_rung
from pyverify.noise.fitting.maps import fit_sky

SHAPE = (400, 400)
COUNTS = {"kind": "table", "flux": [0.3, 3, 12], "dn_ds": [3e5, 7e3, 60]}
SKY = pyverify.model(shape=SHAPE, beam="3px", pixel=6, floor=1, counts=COUNTS)
OPTIONS = {"beam": "3px", "pixel": 6, "keep_sources": True}


def sources(seed=0, **changes):
    return pyverify.model(SKY, floor=1e-6, **changes).draw(1, seed=seed)[0]


def white(seed=0):
    return np.random.default_rng(seed).standard_normal(SHAPE)


def sky_fit(maps, **options):
    return fit_sky(resolve_noise(maps, **OPTIONS | options).prepared, Effort.QUICK, 0)


def assert_counts(result, model=SKY):
    measured = [x for x in result.counts if x.measured and result.sigma < x.peak < 9]
    assert len(measured) >= 2
    for count in measured:
        assert abs(count.dn_ds.value - model.counts.density(count.peak)) < 3 * count.dn_ds.error
        assert count.dn_ds.error < 0.35 * count.dn_ds.value


def test_the_fit_recovers_sources_that_lie_between_pixels_under_cirrus():
    """The maps are drawn three times finer, by a few lines that share nothing with the product."""
    rng, flux = np.random.default_rng(1), np.geomspace(0.3, 12, 2000)
    rates = SKY.counts.density(flux) * np.gradient(flux) * (400 * 6 / 3600) ** 2
    peaks = np.repeat(flux, rng.poisson(rates))
    fine = np.bincount(rng.integers(1200**2, size=len(peaks)), peaks, 1200**2).reshape(1200, -1)
    sigma = 9 / 2.355
    maps = ndimage.gaussian_filter(fine, sigma, mode="wrap")[::3, ::3] * 2 * np.pi * sigma**2
    cirrus = ndimage.gaussian_filter(white(2), 12, mode="wrap")
    result = pyverify.fit(maps + white() + 3 * cirrus / cirrus.std(), **OPTIONS)
    assert result.valid
    assert_counts(result)
    assert result.instrument_noise == pytest.approx(1, abs=0.02)
    assert result.confusion_noise == pytest.approx(maps.std(), rel=0.05)
    assert result.clustering is None


def test_uneven_depth_and_a_mask_leave_the_counts_alone():
    depth = np.where(np.arange(400) < 200, 0.7, 1.4)
    maps = sources(3) + white() * depth
    maps[100:140, 50:300] = np.nan
    result = pyverify.fit(maps, **OPTIONS)
    assert result.valid
    assert_counts(result)
    assert result.depth[1] / result.depth[0] == pytest.approx(2, rel=0.15)


def test_clustering_is_found_and_does_not_pass_for_brighter_sources():
    clustering = {"rms": 0.5, "inner": 2.5, "outer": 100}
    result = pyverify.fit(sources(clustering=clustering) + white(), **OPTIONS)
    assert result.valid
    assert_counts(result)
    assert result.clustering.value == pytest.approx(0.5, rel=0.35)
    assert result.model.clustering.rms == result.clustering.value


@pytest.fixture(scope="module")
def true():
    small = SKY.replace(shape=(128, 128))
    return chain_upper(SourceSampler.for_model(small), [small.matched_filter(COMPACT)], 12, 48, 1)[
        0
    ]


def test_the_fitted_bound_is_near_the_true_models(true):
    cell = pyverify.ceiling(sources() + white(), "compact", effort="quick", **OPTIONS)
    assert cell.upper.method == "fitted model"
    assert "assumes" in cell.upper.assumes
    assert cell.withheld is None
    assert true.value - 2 * cell.upper.error < cell.upper.value < 1.12 * true.value
    assert cell.lower.value <= cell.upper.value


def test_wide_beams_are_bounded_on_coarser_pixels(true):
    """Pixels twice as fine, each twice as noisy, show the same sky and so the same ceiling."""
    fine = pyverify.model(SKY, shape=(800, 800), beam="6px", pixel=3, floor=2).draw(1)[0]
    (bound,) = fitted_bounds(sky_fit(fine, beam="6px", pixel=3), [COMPACT], Effort.QUICK)
    assert true.value - 2 * bound.error < bound.value < 1.12 * true.value
    assert bound.error < 0.06 * bound.value


def patchy():
    level = ndimage.gaussian_filter(white(5), 12, mode="wrap")
    emission = ndimage.gaussian_filter(white(6), 1.27)
    return emission / emission.std() * np.exp(level / level.std() / 2)


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: sources() - 0.7 * sources(1) + white(), "negative tail"),
        (lambda: sources() + np.random.default_rng(0).standard_t(4, SHAPE), "kurtosis"),
        (lambda: sources() + white() + patchy(), "patchiness"),
        (lambda: sources(beam="5px") + white(), "fails to match"),
    ],
)
def test_the_gate_names_what_the_model_does_not_match(make, fault):
    noise = resolve_noise(make(), **OPTIONS)
    ((evidence,),) = noise.refined([COMPACT], [None], Effort.QUICK, 0)
    assert evidence.upper is None
    assert fault in evidence.details.withheld


def test_a_gain_that_the_model_does_not_reproduce_fails_the_gate():
    prepared = resolve_noise(sources() + white(), **OPTIONS).prepared
    fit = fit_sky(prepared, Effort.QUICK, 0)
    linear = Control(lambda modes: modes, Estimate(value=1, error=0.02), Grid((64, 64)))
    assert check_rung(fit, prepared, COMPACT, linear).passed
    better = replace(linear, rung=Estimate(value=1.3, error=0.02))
    assert not check_rung(fit, prepared, COMPACT, better).passed


@pytest.mark.parametrize(
    ("make", "beam", "reason"),
    [
        (white, "3px", "no population of positive sources"),
        (lambda: white() - sources(), "3px", "no population of positive sources"),
        (lambda: (white() + sources())[:128, :128], "3px", "cover under"),
        (lambda: white() ** 2, "3px", "no part with the beam's shape"),
        (white, "1px", "beam is under"),
        (white, None, "give --beam"),
    ],
)
def test_maps_with_nothing_to_fit_are_refused(make, beam, reason):
    with pytest.raises(pyverify.InputError, match=reason):
        pyverify.fit(make(), beam=beam)


def test_the_command_writes_a_model_that_reproduces_the_maps(command, tmp_path):
    maps, beam = sources() + white(), COMPACT.on(Grid((25, 25)), SKY.beam).image
    fits.writeto(tmp_path / "map.fits", maps, fits.Header({"BUNIT": "mJy/beam"}))
    np.save(tmp_path / "beam.npy", beam)
    line = ["fit", tmp_path / "map.fits", "--beam", tmp_path / "beam.npy", "--pixel", "6arcsec"]
    output, page = tmp_path / "sky.toml", tmp_path / "sky.html"
    record = command(*line, "-o", output, "--report", page, "--json").json
    assert pyverify.Fit.model_validate(record).valid
    assert record["counts"][3]["flux"] == pytest.approx(
        record["counts"][3]["peak"] / 1000, rel=0.01
    )
    assert page.read_text().count("<img") == 3
    (tmp_path / "beam.npy").unlink()
    model = pyverify.model(output)
    assert model.matched_filter(COMPACT).sigma == pytest.approx(
        SKY.matched_filter(COMPACT).sigma, rel=0.04
    )
    assert command(*line, "-o", tmp_path / "map.fits").status == 2
    assert command("fit", "confusion").status == 2


def test_a_model_that_fails_its_checks_exits_with_1(command, tmp_path):
    np.save(tmp_path / "map.npy", sources() - 0.7 * sources(1) + white())
    outcome = command("fit", tmp_path / "map.npy", "--beam", "3px")
    assert outcome.status == 1
    assert "Do not rely on it" in outcome.out


def test_the_sky_of_a_fitted_model_follows_a_change_of_beam():
    """In flux per beam, faint sources and cirrus grow with the beam's area, as counts do."""
    model = sky_fit(sources() + white()).model
    wider = pyverify.model(model, beam="6px")
    smooth = [x.replace(floor=1e-9, spectrum={"sky": x.spectrum["sky"]}) for x in (model, wider)]
    assert smooth[1].background[0, 0] / smooth[0].background[0, 0] == pytest.approx(16, rel=0.01)
    assert wider.event_spectrum[0, 0] / model.event_spectrum[0, 0] == pytest.approx(16, rel=0.01)


def declared(maps, noise, **options):
    return pyverify.ceiling(
        maps, "compact", beam="3px", instrument_noise=noise, effort="quick", **options
    )


def test_declared_noise_gives_the_complete_data_bound():
    model = SKY.replace(floor=31)
    exact = model.matched_filter(COMPACT).gain(1 / model.background)
    assert 1.03 < exact < 1.06
    for noise in (31, 31 * white()):
        cell = declared(model.draw(1)[0], noise)
        assert cell.upper.value == pytest.approx(exact, abs=3 * cell.upper.error)
        assert cell.upper.error < 0.02
        assert "instrument noise" in cell.upper.assumes
        assert cell.verdict == "little to gain"


def test_declared_noise_that_the_maps_refute_gives_no_bound():
    loud = declared(white(), 1.3)
    assert loud.upper is None
    assert "more power than the maps" in loud.withheld
    heavy = np.random.default_rng(0).laplace(size=SHAPE)
    not_gaussian = declared(heavy, 2**0.5)
    assert not_gaussian.upper is None
    assert "refutes" in not_gaussian.withheld
