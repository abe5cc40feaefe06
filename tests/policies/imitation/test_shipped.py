import pytest

import touchgym
from touchgym.config import overrides
from touchgym.policies.imitation.settings import ACT_PRESETS, DIFFUSION_PRESETS
from touchgym.studies.evaluation import evaluate
from touchgym.studies.rollout.foreign_touch import ForeignTouch

PRESETS_BY_POLICY = {"usb-act": ACT_PRESETS, "usb-diffusion": DIFFUSION_PRESETS}
CONNECTOR_POLICIES = [
    f"connector-{scenario}{suffix}" for scenario in ("visible", "occluded", "keyed") for suffix in ("", "-randomized")
]


@pytest.mark.parametrize("name", PRESETS_BY_POLICY)
def test_shipped_policy_inserts_the_plug_from_camera_touch_and_state(name):
    results = evaluate(name, env={"action_noise": 0.0025}, episodes=12, workers=1)
    assert results.success.value >= 11 / 12  # the published rate is 99%, at which two failures have a 0.6% chance
    assert not results.env_kwargs.get("privileged")
    assert set(touchgym.load_policy(name).metadata.spaces) == {"state", "camera_wrist", "tactile", "action"}


@pytest.mark.parametrize("name", PRESETS_BY_POLICY)
def test_shipped_policy_has_the_medium_preset(name):
    config = dict(touchgym.load_policy(name).metadata.config)
    assert (config.pop("seed"), config.pop("sensor")) == (0, "gelsight")
    presets = PRESETS_BY_POLICY[name]
    expected_config = overrides.load_preset(presets, {"preset": "medium", "model.senses.cameras": ["wrist"]})
    assert overrides.override_config(presets["small"], config) == expected_config


@pytest.mark.parametrize("name", CONNECTOR_POLICIES)
def test_shipped_connector_policy_has_the_preset_of_its_name_and_inserts_the_plug(name):
    config = dict(touchgym.load_policy(name).metadata.config)
    assert (config.pop("seed"), config.pop("sensor")) == (0, "gelsight")
    senses = {"cameras": ["wrist"], "fingers": ["left", "right"]}
    expected_config = overrides.load_preset(ACT_PRESETS, {"preset": name, "model.senses": senses})
    assert overrides.override_config(ACT_PRESETS[name], config) == expected_config
    results = evaluate(name, episodes=8, workers=1)
    assert results.success.value >= 6 / 8  # at a rate of 95%, three failures have a 0.6% chance
    assert not results.env_kwargs.get("privileged")


def test_the_keyed_policy_fails_with_another_episodes_touch():
    results = evaluate("connector-keyed", wrappers=[ForeignTouch], episodes=12, workers=1)
    assert results.success.value <= 9 / 12
