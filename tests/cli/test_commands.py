import logging
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

from touchgym.cli import doctor
from touchgym.cli.main import COMMANDS, main
from touchgym.cli.training import TrainingCommand
from touchgym.data.episodes import load_episode


def test_usb_demo_writes_a_video_of_a_success_and_never_overwrites_it(capsys):
    assert main(["demo", "usb", "--out", "my demo"]) == 0
    assert capsys.readouterr().out.startswith("success")
    frames = np.array(list(iio.imiter("my demo/usb.mp4", plugin="FFMPEG"))[::10]).astype(np.int16)
    assert frames.shape[1:] == (480, 1280, 3)
    assert len(frames) > 12
    for top, left in [(120, 160), (0, 640), (240, 640), (0, 960), (240, 960)]:
        tile = frames[:, top : top + 240, left : left + 320]
        assert tile.std(axis=0).mean() > 2  # it changes over time
    assert main(["demo", "usb", "--out", "my demo"]) == 1
    assert "never overwritten" in capsys.readouterr().err


def test_cloth_grasp_demo_writes_a_video_of_a_success(capsys):
    assert main(["demo", "cloth-grasp", "--out", "demo", "--domain", "target"]) == 0
    assert capsys.readouterr().out.startswith("success")
    frames = iio.imread("demo/cloth-grasp.mp4", plugin="FFMPEG")
    assert frames.shape[1:] == (480, 1280, 3)
    assert frames[0, :, :640].std() > 20  # the scene
    assert frames[0, :240, 640:960].std() > 20  # the depth image


def test_usb_collect_takes_env_options_as_flags_and_replay_reads_its_episode(capsys):
    flags = "--episodes 1 --sensor beadsight --cameras left --randomize train --start grasped --bead-drift.seed 3"
    assert main(["usb", "collect", "--out", "demos", *flags.split()]) == 0
    assert "1 episodes (1 success)" in capsys.readouterr().out
    options = load_episode("demos/episode_000000.hdf5").env_kwargs
    assert (options["finger"], options["cameras"], options["randomize"]) == ("beadsight", ["left"], "train")
    assert options["bead_drift"]["seed"] == 3
    assert main(["usb", "replay", "demos/episode_000000.hdf5", "--out", "videos"]) == 0
    (video_path,) = Path("videos").glob("*.mp4")
    frame_count = sum(1 for _ in iio.imiter(video_path, plugin="FFMPEG"))
    assert frame_count == len(load_episode("demos/episode_000000.hdf5")) + 1 + 10  # the last frame is held for 1 s


def test_usb_collect_records_state_only():
    assert main(["usb", "collect", "--out", "demos", "--episodes", "1", "--sensor", "None", "--cameras"]) == 0
    assert list(load_episode("demos/episode_000000.hdf5").observations) == ["state"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("usb collect --out x --cameras rist", "choose from wrist, front"),
        ("usb replay missing.hdf5", "No such file or directory: 'missing.hdf5'"),
        ("usb replay .", "Is a directory"),
        ("demo usb --sensor digit", "choose from gelsight, beadsight"),
        ("demo usb --seed -1", "seed must be"),
        (
            "tactile calibrate nowhere --out x --width 0.02 --ball-diameter 0.004",
            "No such file or directory: 'nowhere'",
        ),
        ("cloth generate --out x --towel.size 1", "cannot see the cloth"),
        ("cloth relabel nowhere --out x", "nowhere is not a cloth dataset"),
        ("cloth view nowhere", "nowhere is not a cloth dataset"),
        ("cloth relabel --out x", "name the source first"),
        ("eval expert --task UsbInsert-v0 --env start", "must be name=value"),
        ("usb import nowhere --out x --names 6", "must be like 6=wrist"),
        ("usb colect", "unknown command 'usb colect'"),
    ],
)
def test_invalid_input_prints_an_error_without_a_traceback(capsys, command, message):
    assert main(command.split()) != 0
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_every_command_is_listed_and_has_help(capsys, words):
    assert main([]) == 0
    assert " ".join(words) in capsys.readouterr().out
    with pytest.raises(SystemExit) as exit_info:
        main([*words, "--help"])
    assert exit_info.value.code == 0
    assert f"touchgym {' '.join(words)}" in capsys.readouterr().out


def test_command_functions_are_named_after_their_words():
    for words, command in COMMANDS.items():
        if not isinstance(command, TrainingCommand):
            assert command.__name__ == "_".join(["run", *words, "command"]).replace("-", "_")


def test_a_command_prints_each_log_record_once(capsys, monkeypatch):
    def log_progress():
        logging.getLogger("touchgym.studies").info("resuming from step 7")

    monkeypatch.setitem(COMMANDS, ("doctor",), log_progress)
    for _ in range(2):
        assert main(["doctor"]) == 0
        assert capsys.readouterr().err == "resuming from step 7\n"


def test_doctor_reports_a_missing_package_with_its_purpose_and_install_command(capsys, monkeypatch):
    def get_mock_version(package):
        if package == "ur-rtde":
            raise PackageNotFoundError
        return "1.2.3"

    monkeypatch.setattr(doctor, "version", get_mock_version)
    monkeypatch.setenv("COLUMNS", "400")
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert "mujoco 1.2.3" in report
    assert "the USB env steps" in report
    assert 'pip install ".[franka]"' not in report
    assert 'pip install ".[ur5]"' in report
    assert "real UR5 arms" in report
