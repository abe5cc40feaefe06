from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import UNFOLD
from scipy.spatial import KDTree

from touchgym.policies.unfolding.depth_features import backproject_depth
from touchgym.studies.rollout.episode_loop import run_episode

OPEN_ACTION = np.tile([0, 0, 0, 0, 0, 0, 1.0], 2)


@pytest.fixture(scope="module")
def env():
    return gym.make(UNFOLD, privileged=True, render_mode="rgb_array")


def test_the_towel_starts_crumpled_and_its_depth_backprojects_onto_it(env):
    obs, _ = env.reset(seed=0)
    vertices = obs["privileged"]
    assert obs in env.observation_space
    assert env.render().std() > 20
    assert 0 < vertices[:, 2].min() < 0.003
    assert 0.015 < vertices[:, 2].max() < 0.12
    assert KDTree(vertices).query(backproject_depth(obs["depth"]))[0].max() < 0.02


def test_an_arm_is_stopped_before_it_leaves_its_reach(env):
    steps = list(run_episode(env, lambda obs: OPEN_ACTION + np.eye(14)[9], 0))
    assert steps[-1].outcome == "unreachable"
    assert steps[-1].obs["state"] == pytest.approx(steps[-2].obs["state"], abs=1e-5)


def test_pinches_without_cloth_are_not_restarts(env):
    env.reset(seed=0)
    infos = [env.step(OPEN_ACTION * sign)[-1] for sign in np.repeat((-1, 1) * 4, 4)]
    assert {(info["restarts"], info["failure"]) for info in infos} == {(0, "")}


@pytest.mark.parametrize(
    ("right_uv", "separation", "height", "expected"),
    [
        ((0.01, 0.29), 0.28, 0.55, True),
        ((0.29, 0.01), 0.28, 0.55, True),
        ((0.01, 0.29), 0.2, 0.55, False),
        ((0.01, 0.29), 0.28, 0.1, False),
        ((0.01, 0.24), 0.23, 0.55, False),
        ((0.29, 0.29), 0.4, 0.55, False),
        ((np.nan, np.nan), 0.28, 0.55, False),
    ],
    ids=["edge along v", "edge along u", "slack", "on the floor", "short of the corner", "opposite corners", "empty"],
)
def test_success_is_two_adjacent_corners_held_taut(env, monkeypatch, right_uv, separation, height, expected):
    env.reset(seed=0)
    task = env.unwrapped
    positions = np.array([(0, 0, height), (separation, 0, height)])
    grasp_uvs = np.array([(0.01, 0.01), right_uv])
    state = replace(task._episode.backend_state, positions=positions, grasp_uvs=grasp_uvs)
    monkeypatch.setattr(task.backend, "execute", lambda command: state)
    assert [env.step(-OPEN_ACTION)[-1]["is_success"] for _ in range(15)] == [False] * 14 + [expected]
