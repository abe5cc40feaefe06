import json
from pathlib import Path

import mock_plugin
import pytest
import torch
from helpers import USB

import touchgym
from touchgym.cli.main import main
from touchgym.config import overrides
from touchgym.data.episodes import load_episode
from touchgym.plugins import registry
from touchgym.policies.imitation.pretrained import PretrainedEncoders
from touchgym.policies.imitation.settings import ACT_PRESETS, DIFFUSION_PRESETS, PRETRAINING_PRESETS
from touchgym.studies.collect import collect
from touchgym.studies.evaluation import evaluate
from touchgym.studies.usb.imitation import train_imitation
from touchgym.studies.usb.pretraining import pretrain_encoders

SIZES = {"image_size": (16, 16), "tactile_size": (16, 16)}
PLUGIN_FLAGS = ["--plugin", "my_parts.py:register_parts"]


@pytest.fixture(autouse=True)
def isolate_registrations(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTRATIONS", {})
    Path("my_parts.py").write_text(Path(mock_plugin.__file__).read_text())


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demonstrations")
    collect(USB, directory, 2, workers=1, pace=3.5, sensor="beadsight", cameras=("wrist",), start="grasped", **SIZES)
    return {"demonstrations": str(directory), "steps": 2, "optimiser.batch_size": 2}


@pytest.mark.parametrize("presets", [ACT_PRESETS, DIFFUSION_PRESETS], ids=["act", "diffusion"])
def test_a_users_encoder_is_pretrained_trained_saved_and_loaded(settings, presets):
    mock_plugin.register_parts()
    encoder = {"touch": "vector", "touch_options": {"feature_count": 5}}
    pretraining = {"encoder": encoder, "senses": SIZES, "samples": 2, "spacing": 2}
    pretrain_encoders("encoders", overrides.load_preset(PRETRAINING_PRESETS, settings | pretraining), workers=1)
    imitation = {"model": {"encoder": encoder, "senses": SIZES}, "encoders": "encoders", "freeze_tactile": True}
    train_imitation("run", overrides.load_preset(presets, settings | imitation), workers=1)

    network = touchgym.load_policy("run").network
    assert network.touch.map_shape == (5, 1, 1) and network.cameras[0].name == "resnet"
    assert torch.equal(
        network.touch.backbone.linear.weight, PretrainedEncoders("encoders").network.touch.backbone.linear.weight
    )
    registry._REGISTRATIONS.clear()
    with pytest.raises(ValueError, match=r"encoder 'vector' is not registered.*register_encoder.*--plugin"):
        touchgym.load_policy("run")


def test_the_command_line_trains_a_plugins_method_with_its_options(settings, capsys):
    command = ["usb", "train", "linear", "--out", "run", "--demonstrations", settings["demonstrations"], "--steps", "2"]
    assert main(command) == 2
    assert "--plugin" in capsys.readouterr().err
    assert main([*command, *PLUGIN_FLAGS, "--model.options.gain", "0.5", "--model.encoder.camera", "vector"]) == 0
    policy = touchgym.load_policy("run")
    assert policy.network.head.gain == 0.5
    assert policy.config.options == {"gain": 0.5, "sizes": [1, 2], "label": None}
    assert policy.config.encoder.camera_options == {"feature_count": 6}


def test_a_study_cell_trains_a_plugins_method_and_depends_on_its_file(settings):
    Path("study.toml").write_text(
        f"""run = "usb-train"
[cells.mine]
demonstrations = {json.dumps(settings["demonstrations"])}
steps = 2
model.method = "linear"
test.episodes = 1
"""
    )
    assert main([*PLUGIN_FLAGS, "study", "study.toml", "--out", "study", "--workers", "1"]) == 0
    (result_path,) = Path("study").rglob("result.json")
    fields = json.loads(result_path.read_text())
    assert len(fields["result"]["successes"]) == 1
    assert "file my_parts.py" in fields["input_hashes"]


SENSOR_PLUGIN_SOURCE = """
import numpy as np
import touchgym

class ContactSwitch(touchgym.TactileSensor):
    extent = (0.01, 0.01)

    def render_observation(self, contact):
        return {"tactile": np.full((*self.spec.size, 3), 0 if contact is None else 200, np.uint8)}

def register():
    touchgym.register_sensor("switch", ContactSwitch)
"""
CAMERAS_TOML = """
[side-1]
position = [0.5, -0.4, 0.4]
look_at = [0.5, 0, 0.1]
size = [48, 48]
fx = 50
fy = 50
cx = 23.5
cy = 23.5
"""


def test_a_study_collects_corrects_and_evaluates_with_a_users_sensor_and_camera():
    Path("my_sensor.py").write_text(SENSOR_PLUGIN_SOURCE)
    Path("cameras.toml").write_text(CAMERAS_TOML)
    Path("study.toml").write_text("""
run = "usb-train"
[cells.mine]
steps = 2
corrections = 1
corrected_episodes = 1
optimiser.batch_size = 2
model.senses = { cameras = ["side-1"], image_size = [16, 16], tactile_size = [16, 16] }
collecting.episodes = 2
collecting.pace = 3.5
collecting.env = { sensor = "switch", camera_configs = "cameras.toml", start = "grasped" }
test = { episodes = 1, env.max_episode_steps = 3 }
""")
    assert main(["--plugin", "my_sensor.py:register", "study", "study.toml", "--out", "study", "--workers", "1"]) == 0
    (result_path,) = Path("study").rglob("result.json")
    assert "collecting.env.camera_configs" in json.loads(result_path.read_text())["input_hashes"]
    corrected = load_episode(result_path.parent / "corrections-1/episode_000000.hdf5")
    assert corrected.observations["camera_side-1"].std() > 0
    assert corrected.observations["tactile"].max() == 200

    Path("cameras.toml").unlink()
    results = evaluate(result_path.parent, env={"max_episode_steps": 3}, episodes=1, workers=1)
    assert results.env_kwargs["sensor"] == "switch"
    assert results.env_kwargs["camera_configs"]["side-1"]["fx"] == 50
