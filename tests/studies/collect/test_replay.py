import resource
import subprocess
from dataclasses import replace
from pathlib import Path

import h5py
import imageio.v3 as iio
import numpy as np
import pytest
from helpers import NO_IMAGE_OPTIONS, SMALL_IMAGE_OPTIONS, TOUCHGYM_COMMAND, USB, make_usb_env

from touchgym.data.episodes import load_episode, save_episode
from touchgym.studies.collect import collect
from touchgym.studies.collect.replay import iterate_replayed_steps, replay_episode
from touchgym.tactile.calibration import load_calibration, save_calibration

EPISODE_PATH = "out/episode_000000.hdf5"


@pytest.mark.parametrize("options", [{"sensor": "beadsight"}, {"action_mode": "absolute", "depth": True}], ids=str)
def test_actions_replay_every_observation_exactly(options):
    collect(USB, "out", 1, workers=1, action_noise=0.0025, randomize="train", **SMALL_IMAGE_OPTIONS, **options)
    episode = load_episode(EPISODE_PATH)
    steps = list(iterate_replayed_steps(make_usb_env(**episode.env_kwargs), episode))
    assert steps[-1].outcome == episode.outcome == "success"
    for name, stored in episode.observations.items():
        np.testing.assert_array_equal([step.obs[name] for step in steps], stored)


def test_a_replay_video_needs_no_sensor_file_and_is_never_overwritten():
    save_calibration(replace(load_calibration("gelsight"), background=[[[200, 30, 30]]]), "mine.json")
    collect(USB, "out", 1, workers=1, start="grasped", sensor="mine.json", cameras=("wrist",), image_size=(33, 47))
    Path("mine.json").unlink()
    frames = iio.imread(replay_episode(EPISODE_PATH, "-vidéos/a b"), plugin="FFMPEG")
    assert frames.shape == (len(load_episode(EPISODE_PATH)) + 11, 480, 960, 3)
    assert frames[0, 300:, 640:, 0].mean() > 3 * frames[0, 300:, 640:, 2].mean()  # the red gel, in RGB
    with pytest.raises(FileExistsError):
        replay_episode(EPISODE_PATH, "-vidéos/a b")


def test_a_replay_that_differs_reports_the_step_and_cause_and_writes_no_video():
    collect(USB, "out", 1, workers=1, start="grasped", **NO_IMAGE_OPTIONS)
    episode = load_episode(EPISODE_PATH)
    episode.actions[3, 0] += 0.01
    save_episode(replace(episode, versions=episode.versions | {"mujoco": "1.0"}), "edited.hdf5")
    with pytest.raises(ValueError, match=r"at step 4 \(mujoco was 1.0"):
        replay_episode("edited.hdf5", "videos")
    assert not list(Path("videos").iterdir())


@pytest.mark.parametrize(
    ("env_id", "message"), [("this:Env-v0", "must be a plain registered id"), ("CartPole-v1", "unknown env")]
)
def test_replay_makes_only_built_in_envs_and_imports_no_module(env_id, message):
    collect(USB, "out", 1, workers=1, start="grasped", **NO_IMAGE_OPTIONS)
    with h5py.File(EPISODE_PATH, "r+") as file:
        file.attrs["env_id"] = env_id
    with pytest.raises(ValueError, match=message):
        replay_episode(EPISODE_PATH, "videos")


def test_a_video_truncated_by_a_full_disk_is_reported_and_removed():
    collect(USB, "out", 1, workers=1, start="grasped", **NO_IMAGE_OPTIONS)
    replay_episode(EPISODE_PATH, "first")  # compiles every kernel while files may still grow
    run = subprocess.run(
        [*TOUCHGYM_COMMAND, "usb", "replay", EPISODE_PATH, "--out", "videos"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert "is the disk full?" in run.stderr and "Traceback" not in run.stderr
    assert not list(Path("videos").iterdir())
