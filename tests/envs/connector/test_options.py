"""Valid and invalid options of the USB env."""

import sys

import pytest
from helpers import make_usb_env
from hypothesis import given, settings
from hypothesis import strategies as st

import touchgym
from touchgym.envs.connector.options import CAMERA_NAMES
from touchgym.envs.randomization import PRESETS

VALID_OPTIONS = st.fixed_dictionaries(
    {
        "sensor": st.sampled_from(["gelsight", "beadsight", None]),
        "finger": st.sampled_from(["gelsight", "beadsight", "plain", None]),
        "cameras": st.lists(st.sampled_from(CAMERA_NAMES), unique=True),
        "image_size": st.tuples(st.integers(8, 70), st.integers(8, 300)),
        "tactile_size": st.tuples(st.integers(8, 130), st.integers(8, 130)),
        "action_mode": st.sampled_from(["delta", "absolute"]),
        "action_noise": st.sampled_from([0, 0.0025]),
        "layout": st.sampled_from(["varied", "fixed"]),
        "start": st.sampled_from(["holder", "grasped"]),
        "reward": st.sampled_from(["sparse", "dense"]),
        "randomize": st.sampled_from(list(PRESETS)),
        **{name: st.booleans() for name in ("depth", "antialias", "tactile_field", "privileged")},
    }
)


def test_default_observation_shapes_and_info_keys():
    observation, info = make_usb_env().reset(seed=0)
    assert {key: array.shape for key, array in observation.items()} == {
        "state": (13,),
        "camera_wrist": (96, 96, 3),
        "camera_front": (96, 96, 3),
        "tactile": (240, 320, 3),
    }
    assert info["is_success"] is False
    assert set(info) == {"is_success", "failure", "goal", "force"}


@settings(max_examples=25)
@given(VALID_OPTIONS, st.integers(0, 1000))
def test_observations_lie_in_their_space_for_any_options(options, seed):
    has_field = options["tactile_field"] and options["sensor"] == "gelsight"
    env = make_usb_env(**options | {"tactile_field": has_field})
    env.action_space.seed(seed)
    assert env.reset(seed=seed)[0] in env.observation_space
    expert = touchgym.expert(env)
    for step_index in range(16):
        action = expert() if step_index < 6 else env.action_space.sample()
        assert action in env.action_space
        assert env.step(action)[0] in env.observation_space


@pytest.mark.filterwarnings("ignore:.*not in the possible render_modes")
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"cameras": ("rist",)}, "unknown camera 'rist'; choose from wrist, front, left, right, back, overview"),
        ({"cameras": ("wrist", "wrist")}, "twice"),
        ({"cameras": 3}, "cameras must be a tuple"),
        ({"sensor": "digit"}, "choose from gelsight, beadsight, .*None, or a calibration file"),
        ({"finger": "long"}, "choose from gelsight, beadsight, plain"),
        ({"layuot": "fixed"}, "unknown UsbInsert option 'layuot'; choose from sensor, finger"),
        ({"layout": "random"}, "choose from varied, fixed"),
        ({"start": 1}, "choose from holder, grasped"),
        ({"reward": "shaped"}, "choose from sparse, dense"),
        ({"action_mode": "joint"}, "choose from delta, absolute"),
        ({"render_mode": "depth"}, "choose from rgb_array, human"),
        ({"render_mode": "human"}, "needs a display"),
        ({"image_size": 96}, "height, width"),
        ({"image_size": (96, 0)}, "image_size's width"),
        ({"tactile_size": (10**6, 10**6)}, "from 8 to 4096"),
        ({"action_noise": 2.5}, "from 0 to 0.05 m"),
        ({"action_noise": float("nan")}, "action_noise"),
        ({"privileged": "no"}, "True or False"),
        ({"randomize": True}, "choose from none, train, held-out"),
        ({"randomize": {"lights": (0, 1)}}, "choose from friction, gains"),
        ({"randomize": {"latency": (0, 30)}}, "randomize.latency's max must be a number from 0 to 0.09 s"),
        ({"bead_drift": {"episode": -1}}, "bead_drift.episode"),
        ({"sensor": "beadsight", "tactile_field": True}, "needs a GelSight"),
    ],
)
def test_an_invalid_option_is_rejected_with_the_valid_values(options, expected_message):
    if options.get("render_mode") == "human" and sys.platform != "linux":
        pytest.skip("only Linux can lack a display")
    with pytest.raises(ValueError, match=expected_message):
        make_usb_env(**options)
