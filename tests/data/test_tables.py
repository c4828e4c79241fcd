"""Delimited text, as it is really saved."""

import numpy as np
import pytest

from pyverify import InputError
from pyverify.data.tables import read_columns, read_matrix

MATRIX = [[1.5, -2, 0.003, 4], [0.25, 5, 6, 7.5]]
COLUMNS = ("map", "amplitude", "estimate")


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3e-3,4\n0.25,5,6,7.5",
        "\ufeff1.5, -2, 3e-3, 4\r\n\r\n0.25, 5, 6, 7.5\r\n",
        "1.5,-2,3e-3,4\r0.25,5,6,7.5\r",
        "1,5;-2;0,003;4\n0,25;5;6;7,5\n",
        "1,5\t−2\t3,0E-03\t4\n0,25\t5\t6\t7,5\n",
        "1.5,\t-2,\t3e-3,\t4\n0.25,\t5,\t6,\t7.5\n",
        "# poke 0.1, in volts\n   1.5  -2 3.0D-03  4\n  0.25   5 6\t7.5\n",
        '"1,5","-2","0,003","4"\n"0,25","5","6","7,5"\n',
        "Response of 3 March,,,\nPoke,0.1,,\n,,,\na,b,c,d\n1.5,-2,3e-3,4\n,,,\n0.25,5,6,7.5\n",
        "a,b,c,d,note\n1.5,-2,3e-3,4,checked\n0.25,5,6,7.5,\n",
        "sep=;\na;b;c;d\n1.5;-2;3e-3;4\n0.25;5;6;7.5\n",
        ",1.5,-2,3e-3,4,,\n,0.25,5,6,7.5,,\n",
        ",0,1,2,3\n0,1.5,-2,3e-3,4\n1,0.25,5,6,7.5\n",
        "0,1,2,3\n1.5,-2,3e-3,4\n0.25,5,6,7.5\n",
        "sensor,1,2,3,4\n1,1.5,-2,3e-3,4\n2,0.25,5,6,7.5\n",
        "name,0,1,2,3\nx0,1.5,-2,3e-3,4\ny0,0.25,5,6,7.5\n",
        '"a" "b" "c" "d"\n"1" 1.5 -2 3e-3 4\n"2" 0.25 5 6 7.5\n',
        "sensor,a,b,c,d\nx0,1.5,-2,3e-3,4\ny0,0.25,5,6,7.5\nTotal,1.75,3,6.003,11.5\n",
        "sensor,a,b,c,d,Sum\nx0,1.5,-2,3e-3,4,3.5\nsum,0.25,5,6,7.5,18.75\n",
        "sensor,a,b,c,d\nx0,1.5,-2,3e-3,4\ny0,0.25,5,6,7.5\n",
    ],
)
def test_a_matrix_however_it_was_saved(saved, text):
    np.testing.assert_array_equal(read_matrix(saved(text)), MATRIX)


def test_whole_numbers_that_happen_to_count_up_are_data(saved):
    assert read_matrix(saved("1,2\n2,4\n3,5\n4,6\n")).tolist() == [[1, 2], [2, 4], [3, 5], [4, 6]]


def test_missing_cells_are_nan(saved):
    values = read_matrix(saved("#N/A,1,,2\n3,NaN,4,NA\n"))
    np.testing.assert_array_equal(values, [[np.nan, 1, np.nan, 2], [3, np.nan, 4, np.nan]])


def test_a_header_in_another_encoding_does_no_harm(saved):
    assert read_matrix(saved("µm,°\n1,2\n", "cp1252")).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of numbers"),
        ("1,2,3\n4,5\n", "line 2: 2 cells"),
        ("1,2\n4,5,6\n", "line 2: 3 cells"),
        ("1,2,x\n4,5,6\n", "line 1: 'x' is not a number"),
        ("1,2\n#DIV/0!,4\n", "line 2: '#DIV/0!' is not a number"),
        ("5%,6%\n1,2\n", "line 1: '5%' is not a number"),
        ("1,2\n3,4\nTotal,6\n", "line 3: 'Total' is not a number"),
        ("name,a,b\nx,1,2\ny,3,4\nTotal,9,9\n", "'Total' that is not the sum"),
        ("1,234\t2\n3\t4\n", "decimals or thousands"),
        ("1.234,5;2\n3;4\n", "decimals or thousands"),
        ("0,1\n0.5,0.25\n", "may be a header or data"),
        ("1,0.5\n2,0.5\n3,0.5\n4,0.5\n", "may number the rows"),
    ],
)
def test_a_matrix_that_cannot_be_trusted_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_matrix(saved(text))


def test_files_that_cannot_be_read(saved, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not UTF-8"):
        read_matrix(saved("1,2\n", "utf-16"))
    with pytest.raises(InputError, match="cannot read"):
        read_matrix(tmp_path / "absent.csv")
    monkeypatch.setattr("pyverify.data.rows.MAX_BYTES", 3)
    with pytest.raises(InputError, match="over the limit"):
        read_matrix(saved("1,2\n"))


@pytest.mark.parametrize(
    "text",
    [
        "map,amplitude,estimate\n0,1.5,1.25\n1,2,-0.5\n",
        "Run 7\n\n Estimate (mJy);Note;MAP;amplitude [mJy]\n1,25;a, b;0;1,5\n-0,5;;1;2\n",
        "map,amplitude,estimate\n-,mJy,mJy\n0,1.5,1.25\n1,2,-0.5\n",
        "# map amplitude estimate\n0 1.5 1.25\n1 2 -0.5\n",
        "#,map,amplitude,estimate\n7,0,1.5,1.25\n8,1,2,-0.5\n",
        ",map,amplitude,estimate\n0,0,1.5,1.25\n,map,amplitude,estimate\n0,1,2,-0.5\n",
    ],
)
def test_named_columns_however_they_were_saved(saved, text):
    columns = read_columns(saved(text), COLUMNS)
    assert [list(columns[name]) for name in COLUMNS] == [[0, 1], [1.5, 2], [1.25, -0.5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("map,amplitud,estimate\n0,1,2\n", "headed 'amplitude', but line 1 has: map, amplitud"),
        ("map,amplitude,estimate,estimate\n0,1,2,3\n", "one column headed 'estimate'"),
        ("map,amplitude,estimate\n", "no rows"),
        ("map,amplitude,estimate\n0,1,\n", "line 2: 'estimate' is empty"),
        ("map,amplitude,estimate\n0,1,5,2\n", "line 2: 4 cells under 3 heads"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_columns(saved(text), COLUMNS)
