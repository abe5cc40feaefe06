"""A copied or unpickled env continues exactly like its original."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from helpers import CLOTH, NO_IMAGE_OPTIONS, SLIDE, SMALL_IMAGE_OPTIONS, UNFOLD, USB, run_expert_until, write_lab_file

import touchgym
from touchgym.data.grasp_actions import grasp_action
from touchgym.studies.rollout.episode_loop import run_episode

SMALL_TACTILE = {"tactile_size": (36, 48)}
CONFIGURATIONS = {
    "usb": (USB, SMALL_IMAGE_OPTIONS | {"action_noise": 0.0025, "tactile_field": True, "start": "grasped"}),
    "usb-beadsight": (USB, SMALL_IMAGE_OPTIONS | {"sensor": "beadsight", "start": "grasped"}),
    "edge-grasp": (CLOTH, {"image_size": (64, 64), "max_attempts": None}),
    "slide": (SLIDE, SMALL_TACTILE),
    "unfold": (UNFOLD, SMALL_TACTILE),
}


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


def run_random_steps(env, step_count):
    """The copy of the action space must continue its random stream too."""
    return [env.step(0.3 * env.action_space.sample()) for _ in range(step_count)]


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_a_copy_made_mid_episode_continues_exactly(name):
    env_id, options = CONFIGURATIONS[name]
    env = gym.make(env_id, randomize="train", privileged=True, render_mode="rgb_array", max_episode_steps=12, **options)
    env.reset(seed=3)
    env.action_space.seed(0)
    run_random_steps(env, 4)
    copies = [copy.deepcopy(env), copy_by_pickle(env)]
    expected_frame = env.render()
    expected_steps = run_random_steps(env, 8)
    assert expected_steps[-1][3]  # the time limit
    for env_copy in copies:
        assert env_copy.np_random_seed == 3
        assert np.array_equal(env_copy.render(), expected_frame)
        assert data_equivalence(run_random_steps(env_copy, 8), expected_steps, exact=True)
    assert data_equivalence(copies[0].reset(), env.reset(), exact=True)


@pytest.mark.parametrize("env_id", [USB, CLOTH, SLIDE, UNFOLD])
def test_a_copy_made_before_reset_needs_a_reset(env_id):
    env = gym.make(env_id)
    env_copy = copy_by_pickle(env)
    assert env_copy.spec == env.spec
    assert env_copy.unwrapped.backend is not env.unwrapped.backend
    with pytest.raises(gym.error.ResetNeeded):
        env_copy.unwrapped.step(env.action_space.sample())
    if env_id != UNFOLD:  # its reset takes seconds, and uses the same backend as SLIDE
        assert data_equivalence(env_copy.reset(seed=1), env.reset(seed=1), exact=True)


def test_a_wrapped_copy_made_inside_the_port_finishes_the_episode_exactly():
    env = gym.make(USB, start="grasped", action_noise=0.001, **SMALL_IMAGE_OPTIONS)
    env = gym.wrappers.FrameStackObservation(gym.wrappers.RecordEpisodeStatistics(env), 2)
    run_expert_until(env, 0, lambda plug: plug.depth > 0.003)
    env_copy = copy.deepcopy(env)
    expert = touchgym.expert(env)
    terminated = truncated = False
    while not (terminated or truncated):
        action = expert(None)
        *expected, info = env.step(action)
        *actual, copy_info = env_copy.step(action)
        assert data_equivalence(actual, expected, exact=True)
        terminated, truncated = expected[2:]
    assert copy_info["is_success"]
    assert copy_info["episode"]["l"] == info["episode"]["l"]


@pytest.mark.parametrize("name", ["usb", "edge-grasp", "slide"])
def test_an_expert_copied_with_its_env_controls_the_copy(name):
    env_id, options = CONFIGURATIONS[name]
    env = gym.make(env_id, max_episode_steps=20, **options)
    expert = touchgym.expert(env)
    env.reset(seed=0)
    env_copy, expert_copy = copy.deepcopy((env, expert))
    expected_actions = [step.action for step in run_episode(env, expert, 1)][1:]
    actions = [step.action for step in run_episode(env_copy, expert_copy, 1)][1:]
    assert data_equivalence(actions, expected_actions, exact=True)


def test_a_copy_keeps_its_judge():
    env = gym.make(CLOTH, image_size=(64, 64), judge=lambda frames: 1.0, max_attempts=None)
    observation, _ = env.reset(seed=0)
    rows, columns = np.nonzero(observation["reach_mask"])
    actions = [grasp_action(rows[index], columns[index], (64, 64)) for index in (0, -1)]
    env_copy = copy.deepcopy(env)
    assert [env_copy.step(action)[1] for action in actions] == [1.0, 1.0]


def test_a_real_robot_cannot_be_copied():
    env = gym.make(USB, lab=write_lab_file(), **NO_IMAGE_OPTIONS)
    for copy_function in (copy.deepcopy, pickle.dumps):
        with pytest.raises(TypeError, match="controls a real robot"):
            copy_function(env)


def test_restore_rejects_a_snapshot_of_another_task_and_leaves_the_episode_running():
    envs = [gym.make(USB, **NO_IMAGE_OPTIONS), gym.make(CLOTH, image_size=(64, 64)), gym.make(SLIDE, **SMALL_TACTILE)]
    for env in envs:
        env.reset(seed=0)
    snapshots = [touchgym.snapshot(env) for env in envs]
    for index, env in enumerate(envs):
        reference = copy.deepcopy(env)
        with pytest.raises(ValueError, match=r"the snapshot is from \w+, but env is"):
            touchgym.restore(env, snapshots[index - 1])
        action = np.zeros(env.action_space.shape)
        assert data_equivalence(env.step(action), reference.step(action), exact=True)
    with pytest.raises(ValueError, match="from ClothSlideEnv, but env is ClothUnfoldEnv"):
        touchgym.restore(gym.make(UNFOLD, **SMALL_TACTILE), snapshots[2])
