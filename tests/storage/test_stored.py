"""One tiny file of each stored format, as first written. They must always open, and are never regenerated."""

import re
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
from helpers import ROOT

import touchgym
from touchgym.data.cloth import ClothDataset
from touchgym.data.episodes import load_episode
from touchgym.data.grasps import load_grasps
from touchgym.policies.sliding.dynamics import Dynamics
from touchgym.sim2real.lab import load_lab
from touchgym.storage import formats
from touchgym.storage.run_directory import RunManifest, read_run_manifest
from touchgym.studies.cloth.datasets import DatasetConfig
from touchgym.studies.runner import run_study
from touchgym.tactile.calibration import load_calibration

STORED = ROOT / "tests/stored"


def test_every_format_is_documented_and_has_a_sample():
    file_formats = [value for value in vars(formats).values() if isinstance(value, formats.FileFormat)]
    written = {(file_format.name, str(file_format.version)) for file_format in file_formats}
    manual_text = " ".join((ROOT / "docs/formats.md").read_text().split())
    documented = set(re.findall(r"`touchgym/([a-z-]+)`(?: file)?, version (\d+)", manual_text))
    samples = b"".join(path.read_bytes() for path in STORED.rglob("*.*"))
    assert len(written) > 10
    assert written == documented
    # The drape bank is part of the package, and no user stores one.
    assert {name for name, _ in written if f"touchgym/{name}".encode() not in samples} == {"drape-bank"}


def test_each_version_of_a_run_manifest_and_a_study_result_opens():
    assert read_run_manifest(STORED / "study") == RunManifest({"study": True, "quick": False}, None, False)
    assert read_run_manifest(STORED / "run-v2") == RunManifest({"seed": 0}, {"dataset": "0" * 64}, True)
    old_result = formats.read_json(STORED / "study/cells/a-ca978112/seed-0/result.json", formats.STUDY_RESULT)
    assert formats.read_json(STORED / "result-v2.json", formats.STUDY_RESULT) == old_result | {"input_hashes": {}}
    assert old_result["input_hashes"] is None
    assert old_result["result"]["episode_metrics"] == {}
    new_result = formats.read_json(STORED / "result-v3.json", formats.STUDY_RESULT)["result"]
    assert len(new_result["episode_metrics"]["edge_wander"]) == len(new_result["successes"]) == 2


def test_an_episode_opens_and_makes_its_env():
    episode = load_episode(STORED / "episode.hdf5")
    assert (episode.seed, episode.outcome, episode.actions.tolist()) == (7, "timeout", [[0.5] * 4] * 2)
    last_observation = {name: rows[2] for name, rows in episode.observations.items()}
    assert last_observation in gym.make(episode.env_id, **episode.env_kwargs).observation_space


def test_cloth_data_opens():
    dataset = ClothDataset(STORED / "cloth")
    (grasp,) = load_grasps(STORED)
    assert len(dataset) == 2
    assert 0.4 < dataset[1]["depth"].max() < 0.9
    assert DatasetConfig.from_directory(STORED / "cloth").towel.mesh == 11
    assert formats.read_json(STORED / "cloth/summary.json", formats.CLOTH_SUMMARY).items() > dataset.summary.items()
    assert (grasp.pixel, grasp.success, grasp.hang, grasp.turn, grasp.reach_mask.sum()) == ((3, 3), True, 1, 2, 8)
    assert formats.read_json(STORED / "dataset.json", formats.CLOTH_EXPORT)["drapes"] == [0]


def test_a_plain_export_of_episodes_opens():
    fields = formats.read_json(STORED / "episode-export.json", formats.EPISODE_EXPORT)
    assert fields["outcomes"] == {"episode_000000": "success"}
    assert fields["names"]["wrench"][2] == "force_z"


def test_a_checkpoint_returns_an_action_and_slide_dynamics_give_a_gain():
    policy = touchgym.load_policy(STORED / "policy.safetensors")
    env = gym.make(policy.env_id, **policy.env_kwargs)
    assert policy(env.reset(seed=0)[0]) in env.action_space
    assert formats.read_json(STORED / "training.json", formats.TRAINING)["validation"]
    assert np.isfinite(Dynamics.load(STORED / "cloth-slide-horizontal.json").compute_lqr_gain()).all()


def test_sensors_and_a_lab_file_open():
    for kind in ("gelsight", "beadsight"):
        assert load_calibration(STORED / f"{kind}.json").kind == kind
    addresses = iter(range(99))
    Path("lab.toml").write_text(re.sub('""', lambda _: f'"{next(addresses)}"', (STORED / "lab.toml").read_text()))
    assert load_lab("lab.toml").usb.limits.speed == 0.15


def test_a_study_resumes_without_running_anything():
    shutil.copytree(STORED / "study", "study")
    stored = formats.read_json(STORED / "study/report.json", formats.REPORT)
    assert run_study(STORED / "plan.toml", "study", workers=1).records == stored["records"]
