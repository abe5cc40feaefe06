import json
import subprocess
import sys
from pathlib import Path

import pytest

from touchgym.storage.hashing import hash_directory
from touchgym.storage.run_directory import prepare_run_directory

RUN = Path("run")
CONFIG = {"seed": 0, "optimiser": {"warmup": 5}}


def run_command(input_hashes=None, config=CONFIG, **kwargs):
    with prepare_run_directory(RUN, config, input_hashes, **kwargs) as manifest:
        (RUN / "result").touch()
    return manifest


def test_only_the_same_config_and_inputs_resume():
    assert run_command({"labels": "a"}) == run_command({"labels": "a"})
    with pytest.raises(FileExistsError, match=r"optimiser\.warmup was 5, now 6"):
        run_command({"labels": "a"}, CONFIG | {"optimiser": {"warmup": 6}})
    for input_hashes in ({"labels": "b"}, {}):
        with pytest.raises(FileExistsError, match="contents of labels changed"):
            run_command(input_hashes)


def test_an_input_may_be_repaired_until_a_result_depends_on_it():
    with prepare_run_directory(RUN, CONFIG, {"first": "broken"}):
        pass
    run_command({"first": "a", "second": "broken"})
    run_command({"first": "a", "second": "b", "third": "c"}, converted_inputs=["first"])
    with pytest.raises(FileExistsError, match="contents of second changed"):
        run_command({"first": "a", "second": "edited"}, converted_inputs=["first", "second"])


def test_a_directory_without_hashes_resumes_with_a_warning_each_time_and_detects_later_edits(caplog):
    RUN.mkdir()
    (RUN / "run.json").write_text(json.dumps({"format": "touchgym/run", "format_version": 1, **CONFIG}))
    (RUN / "result").touch()
    for _ in range(2):
        caplog.clear()
        assert not run_command({"labels": "a"}).inputs_verified
        assert "cannot be checked against the current labels" in caplog.text
    with pytest.raises(FileExistsError, match="contents of labels changed"):
        run_command({"labels": "b"})


def test_leftover_partial_files_and_directories_are_removed():
    run_command()
    (RUN / ".partial-1-videos/nested").mkdir(parents=True)
    (RUN / "grasps").mkdir()
    (RUN / "grasps/.partial-1-grasp_000000.hdf5").touch()
    run_command()
    assert {path.name for path in RUN.rglob("*")} == {"run.json", "result", "grasps"}


def test_another_process_is_refused_until_the_lock_holder_is_killed():
    code = f"""
from pathlib import Path
from touchgym.storage.run_directory import prepare_run_directory
with prepare_run_directory(Path("run"), {CONFIG}):
    print("locked", flush=True)
    input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"locked"
        with pytest.raises(FileExistsError, match="locked by another running command"):
            run_command()
        holder.kill()
    assert run_command().config == CONFIG


def test_a_directory_hash_depends_on_names_and_contents_only():
    Path("data").mkdir()
    Path("data/a").write_text("1")
    original_hash = hash_directory("data")
    Path("data/.DS_Store").touch()
    assert hash_directory(Path("data").rename("moved")) == original_hash
    Path("moved/a").write_text("2")
    assert hash_directory("moved") != original_hash
