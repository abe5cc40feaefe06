"""No stored file may select hardware or import code."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import pytest
from helpers import CLOTH, ROOT

import touchgym
from touchgym.cli.main import main
from touchgym.data.demonstrations import scan_episodes
from touchgym.data.episodes import load_episode, save_episode
from touchgym.policies.checkpoints import load_checkpoint, save_checkpoint
from touchgym.storage.run_directory import prepare_run_directory

STORED = ROOT / "tests/stored"
UNSAFE_ENVS = [
    (f"marker:{CLOTH}", {}, "imports code"),
    (CLOTH, {"lab": "lab.toml"}, "connects to a robot"),
    (CLOTH, {"judge": "marker:judge"}, "is called as code"),
    (CLOTH, {"render_mode": "human"}, "can open a window"),
    (CLOTH, {"twin": "lab.toml"}, "opens a lab file"),
    (CLOTH, {"camera_configs": "cameras.toml"}, "opens a TOML file"),
    (CLOTH, [["lab", "lab.toml"]], "must be a JSON object"),
]


@pytest.fixture(autouse=True)
def marker_module_is_never_imported(monkeypatch, tmp_path):
    (tmp_path / "marker.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    yield
    assert "marker" not in sys.modules


@pytest.mark.parametrize(("env_id", "env_kwargs", "message"), UNSAFE_ENVS)
def test_an_unsafe_checkpoint_is_refused_by_each_command(env_id, env_kwargs, message, capsys):
    metadata, tensors = load_checkpoint(STORED / "policy.safetensors")
    save_checkpoint(Path("bad.safetensors"), replace(metadata, env_id=env_id, env_kwargs=env_kwargs), tensors)
    with pytest.raises(ValueError, match=message):
        touchgym.load_policy("bad.safetensors")
    for command in ("eval", "cloth train --start", "cloth finetune --start", "usb train act --encoders"):
        assert main([*command.split(), "bad.safetensors", "--out", "out"]) == 1
        assert message in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(("env_id", "env_kwargs", "message"), UNSAFE_ENVS)
def test_an_unsafe_episode_is_refused_by_each_reader(env_id, env_kwargs, message):
    path = Path(shutil.copy(STORED / "episode.hdf5", "episode_000000.hdf5"))
    with h5py.File(path, "r+") as file:
        file.attrs.update(env_id=env_id, env_kwargs=json.dumps(env_kwargs))
    with pytest.raises(ValueError, match=message):
        load_episode(path)
    with pytest.raises(ValueError, match=message):
        scan_episodes(path.parent)


def test_a_real_episode_and_a_users_plain_env_id_open():
    save_episode(replace(load_episode(STORED / "episode.hdf5"), env_id="mylab/MyTask-v0", seed=None), "real.hdf5")
    episode = load_episode("real.hdf5")
    assert (episode.env_id, episode.seed) == ("mylab/MyTask-v0", None)


def test_the_run_directory_of_a_real_evaluation_resumes():
    config = {"env_id": CLOTH, "env_kwargs": {"lab": "lab.toml"}}
    for _ in range(2):
        with prepare_run_directory(Path("run"), config) as manifest:
            assert manifest.config == config
