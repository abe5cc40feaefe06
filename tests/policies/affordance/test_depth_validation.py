import gymnasium as gym
import numpy as np
import pytest
from helpers import CLOTH

import touchgym
from touchgym.policies.affordance.depth_validation import validate_cloth_depth
from touchgym.policies.touch.perception import Perception


@pytest.fixture(scope="module")
def policy():
    return touchgym.load_policy("cloth-affordance")


@pytest.fixture(scope="module")
def obs():
    return gym.make(CLOTH).reset(seed=0)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_millimetres_are_rejected(policy, obs, dtype):
    depth = (obs["depth"] * 1000).astype(dtype)
    with pytest.raises(ValueError, match="millimetres"):
        policy.affordance(depth)
    with pytest.raises(ValueError, match="millimetres"):
        policy(obs | {"depth": depth})


@pytest.mark.parametrize("scene", ["near wall", "wall with holes", "table", "second object"])
def test_an_unmasked_background_is_rejected(policy, obs, scene):
    background = np.zeros_like(obs["depth"])
    if scene == "near wall":
        background[:] = 0.75
    elif scene == "wall with holes":
        background[np.random.default_rng(0).random(background.shape) < 0.5] = 1.5
    elif scene == "table":
        background[200:] = np.linspace(1.6, 0.5, 56)[:, None]
    else:
        background[50:100, 200:240] = 1.2
    with pytest.raises(ValueError, match="unmasked background"):
        policy.affordance(np.where(obs["depth"] > 0, obs["depth"], background))


@pytest.mark.parametrize("domain", ["source", "target", "mujoco"])
def test_env_depth_and_an_empty_image_are_accepted(policy, domain):
    env = gym.make(CLOTH, domain=domain, randomize="held-out")
    for seed in range(30):
        validate_cloth_depth(env.reset(seed=seed)[0]["depth"])
    assert not policy.affordance(np.zeros((256, 256), np.float32)).any()


def test_a_tactile_network_rejects_millimetres():
    with pytest.raises(ValueError, match="divide millimetres by 1000"):
        Perception("edge").edge(np.full((24, 32), 0.3))
