import h5py
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from helpers import SMALL_IMAGE_OPTIONS, make_usb_env, run_expert_episode

from touchgym.data.episodes import load_episode, save_episode
from touchgym.studies.rollout.episode_loop import record_episode


@pytest.fixture(scope="module")
def episode():
    env = make_usb_env(**SMALL_IMAGE_OPTIONS, start="grasped", depth=True, tactile_field=True, action_noise=0.0025)
    return record_episode(env, run_expert_episode(env, 2**70), 2**70)


@pytest.fixture
def episode_path(episode, tmp_path):
    save_episode(episode, tmp_path / "é 1.hdf5")
    return tmp_path / "é 1.hdf5"


def test_an_episode_round_trips_and_plain_h5py_reads_it(episode, episode_path):
    loaded = load_episode(episode_path)
    for name, value in vars(episode).items():
        assert name == "env_kwargs" or data_equivalence(getattr(loaded, name), value, exact=True), name
    assert make_usb_env(**loaded.env_kwargs).unwrapped.options.as_kwargs() == episode.env_kwargs
    with h5py.File(episode_path) as file:
        assert file.attrs["format_version"] == 1
        assert "mujoco" in file.attrs["versions"]
        assert len(file["observations/state"]) == len(file["actions"]) + 1
        red, green, blue = file["observations/camera_wrist"][0, 5, 24].astype(int)
        assert red > 2 * max(green, blue)


def test_goals_are_recorded_before_noise_and_the_integrator(episode):
    positions = episode.observations["state"][:-1, :3]
    np.testing.assert_allclose(episode.goals[:, :3], positions + 0.05 * episode.actions[:, :3], atol=1e-6)


def test_only_the_named_observations_are_read(episode_path):
    assert list(load_episode(episode_path, ["state"]).observations) == ["state"]
    with pytest.raises(ValueError, match="has no observation camera_left; it holds camera_front"):
        load_episode(episode_path, ["camera_left"])


def test_a_file_is_never_overwritten(episode, episode_path):
    with pytest.raises(FileExistsError, match="never overwritten"):
        save_episode(episode, episode_path)


@pytest.mark.parametrize("kept_fraction", [0.001, 0.5, 0.999])
def test_a_truncated_file_is_reported(episode_path, kept_fraction):
    episode_path.write_bytes(episode_path.read_bytes()[: int(kept_fraction * episode_path.stat().st_size)])
    with pytest.raises(ValueError, match=r"é 1\.hdf5 is cut short"):
        load_episode(episode_path)


@pytest.mark.parametrize("name", ["actions", "observations/tactile"])
def test_a_flipped_bit_is_detected(episode_path, name):
    with h5py.File(episode_path) as file:
        chunk = file[name].id.get_chunk_info(0)
    content = bytearray(episode_path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 4
    episode_path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        load_episode(episode_path)


def test_foreign_and_newer_files_are_reported(episode_path, tmp_path):
    (tmp_path / "text.hdf5").write_text("hello")
    h5py.File(tmp_path / "other.hdf5", "w").close()
    for name in ("text.hdf5", "other.hdf5"):
        with pytest.raises(ValueError, match=f"{name} is not a touchgym episode file"):
            load_episode(tmp_path / name)
    with h5py.File(episode_path, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(ValueError, match="upgrade touchgym"):
        load_episode(episode_path)
