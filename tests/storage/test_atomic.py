from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from touchgym.storage.atomic import (
    reserve_numbered_directory,
    write_atomically,
    write_directory_atomically,
    write_numbered_file,
)


def test_a_file_that_appears_during_a_write_is_not_overwritten():
    with pytest.raises(FileExistsError), write_atomically(Path("out/file")) as partial_path:
        partial_path.write_text("second")
        Path("out/file").write_text("first")
    assert [path.read_text() for path in Path("out").iterdir()] == ["first"]


def test_an_interrupted_write_leaves_nothing():
    with pytest.raises(KeyboardInterrupt), write_directory_atomically(Path("parent/out")) as directory:
        (directory / "file").touch()
        raise KeyboardInterrupt
    assert not list(Path("parent").iterdir())


def test_a_directory_write_removes_only_its_own_leftovers_and_excludes_a_second_writer():
    for name in (".partial-1-out", ".partial-1-other-out"):
        Path("parent", name, "nested").mkdir(parents=True)
    with write_directory_atomically(Path("parent/out")) as directory:
        (directory / "file").touch()
        with pytest.raises(FileExistsError, match="locked"), write_directory_atomically(Path("parent/out")):
            pass
    assert {path.name for path in Path("parent").iterdir()} == {"out", ".partial-1-other-out"}
    assert Path("parent/out/file").exists()


def test_concurrent_commands_get_distinct_default_directories_and_empty_ones_are_removed():
    with ExitStack() as stack:
        first, second = (stack.enter_context(reserve_numbered_directory("runs/eval")) for _ in range(2))
        (second / "report.json").touch()
    assert (first.name, second.name) == ("eval-1", "eval-2")
    assert list(Path("runs").iterdir()) == [second]


def test_concurrent_numbered_files_all_survive():
    contents = [bytes([index]) for index in range(8)]
    with ThreadPoolExecutor(8) as executor:
        paths = list(executor.map(lambda content: write_numbered_file("lab.toml", content), contents))
    assert [path.read_bytes() for path in paths] == contents
