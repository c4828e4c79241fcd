"""Catalogues in the formats, spellings and frames that astronomers use."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Column, Table

from pyverify import InputError
from pyverify.data.catalogues import read_catalogue, write_catalogue

SKY = SkyCoord([215.625, 7.5], [-0.5, 41.25], unit="deg")


def assert_on_sky(given):
    assert read_catalogue(given).positions(sky=True).sky.separation(SKY).arcsec.max() < 0.05


@pytest.mark.parametrize(
    "text",
    [
        "ra,dec\n215.625,-0.5\n7.5,41.25\n",
        "My sources\n\nid;RA (deg);Decl.\na;215,625;-0,5\nb;7,5;41,25\n",
        "# made in 2020\n# name RAJ2000 DEJ2000\na 14:22:30 -00:30:00\nb 00:30:00.0 +41:15:00\n",
        "R.A.\tDec\te_RA\n14h22m30s\t−0d30m00s\t1\n0h30m0s\t41°15′00″\t1\n",
        "_RAJ2000|_DEJ2000\ndeg|deg\n-------|---\n215.625|-0.5\n7.5|41.25\n",
        "x,y,gaia_ra,gaia_dec,pm_ra,pm_dec\n1,2,14 22 30,-0 30 0,1,1\n1,2,0 30 0,41 15 0,1,1\n",
        "RA [h],Dec\n14.375,-0.5\n0.5,41.25\n",
        "ra_rad,dec_rad\n3.76336620,-0.00872665\n0.13089969,0.71994832\n",
    ],
)
def test_text(tmp_path, text):
    (tmp_path / "rows.csv").write_text(text, encoding="utf-8")
    assert_on_sky(tmp_path / "rows.csv")


def test_frames_and_units():
    old = SKY.fk4
    assert_on_sky({"GLON": SKY.galactic.l.deg, "GLAT": SKY.galactic.b.deg})
    assert_on_sky({"RA1950": old.ra.deg, "DE1950": old.dec.deg})
    assert_on_sky(Table({"ra": old.ra.deg, "dec": old.dec.deg}, meta={"EQUINOX": 1950.0}))
    assert_on_sky({"ra": SKY.ra.to("hourangle"), "dec": SKY.dec.to("rad")})
    assert_on_sky(SKY.galactic)
    ucds = {"a": (SKY.ra.deg, "pos.eq.ra;meta.main"), "d": (SKY.dec.deg, "pos.eq.dec;meta.main")}
    assert_on_sky(Table([Column(x, name, meta={"ucd": ucd}) for name, (x, ucd) in ucds.items()]))


def test_sextractor_counts_pixels_from_one():
    x, y = read_catalogue({"X_IMAGE": [1.0], "Y_IMAGE": [5.5]}).positions(sky=True).pixels
    assert (x[0], y[0]) == (0, 4.5)


@pytest.mark.parametrize("ending", ["fits", "fits.gz", "ecsv", "vot", "tbl", "csv", "tsv"])
def test_columns_survive_every_format(tmp_path, ending):
    table = Table({"id": ["007", "12"], "ra": SKY.ra.deg, "dec": SKY.dec.deg, "n": [2**53 + 1, 3]})
    write_catalogue(tmp_path / f"rows.{ending}", read_catalogue(table))
    back = read_catalogue(tmp_path / f"rows.{ending}").table
    assert {name: back[name].tolist() for name in back.colnames} == {
        name: table[name].tolist() for name in table.colnames
    }


def test_groups_are_in_order_and_blanks_have_their_own():
    names, labels = read_catalogue({"z": [10, 2, np.nan, 2]}).groups("Z")
    assert (names, labels.tolist()) == (["2.0", "10.0", "(blank)"], [1, 0, 2, 0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ra,dec\n", "is empty"),
        ("", "is empty"),
        ("name,ra\na,1\n", "no columns of positions.*name, ra"),
        ("ra,dec\n1,2\n1,2,3\n", "line 3: 3 cells under 2 heads"),
        ("ra,dec\n1,2\n12:75:00,3\n", "row 2: ra is '12:75:00'"),
        ("ra,dec\n2,215\n", "swapped"),
        ("ra_1,dec_1,ra_2,dec_2\n1,2,3,4\n", "several positions"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, cause):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_catalogue(tmp_path / "rows.csv").positions(sky=True)


def test_too_many_lines_are_refused_before_they_are_parsed(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n" + "1,2\n" * (10**7 + 1))
    with pytest.raises(InputError, match="10,000,002 lines, and the limit is 10,000,000"):
        read_catalogue(tmp_path / "rows.csv")


def test_a_column_is_numbers_only_if_every_cell_is_one(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y,version,gap\n1.5,2e1,1.2.3,\n.5,-3,1.0,2.5\n7,8\n")
    table = read_catalogue(tmp_path / "rows.csv").table
    assert (table["x"].tolist(), table["y"].tolist()) == ([1.5, 0.5, 7], [20, -3, 8])
    assert table["version"].tolist() == ["1.2.3", "1.0", ""]
    np.testing.assert_array_equal(table["gap"], [np.nan, 2.5, np.nan])
