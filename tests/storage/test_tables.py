import os

import pytest

from touchgym.storage.table_headers import PIXEL_UNITS, Column
from touchgym.storage.tables import MAX_BYTES, encode_with_row, read_table

COLUMNS = (Column("file", ("image",)), Column("x", units=PIXEL_UNITS))


def read_rows(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(row.get_text("file"), row.parse_number("x")) for row in read_table(tmp_path / "t.csv", COLUMNS).rows]


@pytest.mark.parametrize(
    "text",
    [
        "file,x\né.png,1.5\nb.png,20\n",
        "\ufefffile,x\r\né.png,1.5\r\nb.png,20",
        "sep=;\nfile;x\né.png;1,5\nb.png;20\n",
        "file\tx\né.png\t1.5\nb.png\t2e1\n",
        'My presses, March\n\n X , Note, Image \n"1,5", hello, é.png\n,,\n20,, b.png\n\n',
        "file,x,\né.png,1.5,\n# redone\nfile,x,\nb.png,20,\n",
    ],
)
def test_csv_dialects_give_the_same_rows(tmp_path, text):
    assert read_rows(tmp_path, text) == [("é.png", 1.5), ("b.png", 20)]


@pytest.mark.parametrize("text", ["1,299.5", "1.299,5", "1\xa0299,5", "\uff11299.5"])
def test_unambiguous_thousands_separators_and_wide_digits_are_read(tmp_path, text):
    assert read_rows(tmp_path, f"file;x\na;{text}") == [("a", 1299.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,y\na,1", "no header row with the columns file, x; it starts with 'name,y'"),
        ("file,y\na,1", "line 1: the header has no column x; its titles are 'file', 'y'"),
        ("file,x (mm)\na,1", "has an unknown unit"),
        ('file,x\n"a,1\nb,2\n', "line 2 has an unclosed quote"),
        ("", "no header row"),
        ("file,x\na,1,5", "line 2 has more cells"),
        ("file,x\na,1\nb", "line 3: x must be a plain number, not ''"),
        ("file,x\na,nan", "line 2: x must be a plain number"),
        ("file;x\na;1,234", "line 2: x '1,234' is ambiguous"),
        ("file;x\na;1.234\nb;2,5", "line 2: x '1.234' is ambiguous"),
        ("file,image,x\na,b,1", "more than one column means file"),
        (b"PK\x03\x04\x14\x00\x06\x00", "not a text file"),
    ],
)
def test_invalid_tables_are_refused_with_the_line_number(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read_rows(tmp_path, content)


def test_a_file_over_the_size_limit_is_refused(tmp_path):
    path = tmp_path / "t.csv"
    path.touch()
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(ValueError, match="larger than the limit of 64 MB"):
        read_table(path, COLUMNS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é.png", "ÅÄÖ_ñ", "€5", "x½", "#4.png"])
def test_names_are_read_unchanged_in_each_encoding(tmp_path, encoding, name):
    assert read_rows(tmp_path, f"file;x\r\n{name};1,5\r\n".encode(encoding)) == [(name, 1.5)]


def test_a_short_utf8_table_with_a_unicode_minus_is_read(tmp_path):
    assert read_rows(tmp_path, "file;x (px)\r\nθ;\N{MINUS SIGN}0,5\r\n") == [("θ", -0.5)]


def test_an_appended_row_adds_its_columns_and_uses_the_decimal_mark_of_the_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes(b"X;Note;Image\r\n1,5;007;a")
    table = read_table(path, COLUMNS)
    expected = b"X;Note;Image;y\r\n1,5;007;a\r\n2,5;;b;3\r\n"
    assert encode_with_row(table, {"file": "b", "x": 2.5, "y": 3.0}) == expected


def test_a_row_that_the_encoding_cannot_represent_is_refused(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes("file,x\né,1".encode("cp1252"))
    with pytest.raises(ValueError, match="cannot represent this row"):
        encode_with_row(read_table(path, COLUMNS), {"file": "θ"})
