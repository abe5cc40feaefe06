"""A run's identity includes the contents of its inputs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import imageio.v3 as iio
import numpy as np
import pytest
from helpers import ROOT

from touchgym.cli.main import main
from touchgym.config import overrides
from touchgym.data.grasps import Grasp, save_grasp
from touchgym.policies.affordance.settings import FinetuningConfig, TrainingConfig
from touchgym.policies.checkpoints import load_checkpoint, save_checkpoint
from touchgym.policies.imitation.settings import PRETRAINING_PRESETS, ImitationConfig, PretrainingConfig
from touchgym.studies.cloth.datasets import relabel_dataset
from touchgym.studies.training.inputs import hash_training_inputs
from touchgym.studies.usb.importing import import_recordings
from touchgym.tactile.calibration import load_calibration, save_calibration

STORED = ROOT / "tests/stored"
TRAIN_COMMAND = ["cloth", "feel", "edge", "--out", "run", "--frames", "labelled", "--steps", "1"]


def write_labelled_frames():
    Path("labelled").mkdir()
    for index in range(10):
        iio.imwrite(f"labelled/{index}.png", np.full((24, 32), index, np.uint8))
    Path("labelled/labels.csv").write_text("file,class\n" + "".join(f"{index}.png,edge\n" for index in range(10)))


def edit_hdf5(path, dataset_name):
    with h5py.File(path, "r+") as file:
        file[dataset_name][0] += 0.001


def test_a_finished_run_writes_nothing_and_refuses_edited_labels_or_frames(capsys):
    write_labelled_frames()
    assert main(TRAIN_COMMAND) == 0 and "wrote" in capsys.readouterr().out
    assert main(TRAIN_COMMAND) == 0
    output = capsys.readouterr().out
    assert "nothing to do" in output and "wrote" not in output
    labels = Path("labelled/labels.csv").read_text()
    Path("labelled/labels.csv").write_text(labels.replace("3.png,edge", "3.png,no fabric"))
    assert main(TRAIN_COMMAND) == 1 and "labels.csv changed" in capsys.readouterr().err
    Path("labelled/labels.csv").write_text(labels)
    iio.imwrite("labelled/3.png", np.full((24, 32), 200, np.uint8))
    assert main(TRAIN_COMMAND) == 1 and "frames changed" in capsys.readouterr().err


def test_a_finished_run_without_hashes_is_not_reported_as_new(capsys, caplog):
    write_labelled_frames()
    assert main(TRAIN_COMMAND) == 0
    manifest = json.loads(Path("run/run.json").read_text())
    del manifest["input_hashes"], manifest["inputs_verified"]
    Path("run/run.json").write_text(json.dumps(manifest | {"format_version": 1}))
    capsys.readouterr()
    assert main(TRAIN_COMMAND) == 0 and "wrote" not in capsys.readouterr().out
    assert "cannot be checked against the current labels.csv, frames" in caplog.text


@pytest.mark.parametrize(
    ("config", "settings", "input_name"),
    [
        (TrainingConfig(), {"dataset": "data"}, "dataset"),
        (TrainingConfig(), {"start": "model.safetensors"}, "start"),
        (FinetuningConfig(), {"start": "model.safetensors"}, "start"),
        (FinetuningConfig(), {"log": "log"}, "log"),
        (FinetuningConfig(), {"points": "points.csv"}, "points' images"),
        (ImitationConfig(), {"demonstrations": "demos"}, "demonstrations"),
        (ImitationConfig(), {"encoders": "model.safetensors"}, "encoders"),
        (ImitationConfig(), {"collecting.env": {"sensor": "sensor.json"}}, "collecting.env.sensor"),
        (PretrainingConfig(), {"demonstrations": "demos"}, "demonstrations"),
        (PRETRAINING_PRESETS["paper"], {"encoder.imagenet": "model.safetensors"}, "encoder.imagenet"),
    ],
)
def test_editing_an_input_changes_its_hash(config, settings, input_name):
    shutil.copytree(STORED / "cloth", "data")
    Path("demos").mkdir()
    shutil.copy(STORED / "episode.hdf5", "demos")
    shutil.copy(STORED / "policy.safetensors", "model.safetensors")
    shutil.copy(STORED / "beadsight.json", "sensor.json")
    grasp = Grasp(np.ones((8, 8), np.float32), np.eye(8, dtype=bool), (3, 3), True, 0, 0)
    save_grasp(Path("log"), 0, grasp)
    Path("points.csv").write_text("image,row,column,success\nview.npy,1,1,1\n")
    np.save("view.npy", np.zeros((256, 256), np.float32))
    config = overrides.override_config(config, settings)
    original_hashes = hash_training_inputs(config)
    assert hash_training_inputs(config) == original_hashes

    edit_hdf5("data/drape_000000.hdf5", "vertices")
    edit_hdf5("demos/episode.hdf5", "actions")
    metadata, tensors = load_checkpoint(Path("model.safetensors"))
    save_checkpoint(
        Path("model.safetensors"), metadata, {key: 0 * value for key, value in tensors.items()}, overwrite=True
    )
    calibration = load_calibration("sensor.json")
    Path("sensor.json").unlink()
    save_calibration(replace(calibration, packing=5), "sensor.json")
    save_grasp(Path("log"), 1, grasp)
    np.save("view.npy", np.eye(256, dtype=np.float32))
    assert hash_training_inputs(config)[input_name] != original_hashes[input_name]


def test_relabelling_refuses_replaced_source_drapes():
    shutil.copytree(STORED / "cloth", "data")
    for _ in range(2):
        assert relabel_dataset("data", "relabelled", views=1, workers=1)["drapes"] == 1
    edit_hdf5("data/drape_000000.hdf5", "vertices")
    with pytest.raises(FileExistsError, match=r"drape_000000\.hdf5 changed"):
        relabel_dataset("data", "relabelled", views=1, workers=1)


def test_an_import_takes_new_recordings_and_refuses_edited_ones():
    Path("recordings").mkdir()
    with h5py.File("recordings/episode_0.hdf5", "w") as file:
        file["action"] = file["observations/qpos"] = np.tile([0.5, 0, 0.2, 0.04], (4, 1))
        file["observations/images/1"] = file["observations/images/beadsight"] = np.zeros((4, 8, 8, 3), np.uint8)
    assert len(import_recordings("recordings", "episodes", workers=1)) == 1
    shutil.copy("recordings/episode_0.hdf5", "recordings/episode_1.hdf5")
    assert len(import_recordings("recordings", "episodes", workers=1)) == 2
    edit_hdf5("recordings/episode_1.hdf5", "action")
    with pytest.raises(FileExistsError, match=r"contents of episode_1\.hdf5 changed"):
        import_recordings("recordings", "episodes", workers=1)
