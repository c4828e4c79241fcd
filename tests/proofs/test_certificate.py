"""Certificates claim what holds exactly, and a tampered one is rejected."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, sparse

from pyverify import InputError
from pyverify.proofs import instrument as instrument_module
from pyverify.proofs.certificate import check_certificate, text_digest, write_certificate
from pyverify.proofs.instrument import Instrument

# Columns: healthy, dead, two equal ones, and one too faint to detect.
OPERATOR = np.array([[3, 0, 1.1, 1.1, 0], [0, 0, -2.3, -2.3, 0], [0, 0, 0, 0, 0.25]])


@pytest.fixture
def folder(tmp_path):
    hints = linalg.null_space(OPERATOR).T
    write_certificate(tmp_path / "proof", Instrument(OPERATOR, noise=1), null_hints=hints)
    return tmp_path / "proof"


def tamper(folder, name, old, new, *, forge_digest=True):
    text = (folder / name).read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new, 1))
    if forge_digest:
        manifest = json.loads((folder / "certificate.json").read_text())
        manifest[name.replace(".txt", "_sha256")] = text_digest(folder / name)
        (folder / "certificate.json").write_text(json.dumps(manifest))


def test_a_stored_certificate_is_checked_again(command, folder):
    result = command("prove", "--certificate", folder, "--json").json
    found = [result[key] for key in ("accepted", "blind", "responds", "silent", "unseen", "notes")]
    assert found == [True, [1], [0, 2, 3], [1, 4], 1, []]
    assert "unseen 2 1 3 -1\n" in (folder / "claims.txt").read_text()
    assert "Lean accepted every claim" in command("prove", "--certificate", folder).out


def test_a_certificate_of_format_1_still_checks(command):
    """The first release wrote it, for intensities with a lost sensor."""
    result = command("prove", "--certificate", Path(__file__).parent / "format-1", "--json").json
    found = [result[key] for key in ("accepted", "blind", "responds", "silent", "unseen")]
    assert found == [True, [1], [0, 2, 3], [1, 4], 1]
    assert "no claim about 1 numerically unseen combination" in result["notes"][0]


@pytest.mark.parametrize(
    ("name", "old", "new", "reason"),
    [
        ("claims.txt", "blind 1", "blind 4", "`blind 4` does not hold"),
        ("claims.txt", "blind 1", "blind 5", "`blind 5` does not hold"),
        ("claims.txt", "silent 4", "responds 4", "`responds 4` does not hold"),
        ("claims.txt", "responds 0", "silent 0", "`silent 0` does not hold"),
        ("claims.txt", "2 1 3 -1", "2 1 3 -2", "`unseen 2 1 3 -2` does not hold"),
        ("claims.txt", "2 1 3 -1", "2 0 3 0", "does not hold"),
        ("claims.txt", "2 1 3 -1", "2 1 2 -1", "does not hold"),
        ("claims.txt", "2 1 3 -1", "9 1", "does not hold"),
        ("claims.txt", "blind 1", "scale 0 0", "claims.txt, line 3: this is not a claim"),
        ("claims.txt", "blind 1", "blind 1.0", "expected only integers"),
        ("instrument.txt", "column 1 0\n", "column 1 0 0 1 0\n", "`blind 1` does not hold"),
        ("instrument.txt", "column 1 0\n", "column 1 0 3 1 0\n", "sensors in order"),
        ("instrument.txt", "column 1 0\n", "column 1 0 0 1 0 0 -1 0\n", "sensors in order"),
        ("instrument.txt", "threshold 1 0", "threshold 1 2", "`responds 0` does not hold"),
        ("instrument.txt", "threshold 1 0", "threshold 1 99999999999", "out of range"),
        ("instrument.txt", "sensor 1 0", "sensor 0 0", "must be positive"),
        ("instrument.txt", "sensor 1 0 0 0", "lost 1 0", "`responds 0` does not hold"),
    ],
)
def test_lean_rejects_tampering_even_with_forged_digests(command, folder, name, old, new, reason):
    tamper(folder, name, old, new)
    outcome = command("prove", "--certificate", folder)
    assert outcome.status == 1
    assert reason in outcome.out


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("claims.txt", "blind 1\n", ""), ("instrument.txt", "threshold 1 0", "threshold 1 1")],
)
def test_a_change_that_leaves_every_claim_true_is_rejected_too(folder, name, old, new):
    tamper(folder, name, old, new, forge_digest=False)
    check = check_certificate(folder)
    assert not check.accepted
    assert check.rejected == (f"{name} has changed since it was written",)


def test_a_certificate_without_claims_is_rejected(folder):
    tamper(folder, "claims.txt", (folder / "claims.txt").read_text(), "")
    assert check_certificate(folder).rejected == ("it makes no claim",)


def test_windows_line_ends_change_nothing(folder):
    before = check_certificate(folder)
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert check_certificate(folder) == before


def test_what_is_not_a_certificate_is_bad_input(command, folder):
    def refusal(path):
        outcome = command("prove", "--certificate", path)
        assert outcome.status == 2
        return outcome.err

    assert "is not a certificate" in refusal(folder / "absent")
    assert "is not a certificate" in refusal(folder / "claims.txt")
    (folder / "claims.txt").unlink()
    assert "incomplete" in refusal(folder)
    tamper(folder, "certificate.json", 'version": 2', 'version": 3', forge_digest=False)
    assert "format_version" in refusal(folder)


def test_an_older_certificate_is_replaced(folder):
    assert write_certificate(folder, Instrument(np.eye(2), noise=2)).silent == (0, 1)
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize("name", ["notes.txt", "claims.txt", "certificate.json"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for destination in (tmp_path, tmp_path / name, tmp_path / name / "inside"):
        with pytest.raises(InputError, match="cannot write a certificate"):
            write_certificate(destination, Instrument(OPERATOR, noise=1))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_a_certificate_beside_other_files_is_kept(folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        write_certificate(folder, Instrument(np.eye(2), noise=2))
    assert check_certificate(folder).blind == (1,)


def test_a_combination_that_is_only_nearly_unseen_is_claimed_as_that(tmp_path):
    operator = OPERATOR.copy()
    operator[0, 3] = np.nextafter(operator[0, 3], 2)
    hints = [[0, 0, 1, -1, 0], [1, 0, 0, 0, 0]]
    check = write_certificate(tmp_path, Instrument(operator, noise=1), null_hints=hints)
    assert (check.accepted, check.unseen, check.faint) == (True, 0, 1)
    assert "no claim about 1 numerically unseen combination" in check.notes[0]


def test_the_same_numbers_give_the_same_digest_in_any_container(tmp_path):
    halves = np.array([[1.5, 0], [0, -2]])
    repeated = sparse.coo_array(([1, 0.5, 0, -2], ([0, 0, 0, 1], [0, 0, 1, 1])))
    forms = [halves, halves.astype(">f4"), halves.astype("f2"), sparse.csr_matrix(halves), repeated]
    checks = [write_certificate(tmp_path, Instrument(form, noise=1)) for form in forms]
    assert all(check == checks[0] and check.accepted for check in checks)


def test_an_operator_of_zeros_is_blind_everywhere(tmp_path):
    instrument = Instrument(np.zeros((2, 3)), noise=1)
    check = write_certificate(tmp_path, instrument, null_hints=np.eye(3))
    assert (check.accepted, check.blind, check.notes) == (True, (0, 1, 2), ())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"operator": [[np.nan]]}, "NaN"),
        ({"operator": [1.0, 2.0]}, "must be a matrix"),
        ({"operator": [[1j]]}, "real numbers"),
        ({"operator": [[2**53 + 1]]}, "exactly"),
        ({"noise": 0}, "noise must be positive"),
        ({"noise": [1, 1]}, "noise has 2 values"),
        ({"step": np.inf}, "step must be positive"),
        ({"threshold": -1}, "threshold must be positive"),
        ({"kind": "intensty"}, "Did you mean 'intensity'"),
        ({"kind": "intensity"}, "need a frame"),
        ({"frame": [1, 2]}, "2 readings, for 3 sensors"),
        ({"mask": [1, 2, 1, 1, 1]}, "only 1"),
        ({"modes": np.ones((4, 2))}, "4 values, for 5 actuators"),
        ({"modes": np.full((5, 2), np.nan)}, "modal basis holds a NaN"),
        ({"calibration_noise": -1}, "calibration noise must be positive"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        Instrument(**{"operator": OPERATOR, "noise": 1} | change)


def test_an_operator_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(instrument_module, "MOST_ENTRIES", 5)
    with pytest.raises(InputError, match="at most 5 non-zero entries, and this operator has 6"):
        Instrument(OPERATOR, noise=1)
