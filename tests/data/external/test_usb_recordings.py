"""The recordings are synthetic, and follow the description of the USB paper's layouts."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import touchgym
from touchgym.cli.main import main
from touchgym.data.episodes import load_episode

STEP_COUNT = 12
POSES = np.float64([(0.5 + step**2 / 1000, 0, 0.2, 3.14, 0, 0, 0.04) for step in range(STEP_COUNT)])
RED_AS_BGR = np.broadcast_to(np.uint8([0, 0, 255]), (STEP_COUNT, 20, 24, 3))


def write_recording(path, layout, columns=(0, 1, 2, 6)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["action"] = POSES[:, columns] + 0.01
        file["observations/qpos"] = POSES[:, columns]
        file["observations/qvel"] = 0 * POSES[:, columns]
        for camera in "123456":
            file[f"observations/images/{camera}"] = RED_AS_BGR
        if layout == "beadsight":
            file["observations/images/beadsight"] = RED_AS_BGR[:, :, :20]
        else:
            file["observations/gelsight/depth_strain_image"] = np.random.default_rng(0).normal(
                size=(STEP_COUNT, 12, 16, 3)
            )
            file["observations/gelsight/raw_image"] = RED_AS_BGR[:, :12, :16]
            file["observations/gelsight/marker_data"] = np.zeros((STEP_COUNT, 63, 4))


@pytest.mark.parametrize(
    ("layout", "touch", "columns"), [("beadsight", "image", range(7)), ("gelsight", "field", (0, 1, 2, 6))]
)
def test_both_layouts_import_in_rgb_and_train_a_policy(capsys, layout, touch, columns):
    for number in (0, 10):
        write_recording(f"recordings/data/episode_{number}.hdf5", layout, list(columns))
    assert main(["usb", "import", "recordings", "--out", "episodes", "--names", "6=wrist", "--workers", "1"]) == 0
    episode = load_episode("episodes/episode_000010.hdf5")
    assert len(episode) == STEP_COUNT - 1
    assert episode.goals[3] == pytest.approx([0.519, 0.01, 0.21, 0.05])
    assert episode.observations["state"][2] == pytest.approx(
        [0.504, 0, 0.2, 0.04, 0.003, 0, 0, 0.001, 0, 0, 0, 0, 0], abs=1e-6
    )
    assert all((episode.observations[key] == (255, 0, 0)).all() for key in ("camera_1", "camera_wrist", "tactile"))

    train_command = [
        "usb",
        "train",
        "act",
        "--out",
        "run",
        "--demonstrations",
        "episodes",
        "--steps",
        "2",
        "--corrections",
        "0",
    ]
    assert main([*train_command, "--model.senses.touch", touch, "--optimiser.batch-size", "2"]) == 0
    policy = touchgym.load_policy("run")
    assert policy({key: rows[0] for key, rows in episode.observations.items()}).shape == (4,)
    assert policy.env_kwargs["sensor"] == layout
    assert len(policy.env_kwargs["cameras"]) == 6
    assert main(["usb", "replay", "episodes/episode_000000.hdf5"]) == 1
    assert "imported" in capsys.readouterr().err


def test_an_invalid_recording_is_refused_with_the_cause(capsys):
    def get_import_error(*flags):
        assert main(["usb", "import", "recordings", "--out", "episodes", *flags]) == 1
        assert not Path("episodes").exists()
        return capsys.readouterr().err

    Path("recordings").mkdir()
    assert "holds no episode_N.hdf5" in get_import_error()
    write_recording("recordings/episode_0.hdf5", "beadsight")
    assert "'7'" in get_import_error("--names", "7=wrist")
    assert "same name" in get_import_error("--names", "1=2")
    with h5py.File("recordings/episode_0.hdf5", "a") as file:
        del file["action"]
        file["action"] = POSES[:5]
    assert "same number of steps" in get_import_error()
    Path("recordings/episode_0.hdf5").write_bytes(Path("recordings/episode_0.hdf5").read_bytes()[:9000])
    assert "not a complete processed" in get_import_error()
