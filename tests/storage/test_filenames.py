import pytest

from touchgym.storage.filenames import IMAGE_SUFFIXES, FileResolver, list_files


@pytest.fixture
def directory(tmp_path):
    for name in ("1.png", "10.PNG", "2.png", "2.jpg", "._1.png", "day2/1.png", "day3/e\u0301.png"):
        path = tmp_path / "frames" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return tmp_path / "frames"


def test_files_are_listed_in_natural_order_without_hidden_ones(directory):
    assert [path.name for path in list_files(directory, (".png",))] == ["1.png", "2.png", "10.PNG"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("10.png", "10.PNG"),
        ("10", "10.PNG"),
        ("Day2\\1.png", "day2/1.png"),
        ("frames/1.png", "1.png"),
        ("C:\\data\\day2\\1.png", "day2/1.png"),
        ("day3/\u00e9.png", "day3/e\u0301.png"),
    ],
)
def test_names_resolve_regardless_of_case_separator_and_unicode_form(directory, name, expected):
    assert FileResolver(directory, IMAGE_SUFFIXES).resolve_path(name, "line 2") == directory / expected


@pytest.mark.parametrize(
    ("names", "message"),
    [(["day4/1.png"], "is not in"), (["2"], "ambiguous"), (["C:/a/1.png", "C:/b/2.png"], "another directory")],
)
def test_a_name_never_resolves_to_a_different_file(directory, names, message):
    resolver = FileResolver(directory, IMAGE_SUFFIXES)
    with pytest.raises(ValueError, match=message):
        for name in names:
            resolver.resolve_path(name, "line 2")
