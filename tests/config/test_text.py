import pytest

from touchgym.config.overrides import read_toml


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_toml_is_read_in_each_encoding_and_line_ending(tmp_path, encoding, line_ending):
    path = tmp_path / "study.toml"
    path.write_bytes(f'title = "Größe in µm"{line_ending}steps = 5{line_ending}'.encode(encoding))
    assert read_toml(path) == {"title": "Größe in µm", "steps": 5}


def test_a_toml_error_shows_the_invisible_character_in_its_line(tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes('preset = "small"\nsteps =\N{NO-BREAK SPACE}5\n'.encode())
    with pytest.raises(ValueError, match=r"line 2.* in 'steps =\\xa05'"):
        read_toml(path)
