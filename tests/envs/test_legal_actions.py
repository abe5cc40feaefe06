"""No action inside the action space raises, however extreme or persistent, even after the episode has ended."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLOTH, NO_IMAGE_OPTIONS, USB, run_expert_until

from touchgym.data.grasp_actions import grasp_action


def get_corner_actions(space):
    return [np.array(corner) for corner in itertools.product(*zip(space.low, space.high, strict=True))]


def step_and_validate(env, action):
    assert action in env.action_space
    observation, reward, *_ = env.step(action)
    assert observation in env.observation_space
    assert np.isfinite(reward)
    return observation


@pytest.mark.parametrize("action_mode", ["delta", "absolute"])
def test_usb_holds_each_corner_action_with_the_plug_in_the_port(action_mode):
    env = gym.make(USB, action_mode=action_mode, start="grasped", reward="dense", privileged=True, **NO_IMAGE_OPTIONS)
    for seed, action in enumerate(get_corner_actions(env.action_space)):
        run_expert_until(env, seed, lambda plug: plug.depth > 0.004)
        for _ in range(40):
            step_and_validate(env, action)


def test_usb_alternates_between_corner_actions_past_the_time_limit():
    env = gym.make(USB, action_noise=0.05, randomize="held-out", privileged=True, **NO_IMAGE_OPTIONS)
    rng = np.random.default_rng(0)
    env.reset(seed=0)
    for action in rng.choice(get_corner_actions(env.action_space), 80):
        for _ in range(5):
            step_and_validate(env, action)


@pytest.mark.parametrize("judge", [None, lambda frames: float(np.clip(frames.max(), 0, 1))], ids=["labels", "touch"])
def test_edge_grasp_accepts_corner_actions_and_the_boundary_of_the_reach_mask(judge):
    size = (48, 80)
    env = gym.make(CLOTH, domain="target", randomize="held-out", image_size=size, judge=judge)
    observation, _ = env.reset(seed=0)
    grasp_count = 0
    for action in get_corner_actions(env.action_space) * 3:
        observation = step_and_validate(env, action)
        for index in (0, -1):
            pixels = np.argwhere(observation["reach_mask"])
            if len(pixels):
                observation = step_and_validate(env, grasp_action(*pixels[index], size))
                grasp_count += 1
    assert grasp_count > 24
