"""Files that version 0.1.0 (commit 35303de) wrote still open, and give the numbers that it gave.

`answers.npz` holds a few maps of `tilt` and `confusion`, and each estimator's answers on them.
"""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import pyverify
from pyverify.campaign.run import report_campaign

FILES = Path(__file__).parent / "files"
ANSWERS = dict(np.load(FILES / "answers.npz"))
TILT = pyverify.model("tilt", shape=(16, 16))


@pytest.mark.parametrize("name", sorted(path.stem for path in FILES.glob("*.safetensors")))
def test_an_estimator_gives_the_same_numbers_and_saves_again(name, tmp_path):
    estimator = pyverify.load_estimator(FILES / f"{name}.safetensors")
    maps = ANSWERS["tilt" if estimator.card.noise == "tilt" else "confusion"]
    told = {"latents": ANSWERS["latents"]} if name == "oracle" else {}
    estimator.save(tmp_path / "again")
    for one in (estimator, pyverify.load_estimator(tmp_path / "again")):
        tolerance = 1e-4 * one.card.sigma_mf
        np.testing.assert_allclose(one(maps, **told), ANSWERS[name], rtol=0, atol=tolerance)
    assert (estimator.twin is not None) == (name == "resnet")


def test_an_estimator_still_knows_the_maps_that_it_was_trained_on():
    seen = pyverify.load_estimator(FILES / "matched-maps.safetensors").trained_on
    assert seen.covered(ANSWERS["trained"][0]).all()
    assert not seen.covered(ANSWERS["confusion"][0]).any()


def test_a_ceiling_opens_and_is_what_we_find_now():
    (stored,) = pyverify.load_ceilings(FILES / "ceiling.json")
    fresh = pyverify.ceiling(TILT, "compact", effort="quick")
    assert (stored.sigma_mf, stored.lower.value) == pytest.approx(
        (fresh.sigma_mf, fresh.lower.value)
    )


def test_a_registration_is_followed_to_the_same_certification():
    stored = pyverify.Certification.model_validate_json((FILES / "certification.json").read_bytes())
    fresh = pyverify.certify(
        FILES / "mixture.safetensors", TILT, registration=FILES / "registration.json"
    )
    assert (fresh.registration, fresh.upper) == (stored.registration, stored.upper)
    np.testing.assert_allclose(fresh.curves.advantage, stored.curves.advantage, rtol=1e-6)
    np.testing.assert_allclose(fresh.curves.bias, stored.curves.bias, rtol=1e-6)
    assert fresh.references.oracle == pytest.approx(stored.references.oracle)


def test_a_registration_on_a_users_maps_knows_them_again():
    maps = np.random.default_rng(0).standard_normal((64, 16, 16))
    terms = {"registration": FILES / "registration-maps.json", "beam": "2px", "periodic": True}
    assert pyverify.certify(lambda d: d[:, 8, 8], maps, **terms).count == 64
    with pytest.raises(pyverify.InputError, match="not the one that was registered"):
        pyverify.certify(lambda d: d[:, 8, 8], maps[::-1], **terms)


def test_a_campaigns_folder_opens_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("pyverify.campaign.page.report._plots", lambda run: {})
    run = report_campaign(shutil.copytree(FILES / "campaign", tmp_path / "campaign"))
    assert (list(run.results), run.failed) == (["tilt", "white"], {})
    old, new = (
        list(csv.DictReader((folder / "campaign" / "table.csv").read_text().splitlines()))
        for folder in (FILES, tmp_path)
    )
    assert [{key: row[key] for key in old[0]} for row in new] == old
