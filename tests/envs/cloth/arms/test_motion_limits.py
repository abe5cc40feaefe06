import re
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import SLIDE
from kinematic_backend import get_joints, get_workcell, make_kinematic_env
from ur5_oracle import JOINT_LIMITS, Ur5Oracle

import touchgym
from touchgym.policies.unfolding.motions import apply_yaw
from touchgym.specs.cloth_gripper import CONTROL_PERIOD
from touchgym.specs.workcell_geometry import DOWN, HOME_POSITIONS, RIGHTWARD

OPEN_ACTION = np.tile([0, 0, 0, 0, 0, 0, 1.0], 2)


def repeat_until_terminated(env, action):
    for _ in range(400):
        *_, terminated, _, info = env.step(action)
        if terminated:
            return info
    raise AssertionError("the episode did not terminate")


def sample_action(rng):
    """Return a dense or a sparse action, with each arm's grip anywhere in its range."""
    action = rng.uniform(-1, 1, (2, 7))
    action[:, :6] *= rng.random((2, 6)) < rng.choice([0.2, 1.0])
    return action.ravel()


def test_10000_random_actions_cause_no_collision_and_exceed_no_joint_limit():
    rng = np.random.default_rng(0)
    oracle = Ur5Oracle()
    start_positions = [HOME_POSITIONS, [(-0.25, 0, 0.04), (0.25, 0, 0.04)], [(-0.1, 0, 0.3), (0.1, 0, 0.3)]]
    envs = [make_kinematic_env(positions) for positions in start_positions]
    details = set()
    min_distance = np.inf
    terminated = True
    for _ in range(10_000):
        if terminated:
            env = envs[rng.integers(len(envs))]
            env.reset()
            oracle.set_joints(get_joints(env))
            change_probability = rng.choice([0.0, 0.03, 0.03, 0.3])
            action = sample_action(rng)
        if rng.random() < change_probability or not action.reshape(2, 7)[:, :6].any():
            action = sample_action(rng)
        *_, terminated, _, info = env.step(action)
        details.add(info.get("detail", ""))
        physics = env.backend.physics
        joint_steps = oracle.follow_poses(physics.positions, physics.rotations, physics.widths)
        min_distance = min(min_distance, oracle.compute_min_distance())
        assert min_distance > -1e-5
        assert (np.abs(oracle.data.qpos) < JOINT_LIMITS).all()
        assert np.abs(joint_steps).max() / CONTROL_PERIOD < np.pi + 0.01
        assert oracle.data.qpos == pytest.approx(get_joints(env).ravel(), abs=1e-3)
    assert min_distance < 0.003  # the check does not keep the arms far from everything
    for cause in ("the table", "left arm .* right arm", "its own", "would turn at", "of its limit", "workspace"):
        assert any(re.search(cause, detail) for detail in details), cause


def test_pitching_a_low_gripper_terminates_before_a_link_reaches_the_table():
    env = make_kinematic_env([(-0.25, 0, 0.024), HOME_POSITIONS[1]])
    env.reset()
    info = repeat_until_terminated(env, OPEN_ACTION - np.eye(14)[4])
    oracle = Ur5Oracle()
    oracle.set_joints(get_joints(env))
    assert info["failure"] == "link_collision"
    assert "of the left arm would collide with the table" in info["detail"]
    assert 0 < oracle.compute_min_distance() < 0.03


@pytest.mark.parametrize("direction", [1, -1])
def test_joint_angles_are_tracked_over_more_than_one_turn(direction):
    env = make_kinematic_env()
    env.reset()
    info = repeat_until_terminated(env, OPEN_ACTION + direction * np.eye(14)[5])
    assert info["failure"] == "unreachable"
    assert "wrist 3 joint of the left arm" in info["detail"]
    assert 6.0 < -direction * get_joints(env)[0, 5] < 2 * np.pi


def test_a_slow_approach_to_the_wrist_singularity_terminates():
    env = make_kinematic_env([(-0.1, -0.1, 0.8), HOME_POSITIONS[1]], [apply_yaw(RIGHTWARD, -0.8), DOWN])
    env.reset()
    info = repeat_until_terminated(env, OPEN_ACTION - 0.2 * np.eye(14)[5])
    assert info["detail"] == "the left arm would be too near its wrist singularity"
    assert 0.1 <= abs(np.sin(get_joints(env)[0, 4])) < 0.13


def test_a_finger_is_not_opened_into_the_table():
    tilted = np.array([(0, 0, 1), (0.6, 0.8, 0), (-0.8, 0.6, 0)])
    env = make_kinematic_env([(-0.25, 0, 0.02), HOME_POSITIONS[1]], [tilted, DOWN])
    env.reset()
    assert not env.step(np.zeros(14))[2]
    assert env.step(OPEN_ACTION)[-1]["failure"] == "link_collision"
    assert env.backend.last_command.widths[0] == 0


def test_an_arm_that_is_too_near_an_obstacle_may_only_retreat():
    env = make_kinematic_env()
    env.reset()
    workcell = replace(get_workcell(env), obstacles=np.array([(-0.3, -0.1, 0.0, -0.2, 0.1, 0.53)]))
    upward = np.outer([1, 0], [0, 0, 0.1, 0, 0, 0])
    widths = np.full(2, 0.04)
    assert workcell.margins.min() < 0
    assert workcell.find_violation(upward, widths) is None
    assert workcell.find_violation(0 * upward, widths) is None
    assert workcell.find_violation(-upward, widths).detail.endswith("left arm would collide with obstacles[0]")


def test_commands_that_are_delayed_by_latency_are_included_in_the_check():
    randomization = touchgym.Randomization(latency=(0.09, 0.09))
    env = gym.make(SLIDE, randomize=randomization)
    env.reset(seed=0)
    for _ in range(4):
        env.step([1, 0, 0, 0])
    predicted = get_workcell(env).arms[1].position
    for _ in range(3):
        env.step([0, 0, 0, 0])
    assert env.unwrapped.backend.physics.positions[1] == pytest.approx(predicted, abs=1e-4)
