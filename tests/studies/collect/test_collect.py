import resource
import subprocess
from pathlib import Path

import psutil
import pytest
from helpers import NO_IMAGE_OPTIONS, SMALL_IMAGE_OPTIONS, TOUCHGYM_COMMAND, USB, read_directory_contents, wait_until

from touchgym.data.episodes import load_episode
from touchgym.studies.collect import collect

ENV_OPTIONS = SMALL_IMAGE_OPTIONS | {"start": "grasped"}
COMMAND = [
    *TOUCHGYM_COMMAND,
    "usb",
    "collect",
    "--start",
    "grasped",
    "--image-size",
    "36",
    "48",
    "--tactile-size",
    "36",
    "48",
]


def test_files_do_not_depend_on_the_number_of_workers():
    results = collect(USB, "one", 4, seed=1, workers=1, **ENV_OPTIONS)
    assert collect(USB, "a/two", 4, seed=1, workers=2, **ENV_OPTIONS) == results
    assert read_directory_contents("one") == read_directory_contents("a/two")
    assert len({load_episode(f"one/{result['file']}").actions.tobytes() for result in results}) == 4


def test_a_killed_run_leaves_no_workers_and_resumes_to_the_same_files():
    command = [*COMMAND, "--out", "interrupted", "--episodes", "30", "--workers", "2"]
    with subprocess.Popen(command) as run:
        wait_until(lambda: len(list(Path("interrupted").glob("episode*"))) >= 3)
        workers = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    wait_until(
        lambda: all(not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE for worker in workers), 20
    )
    finished = {path: path.stat().st_mtime_ns for path in Path("interrupted").glob("episode*")}
    assert len(finished) < 30
    Path("interrupted/.partial-1-episode_000029.hdf5").write_text("half a file")
    subprocess.run(command, check=True)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    collect(USB, "uninterrupted", 30, workers=1, **ENV_OPTIONS)
    assert read_directory_contents("interrupted") == read_directory_contents("uninterrupted")


def test_a_full_disk_is_reported_and_loses_no_finished_episode():
    """A limit on file size makes writes fail part of the way through, as a full disk does."""
    collect(USB, "out", 2, workers=1, **ENV_OPTIONS)
    before = read_directory_contents("out")
    run = subprocess.run(
        [*COMMAND, "--out", "out", "--episodes", "4", "--workers", "1"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert "File too large: 'out/episode_000002.hdf5'" in run.stderr and "Traceback" not in run.stderr
    assert read_directory_contents("out") == before
    assert len(collect(USB, "out", 4, workers=1, **ENV_OPTIONS)) == 4


def test_another_run_or_other_files_are_never_overwritten():
    collect(USB, "out", 1, workers=1, **NO_IMAGE_OPTIONS)
    before = read_directory_contents("out")
    with pytest.raises(FileExistsError, match="different run \\(seed was 0, now 1\\)"):
        collect(USB, "out", 2, seed=1, **NO_IMAGE_OPTIONS)
    assert read_directory_contents("out") == before
    Path("user_files").mkdir()
    Path("user_files/notes.txt").write_text("keep")
    with pytest.raises(FileExistsError, match="other files"):
        collect(USB, "user_files", 1, **NO_IMAGE_OPTIONS)
    with pytest.raises(FileExistsError, match="is a file"):
        collect(USB, "user_files/notes.txt", 1, **NO_IMAGE_OPTIONS)


def test_a_truncated_or_foreign_episode_stops_a_resume():
    collect(USB, "out", 2, workers=1, **NO_IMAGE_OPTIONS)
    first, second = sorted(Path("out").glob("episode*"))
    second.write_bytes(first.read_bytes())
    with pytest.raises(ValueError, match="comes from another run"):
        collect(USB, "out", 3, workers=1, **NO_IMAGE_OPTIONS)
    first.write_bytes(first.read_bytes()[:3000])
    with pytest.raises(ValueError, match="cut short"):
        collect(USB, "out", 3, workers=1, **NO_IMAGE_OPTIONS)


@pytest.mark.parametrize(
    "invalid_arguments",
    [{"episodes": 0}, {"seed": -1}, {"workers": 0}, {"pace": 99}, {"layout": "x"}, {"image_size": (4000, 4000)}],
    ids=str,
)
def test_bad_arguments_are_refused_before_the_directory_is_created(invalid_arguments):
    with pytest.raises(ValueError):
        collect(USB, "out", **{"episodes": 1} | invalid_arguments)
    assert not Path("out").exists()
