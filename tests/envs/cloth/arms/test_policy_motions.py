"""The shipped unfolding motions satisfy the arms' limits, over the range of points that the cloth can present."""

import itertools

import numpy as np
import pytest
from kinematic_backend import get_joints, make_kinematic_env

from touchgym.policies.unfolding import corner_grasp, depth_features, edge_search, holding, picking
from touchgym.policies.unfolding.motions import CLAMP_WIDTH, Z_AXIS, ArmCommander, Pose
from touchgym.specs.workcell_geometry import DOWN, HANG_POSITION, LEFT, RIGHT


def make_runner(env):
    """Return `ArmCommander`, and a function that executes its actions and fails if one violates a limit."""
    arms = ArmCommander()
    arms.obs, _ = env.reset()

    def run_actions(actions):
        for action in actions:
            arms.obs, *_, info = env.step(action)
            assert not info["failure"], info

    return arms, run_actions


@pytest.mark.parametrize("slant", [-1.0, 1.0])
def test_edge_grasps_and_slides_violate_no_limit(slant):
    env = make_kinematic_env(
        [HANG_POSITION, holding.RIGHT_STANDBY_POSE.position], [DOWN, holding.RIGHT_STANDBY_POSE.rotation]
    )
    arms, run_actions = make_runner(env)
    for point in np.array(list(itertools.product((0.03, 0.12), (-0.06, 0.06), (0.32, 0.47)))):
        goal = edge_search.make_grasp_pose(point, slant)
        slide_end = point * (0.7, 0.7, 0) + 0.29 * Z_AXIS
        for pose in (goal.offset_forward(-0.06), goal, Pose(slide_end, goal.rotation)):
            run_actions(arms.move_to({RIGHT: pose}))
        run_actions(edge_search.retract_gripper(arms))


@pytest.mark.parametrize(
    ("tip", "tip_yaw"), [((0, 0, 0.12), -1.5), ((-0.17, 0.05, 0.25), 1.5), ((0.1, -0.08, 0.33), 1.1)]
)
def test_repeated_corner_grasps_violate_no_limit_and_restore_the_wrist_angles(monkeypatch, tip, tip_yaw):
    env = make_kinematic_env()
    arms, run_actions = make_runner(env)
    initial_joints = get_joints(env)
    grasp_results = iter([False, False, False, True])

    def grasp_on_fourth_attempt(arms, arm):
        yield arms.make_action()
        return next(grasp_results)

    monkeypatch.setattr(corner_grasp, "close_and_clamp", grasp_on_fourth_attempt)
    monkeypatch.setattr(
        depth_features, "find_lowest_tip", lambda *arguments: depth_features.GraspPoint(np.array(tip), tip_yaw)
    )
    monkeypatch.setattr(depth_features, "is_hanging", lambda *arguments: True)
    monkeypatch.setattr(depth_features, "backproject_depth", lambda depth: np.array([tip]))
    run_actions(arms.move_to({RIGHT: Pose(HANG_POSITION, DOWN), LEFT: holding.LEFT_STANDBY_POSE}))
    run_actions(corner_grasp.grasp_corner(arms))
    arms.widths[LEFT] = CLAMP_WIDTH
    run_actions(holding.drop_towel(arms))
    assert get_joints(env) == pytest.approx(initial_joints, abs=0.05)


@pytest.mark.parametrize(("center", "yaw"), [((0.06, 0.05), 0.78), ((-0.06, -0.05), 0.0)])
def test_gathering_a_flat_towel_violates_no_limit(center, yaw):
    angles = yaw + np.arange(4) * np.pi / 2
    corners = np.column_stack([center + 0.23 * np.column_stack([np.cos(angles), np.sin(angles)]), np.zeros(4)])
    arms, run_actions = make_runner(make_kinematic_env())
    run_actions(picking._gather_towel(arms, corners[corners[:, 0].argmin()], corners[corners[:, 0].argmax()]))
    assert arms.get_pose(RIGHT).position[2] > 0.15


@pytest.mark.parametrize("yaw", [-picking.MAX_GATHERING_YAW, 0.0, picking.MAX_GATHERING_YAW])
def test_sweeping_for_a_hidden_towel_violates_no_limit(yaw):
    offset = picking.SWEEP_RADIUS * np.array([np.cos(yaw), np.sin(yaw), 0])
    arms, run_actions = make_runner(make_kinematic_env())
    run_actions(picking._gather_towel(arms, -offset, offset))
    assert arms.get_pose(RIGHT).position[2] > 0.15
