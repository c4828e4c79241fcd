"""`observe --certificate` proves the types that it prints, about the inputs that it was given."""

import json

import numpy as np
import pytest

from pyverify import InputError
from pyverify.proofs import claims
from pyverify.proofs import instrument as instrument_module
from pyverify.proofs.certificate import check_certificate, text_digest, write_certificate
from pyverify.proofs.claims import TYPES
from pyverify.proofs.instrument import Instrument

# Columns: healthy, two equal ones, a healthy one to mask, and one that is only calibration noise.
MIRROR = np.array(
    [[9, 0, 0, 0, 0.1], [2, 8, 8, 0, -0.1], [0, 7, 7, 0, 0.1], [0, 0, 0, 9, 0.1], [5, 0, 0, 3, 0.1]]
)


@pytest.fixture
def certified(command, tmp_path, monkeypatch):
    """The printed coefficients, and the check of a certificate that must agree with them."""
    monkeypatch.chdir(tmp_path)

    def run(operator, **options):
        line = []
        for name, value in {"operator": operator, **options}.items():
            if isinstance(value, list | np.ndarray):
                np.save(name, value)
                value = f"{name}.npy"
            line += [f"--{name.replace('_', '-')}", value]
        printed = command("observe", *line[1:], "--certificate", "proof", "--json").json
        return printed["coefficients"], check_certificate("proof")

    return run


def types_in(check):
    return {j: name for name, indices in check.types.items() for j in indices}


def assert_agree(coefficients, check):
    assert check.accepted
    assert types_in(check) == {each["index"]: each["type"] for each in coefficients}
    for bar in check.errors:
        assert bar.least <= coefficients[bar.index]["total_error"] <= bar.most <= bar.least * 1.0001


def forged(folder, name, old, new):
    """The check after an edit whose digest is made anew. The edit is then undone."""
    before = {path: path.read_text() for path in (folder / name, folder / "certificate.json")}
    assert old in before[folder / name]
    (folder / name).write_text(before[folder / name].replace(old, new, 1))
    manifest = json.loads(before[folder / "certificate.json"])
    manifest[name.replace(".txt", "_sha256")] = text_digest(folder / name)
    (folder / "certificate.json").write_text(json.dumps(manifest))
    check = check_certificate(folder)
    for path, text in before.items():
        path.write_text(text)
    return check


@pytest.fixture
def mirror(certified):
    return certified(MIRROR, noise=0.1, mask=[1, 1, 1, 0, 1], calibration_noise=0.1)


def test_each_printed_type_and_error_bar_is_proved(mirror):
    coefficients, check = mirror
    assert_agree(coefficients, check)
    assert [each["type"] for each in coefficients[:2]] == ["measured", "confounded"]
    assert [bar.index for bar in check.errors] == [0, 1, 2]


def test_a_masked_actuator_is_not_blind_and_calibration_noise_does_not_respond(mirror, tmp_path):
    check = mirror[1]
    assert (check.masked, check.blind, check.silent, check.responds) == ((3,), (), (), (0, 1, 2))
    for claim in "blind 3", "silent 3", "responds 4", "unseen 3 1":
        assert not forged(tmp_path / "proof", "claims.txt", "masked 3", claim).accepted


def test_any_other_type_is_rejected(mirror, tmp_path):
    rows = (tmp_path / "proof" / "claims.txt").read_text().splitlines()
    for row in (row for row in rows if row.startswith(TYPES)):
        word, index, *witnesses = row.split()
        for other in set(TYPES) - {word}:
            new = " ".join([other, index, *witnesses * (other != "no-signal")])
            check = forged(tmp_path / "proof", "claims.txt", row, new)
            assert check.rejected == (f"the claim `{other} {index}` does not hold",)


@pytest.mark.parametrize(
    ("old", "new", "claim"),
    [
        ("mask 1 1 1 0 1", "mask 1 1 1 1 1", "masked 3"),
        ("mask 1 1 1 0 1", "mask 1 1 0 0 1", "confounded 1"),
        ("mask 1 1 1 0 1", "mask 1 1 1 0 1\nsensor-mask 0 1 1 1 0", "measured 0"),
        ("column-calibration 1 0", "column-calibration 1 9", "measured 0"),
    ],
)
def test_a_changed_input_is_rejected(mirror, tmp_path, old, new, claim):
    check = forged(tmp_path / "proof", "instrument.txt", old, new)
    assert f"the claim `{claim}` does not hold" in check.rejected


def test_an_error_bar_cannot_be_narrowed(mirror, tmp_path):
    rows = (tmp_path / "proof" / "claims.txt").read_text().splitlines()
    _, j, *ends = next(row for row in rows if row.startswith("error")).split()[:6]
    for moved in ends[:2] * 2, ends[2:] * 2:
        old, new = (" ".join(["error", j, *numbers]) for numbers in (ends, moved))
        assert not forged(tmp_path / "proof", "claims.txt", old, new).accepted


@pytest.mark.parametrize(("reading", "expected"), [(12, "no-signal"), (40, "measured")])
def test_a_frame_is_kept_as_read_and_the_dark_rule_is_leans(certified, tmp_path, reading, expected):
    operator, frame = np.ones((2000, 1)), np.r_[reading, np.zeros(1999)]
    operator[1:] = 1e-3
    coefficients, check = certified(operator, noise=1, step=0.25, intensity=frame)
    assert_agree(coefficients, check)
    assert types_in(check) == {0: expected}
    alone = Instrument(operator, noise=1, step=0.25, kind="intensity", frame=frame)
    again = write_certificate(tmp_path / "again", alone)
    assert (again.instrument_sha256, again.types) == (check.instrument_sha256, check.types)
    lines = {12: "sensor 1 0 3 2", 40: "sensor 1 0 5 3"}
    other = lines[52 - reading]
    assert not forged(tmp_path / "proof", "instrument.txt", lines[reading], other).accepted


def test_modes_are_multiplied_exactly(tmp_path):
    """In floating point the first mode cancels, and only the second one does exactly."""
    instrument = Instrument([[1, 2.0**-60, 1]], noise=1, modes=[[1, 1], [1, 0], [-1, -1]])
    check = write_certificate(tmp_path, instrument)
    assert (check.accepted, check.blind, check.silent) == (True, (1,), (0, 1))


def test_a_stack_is_proved_in_its_worst_frame(certified):
    operator = np.array([[1.0, 1, 0, 0], [1, -1, 0, 0], [0, 0, 1, 0], [0, 0, 2, 0], [0, 0, 0, 1]])
    frames = np.full((3, 5), 9.0)
    frames[1, [1, 2]], frames[2, 4] = np.nan, np.nan
    coefficients, check = certified(operator, noise=0.1, intensity=frames)
    assert_agree(coefficients, check)
    assert list(map(types_in(check).get, range(4))) == [
        *["unverified"] * 2,
        "measured",
        "no-signal",
    ]


def test_a_stack_past_the_limit_is_proved_in_its_first_frame_and_says_so(certified, monkeypatch):
    monkeypatch.setattr(instrument_module, "MOST_ENTRIES", 4)
    _, check = certified(np.eye(2), noise=0.1, intensity=np.ones((3, 2)))
    assert "first frame alone" in check.notes[0]


@pytest.mark.parametrize("noise", [1e-2, 1e-9])
def test_a_fried_geometry_is_measured_up_to_piston_and_waffle(certified, noise):
    difference = np.diff(np.eye(8), axis=0)
    mean = abs(difference) / 2
    slopes = 0.37 * np.vstack([np.kron(mean, difference), np.kron(difference, mean)])
    coefficients, check = certified(slopes, noise=noise)
    assert_agree(coefficients, check)
    assert (len(check.types["measured"]), len(check.errors), check.unseen) == (64, 64, 2)


def test_kalao_is_proved(certified, real_data):
    files = real_data / "KalAO_respM.fits", real_data / "KalAO_DMmaskCTRL.fits"
    coefficients, check = certified(files[0], noise=1e-4, mask=files[1])
    assert_agree(coefficients, check)
    assert (len(check.masked), len(check.blind), len(check.errors)) == (6, 11, 127)


def test_a_wrong_type_is_rejected_unless_rounding_could_decide(tmp_path):
    instrument = Instrument(np.diag([1 - 1e-6, 0.5, 2]), noise=1)
    check = write_certificate(tmp_path, instrument, types=["measured", "no-signal", "measured"])
    assert (check.accepted, types_in(check)) == (True, {1: "no-signal", 2: "measured"})
    assert "rounding could decide either way: 0." in check.notes[0]
    check = write_certificate(tmp_path, instrument, types=["no-signal", "measured", "confounded"])
    assert [reason.split("`")[1] for reason in check.rejected] == ["measured 1", "confounded 2"]
    with pytest.raises(InputError, match="Did you mean 'measured'"):
        write_certificate(tmp_path, instrument, types=["measure"] * 3)


def test_past_the_limit_only_the_signals_are_proved(certified, monkeypatch):
    monkeypatch.setattr(claims, "MOST_TYPED", 2)
    _, check = certified(np.diag([3, 3, 0.5]), noise=1)
    assert (check.accepted, check.responds, types_in(check)) == (True, (0, 1), {2: "no-signal"})
    assert "at most 2 coefficients" in check.notes[0]
