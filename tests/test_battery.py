"""Each check of the battery passes, and fails when a fault is planted in what it checks."""

import json

import pytest

from pyverify.core.effort import Effort
from pyverify.data.preparation.prepared import Prepared
from pyverify.noise.bounds.latents import LatentTable
from pyverify.noise.bounds.pixels import PixelLaw
from pyverify.noise.catalogue import catalogue
from pyverify.noise.model import NoiseModel
from pyverify.score.fields import Fields
from pyverify.score.moments import MomentMeter, Moments
from pyverify.studies import battery
from pyverify.studies.battery import CHECKS, Runner


def wrap(patch, owner, name, change):
    """Pass the result of a function, or of a property, through `change`."""
    original = vars(owner)[name]
    function = getattr(original, "fget", None) or getattr(original, "func", original)

    def faulty(*arguments, **options):
        return change(function(*arguments, **options))

    patch.setattr(owner, name, faulty if function is original else property(faulty))


def inflate_derivatives(patch):
    def inflated(jet):
        jet[1:, :, 1:] *= 1.03
        return jet

    wrap(patch, Fields, "__call__", inflated)


def favour_the_first_template(patch):
    def favoured(moments):
        response = moments.response.copy()
        response[:, 0, :, 1:] *= 1.05
        return Moments(moments.gram, response)

    wrap(patch, MomentMeter, "__call__", favoured)


def swap_the_templates(patch):
    compact, extended = battery.COMPACT, battery.EXTENDED
    patch.setattr(battery, "COMPACT", extended)
    patch.setattr(battery, "EXTENDED", compact)


FAULTS = {
    "N1": inflate_derivatives,
    "N2": lambda patch: wrap(patch, Prepared, "shown", lambda modes: 0.9 * modes),
    "N3": lambda patch: wrap(patch, PixelLaw, "eta", lambda eta: 1.001 * eta),
    "N4": favour_the_first_template,
    "N4b": swap_the_templates,
    "N5": lambda patch: wrap(patch, LatentTable, "mean_precision", lambda x: 1.002 * x),
    "N7": inflate_derivatives,
    "N8": lambda patch: wrap(patch, NoiseModel, "white_floor", lambda rms: 1e-4 * rms),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_check_passes_until_a_fault_is_planted(name, monkeypatch):
    def run():
        catalogue.cache_clear()
        return CHECKS[name](Runner(Effort.QUICK, rungs=["pointwise"]))

    sound = run()
    assert sound.passed, sound.detail
    with monkeypatch.context() as patch:
        FAULTS[name](patch)
        faulty = run()
    catalogue.cache_clear()
    assert not faulty.passed, faulty.detail


def test_n6_audits_stored_results(command, tmp_path):
    exact = command("ceiling", "tilt", "--json").json
    ladder = json.loads(json.dumps(exact))
    for cell in ladder["cells"]:
        cell |= {"upper": None, "well_inferable": None, "complete_data": None}
        cell["rungs"] = {"conv": {"value": 1.6, "error": 0.01}}

    def audit():
        for name, record in (("exact", exact), ("ladder", ladder)):
            (tmp_path / f"{name}.json").write_text(json.dumps(record))
        return command("battery", tmp_path)

    assert audit().status == 0
    ladder["cells"][0]["rungs"]["conv"]["value"] = 1.8
    failed = audit()
    assert failed.status == 1
    assert "N6  FAIL" in failed.out
    assert "the conv rung is over an upper bound" in failed.out


def test_the_command_prints_a_line_a_check(command, tmp_path):
    outcome = command("battery", "--only", "N5", "--only", "N8")
    assert [line[:8] for line in outcome.out.splitlines()[1:]] == ["N5  pass", "N8  pass"]
    assert command("battery", "--only", "N9").status == 2
    assert command("battery", tmp_path).status == 2
