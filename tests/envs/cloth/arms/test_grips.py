"""Clamp slip and tearing under tension, and the count of releases."""

import numpy as np
import pytest
from kinematic_backend import make_kinematic_env
from towel_starts import reset_with_top_edge_clamped

from touchgym.envs.cloth.arms import physics as physics_module
from touchgym.specs.workcell_geometry import HOME_POSITIONS

CLAMP_ACTION = -np.eye(14)[6] - np.eye(14)[13]
PULL_ACTION = CLAMP_ACTION - np.eye(14)[0] + np.eye(14)[7]


@pytest.mark.parametrize(("left_offset", "right_offset"), [(0.01, 0.29), (0.07, 0.23)])
def test_a_clamp_slips_when_the_grippers_pull_apart(monkeypatch, left_offset, right_offset):
    env, _ = reset_with_top_edge_clamped(monkeypatch, left_offset, right_offset)
    physics = env.unwrapped.backend.physics
    assert physics.is_gripping(0) and physics.is_gripping(1)
    for _ in range(20):
        observation, *_, info = env.step(PULL_ACTION)
        assert not info["failure"]
    assert physics.positions[1, 0] - physics.positions[0, 0] > 0.55
    assert not (physics.is_gripping(0) and physics.is_gripping(1))
    assert np.ptp(observation["privileged"][:, 0]) < 0.43  # the towel's diagonal


def test_cloth_that_cannot_slip_ends_the_episode_as_torn(monkeypatch):
    monkeypatch.setattr(physics_module, "MAX_CLAMP_FORCE", np.inf)
    env, _ = reset_with_top_edge_clamped(monkeypatch, 0.07, 0.23)
    for _ in range(20):
        observation, reward, terminated, _, info = env.step(PULL_ACTION)
        if terminated:
            break
    assert (terminated, reward, info["failure"]) == (True, 0, "torn")
    assert observation in env.observation_space


def test_opening_the_last_clamp_on_cloth_is_one_restart(monkeypatch):
    env, _ = reset_with_top_edge_clamped(monkeypatch, 0.01, 0.29)
    right_open_action = CLAMP_ACTION + 2 * np.eye(14)[13]
    assert [env.step(right_open_action)[-1]["restarts"] for _ in range(12)] == [0] * 12
    assert [env.step(-CLAMP_ACTION)[-1]["restarts"] for _ in range(15)][-1] == 1


def step_with_grips(env, grips, is_holding, step_count=3):
    action = np.zeros(14)
    action[6::7] = grips
    env.backend.is_holding = np.array(is_holding)
    return [env.step(action)[-1] for _ in range(step_count)][-1]


@pytest.mark.parametrize(
    ("height", "closed_grips", "released_grips", "expected_restarts"),
    [
        (0.02, (1, -1), (1, 1), 4),
        (0.02, (-1, -1), (-1, 1), 4),
        (0.02, (1, -1), (1, -1), 4),
        (0.5, (1, 0), (1, 1), 4),
        (0.02, (1, 0), (1, 1), 0),
    ],
    ids=["opened", "other gripper clamped on air", "slipped out", "lifted without a clamp", "only touched"],
)
def test_the_fourth_release_of_cloth_ends_the_episode(height, closed_grips, released_grips, expected_restarts):
    env = make_kinematic_env([HOME_POSITIONS[0], (0.25, 0, height)])
    env.reset()
    for _ in range(4):
        assert not step_with_grips(env, closed_grips, (False, True))["failure"]
        info = step_with_grips(env, released_grips, (False, False))
    assert info["restarts"] == expected_restarts
    assert info["failure"] == ("dropped" if expected_restarts else "")


def test_a_momentary_loss_of_contact_is_not_a_release():
    env = make_kinematic_env()
    env.reset()
    for is_held in (True, False) * 5:
        assert step_with_grips(env, (1, -1), (False, is_held), step_count=2)["restarts"] == 0
