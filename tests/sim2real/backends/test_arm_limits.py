"""The UR5s' link and joint limits on the real backend."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLOTH, UNFOLD, write_lab_file
from kinematic_backend import get_joints, make_kinematic_env
from ur5_oracle import JOINT_LIMITS, Ur5Oracle

from touchgym.envs.cloth.arms.motion_limits import Workcell
from touchgym.envs.cloth.arms.options import UnfoldOptions
from touchgym.envs.cloth.options import GraspOptions
from touchgym.envs.cloth.pleats import sample_drape_start
from touchgym.errors import RobotStopped
from touchgym.sim2real.backends import clearance
from touchgym.sim2real.devices import ArmState
from touchgym.sim2real.lab import load_lab
from touchgym.sim2real.rehearsal.cloth import MockClothHardware
from touchgym.specs import ur5
from touchgym.specs.cloth_gripper import ARM_ANGULAR_SPEED, ARM_SPEED, CONTROL_PERIOD, MAX_WIDTH
from touchgym.specs.workcell_geometry import DOWN, HOME_POSITIONS

OPEN_ACTION = np.tile([0, 0, 0, 0, 0, 0, 1.0], 2)
WIDTHS = np.full(2, MAX_WIDTH)


def run_until_terminated(env, actions):
    for action in actions:
        *_, terminated, _, info = env.step(action)
        if terminated:
            return info
    raise AssertionError("the episode did not terminate")


def test_a_link_stops_above_the_table_for_the_same_reason_as_in_simulation():
    def generate_actions(get_height):
        while get_height() > 0.03:
            yield OPEN_ACTION - min(1, 10 * (get_height() - 0.02)) * np.eye(14)[2]
        yield from [OPEN_ACTION - np.eye(14)[4]] * 51

    simulated = make_kinematic_env()
    simulated.reset()
    expected_info = run_until_terminated(simulated, generate_actions(lambda: simulated.backend.physics.positions[0, 2]))
    oracle = Ur5Oracle()
    with MockClothHardware(GraspOptions(), "episodes") as hardware, gym.make(UNFOLD, lab=hardware.site) as env:
        env.reset()
        info = run_until_terminated(env, generate_actions(lambda: hardware.physics.positions[0, 2]))
        hardware.clock.sleep(0.5)
        oracle.set_joints(get_joints(env))
        oracle.follow_poses(hardware.physics.positions, hardware.physics.rotations, WIDTHS)
    assert info["failure"] == expected_info["failure"] == "link_collision"
    assert "cloth.left.arm would collide with the table" in info["detail"]
    assert 0 < oracle.compute_min_distance() < 0.04


def test_a_reset_that_an_obstacle_blocks_is_refused_before_any_motion():
    low, high = [-0.1, -0.1, 0.0], [-0.08, 0.1, 0.62]  # between the left gripper and where it holds the towel
    changes = {"cloth.obstacles": [{"low": low, "high": high}]}
    with MockClothHardware(GraspOptions(), "episodes", changes) as hardware, gym.make(CLOTH, lab=hardware.site) as env:
        initial_positions = hardware.physics.positions.copy()
        with pytest.raises(RobotStopped, match=r"cloth.left.arm would collide with obstacles\[0\]"):
            env.reset(seed=0)
        hardware.clock.sleep(0.3)
        assert hardware.physics.positions == pytest.approx(initial_positions, abs=1e-6)


def read_oracle_state(oracle, arm):
    tool = oracle.data.body(("left tool", "right tool")[arm])
    joints = oracle.data.qpos[6 * arm : 6 * arm + 6].copy()
    return ArmState(tool.xpos.copy(), tool.xmat.reshape(3, 3).copy(), np.zeros(3), joints=joints)


def test_arms_with_other_bases_and_tools_stop_in_time_after_any_stall():
    """After each sequence of commands, the last stays in force for the reaction time, and then the arms brake."""
    bases = [(-0.6, 0.1, 0.1), (0.55, -0.2, 0.2)]
    yaws = (0.7, -2.0)
    obstacle = ((-0.1, 0.1, 0.0), (0.1, 0.3, 0.5))
    oracle = Ur5Oracle(bases, yaws, tool_length=0.22, obstacles=[obstacle])
    lab = load_lab(write_lab_file()).get_bench("cloth")
    configs = [
        replace(lab.left.arm, position=np.array(b), yaw=yaw, tool=0.22) for b, yaw in zip(bases, yaws, strict=True)
    ]
    trackers = [clearance.ArmTracker(f"arm {index}", config, index) for index, config in enumerate(configs)]
    starts = [ArmState(np.array([x, -0.05, 0.1]), DOWN, np.zeros(3)) for x in (-0.17, 0.17)]
    initial_joints = [
        tracker.get_configuration(state, MAX_WIDTH).joints for tracker, state in zip(trackers, starts, strict=True)
    ]

    def measure_workcell():
        arms = [
            tracker.get_configuration(read_oracle_state(oracle, arm), MAX_WIDTH) for arm, tracker in enumerate(trackers)
        ]
        return Workcell(tuple(arms), np.reshape(obstacle, (1, 6)))

    def move_oracle(twists, duration):
        arms = measure_workcell().predict(twists, WIDTHS, duration).arms
        positions = np.array([arm.position for arm in arms])
        oracle.follow_poses(positions, np.array([arm.rotation for arm in arms]), WIDTHS)
        assert oracle.compute_min_distance() > 0
        assert (np.abs(oracle.data.qpos) < JOINT_LIMITS).all()

    rng = np.random.default_rng(0)
    slowed_count = 0
    for _ in range(30):
        oracle.set_joints(initial_joints)
        command = rng.uniform(-1, 1, (2, 6)) * np.repeat([ARM_SPEED, ARM_ANGULAR_SPEED], 3)
        speeds = [0.0]
        twists = np.zeros((2, 6))
        for _ in range(rng.integers(3, 30)):
            try:
                twists = clearance.limit_twists(
                    measure_workcell(), command, WIDTHS, lab.limits, (ARM_SPEED, ARM_ANGULAR_SPEED)
                )
            except RobotStopped:
                break
            move_oracle(twists, CONTROL_PERIOD)
            speeds.append(np.linalg.norm(twists[:, 3:], axis=1).max())
        slowed_count += speeds[-1] < 0.9 * max(speeds)
        braking_time = speeds[-1] / clearance.DECELERATION
        for _ in range(5):
            move_oracle(twists, (clearance.REACTION_TIME - CONTROL_PERIOD + braking_time / 2) / 5)
    assert slowed_count >= 10


def make_tracker_and_state(link_offsets):
    config = load_lab(write_lab_file()).get_bench("cloth").left.arm
    joints = ur5.solve_inverse_kinematics(0, HOME_POSITIONS[0], DOWN)
    link_poses = ur5.compute_link_poses(ur5.make_base_pose(config.position), joints, link_offsets)
    position = ur5.compute_tool_position(link_poses, config.tool)
    return clearance.ArmTracker("cloth.left.arm", config, 0), ArmState(position, DOWN, np.zeros(3), joints=joints)


@pytest.mark.parametrize("link_offsets", [ur5.LINK_OFFSETS, ur5.E_SERIES_LINK_OFFSETS], ids=["UR5", "UR5e"])
def test_the_arm_model_is_identified_from_the_joints_and_a_mismatch_is_refused(link_offsets):
    tracker, state = make_tracker_and_state(link_offsets)
    assert tracker.get_configuration(state, MAX_WIDTH).model.link_offsets == link_offsets
    with pytest.raises(RobotStopped, match=r"do not match a UR5 or UR5e with tool = 0\.15 m"):
        tracker.get_configuration(replace(state, position=np.add(state.position, (0.1, 0, 0))), MAX_WIDTH)


def test_a_driver_without_joint_angles_is_checked_as_a_ur5_with_its_reported_links():
    tracker, state = make_tracker_and_state(ur5.LINK_OFFSETS)
    skeleton = np.array([(-0.25, 0.4, 0.9), (-0.25, 0, 0.7)])
    arm = tracker.get_configuration(ArmState(state.position, DOWN, np.zeros(3), skeleton, wrist=-2.7), MAX_WIDTH)
    assert np.exp(1j * arm.joints[:5]) == pytest.approx(np.exp(1j * state.joints[:5]))
    assert arm.joints[5] == -2.7
    assert arm.capsules[-1] == pytest.approx([*skeleton.ravel(), clearance.LINK_RADIUS])


def test_a_lab_counts_releases_of_cloth_from_the_measured_widths():
    options = UnfoldOptions(fast_physics=True, substeps=1)  # whose soft pads close through clamped cloth

    def count_restarts(left_grip, right_grip):
        action = left_grip * np.eye(14)[6] + right_grip * np.eye(14)[13]
        return [env.step(action)[-1]["restarts"] for _ in range(28)][-1]

    with MockClothHardware(options, "episodes") as hardware, gym.make(UNFOLD, lab=hardware.site) as env:
        hardware._reset_scene = lambda seed: None  # the towel stays flat on the table
        env.reset()
        assert [count_restarts(-1, -1), count_restarts(1, -1)] == [0, 0]
        physics = hardware.physics
        vertices = (
            np.add(physics.positions[0], (0, 0, 0.005))
            + sample_drape_start(physics.towel, np.random.default_rng(0)).vertices
        )
        physics.reset(vertices, physics.positions.copy(), physics.rotations.copy(), np.array([1.5e-3, 0]))
        hardware._remaining_handover_periods = 6
        assert [count_restarts(-1, -1), count_restarts(1, -1)] == [0, 1]
