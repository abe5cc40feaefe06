import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack
from torch import nn

from touchgym.policies.sb3 import ImageExtractor


class RandomObservationEnv(gym.Env):
    action_space = Box(-1, 1, (2,))
    observation_space = Dict(
        depth=Box(0, 4, (40, 24)),
        privileged=Box(-1, 1, (20, 3)),
        state=Box(-1, 1, (5,)),
        tactile=Box(0, 255, (16, 16, 3), np.uint8),
        tactile_field=Box(-np.inf, np.inf, (16, 20, 3)),
    )

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action[0]), False, False, {}


@pytest.mark.parametrize("frame_count", [1, 2])
def test_depth_fields_and_small_images_pass_through_convolutions(frame_count):
    env = VecFrameStack(DummyVecEnv([RandomObservationEnv]), frame_count)
    policy_kwargs = {"features_extractor_class": ImageExtractor, "features_extractor_kwargs": {"image_features": 10}}
    model = PPO("MultiInputPolicy", env, policy_kwargs=policy_kwargs, n_steps=4, batch_size=4, n_epochs=1, seed=0)
    model.learn(4).save("model")
    input_channels = {
        key: next((layer.in_channels for layer in extractor.modules() if isinstance(layer, nn.Conv2d)), None)
        for key, extractor in model.policy.features_extractor.extractors.items()
    }
    stacked = 3 * frame_count
    assert input_channels == {
        "depth": 1,
        "privileged": None,
        "state": None,
        "tactile": stacked,
        "tactile_field": stacked,
    }
    assert model.policy.features_dim == 3 * 10 + (60 + 5) * frame_count
    obs = env.reset()
    expected_action, _ = model.predict(obs, deterministic=True)
    assert np.array_equal(PPO.load("model").predict(obs, deterministic=True)[0], expected_action)
