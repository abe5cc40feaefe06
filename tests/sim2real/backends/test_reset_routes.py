import numpy as np
import pytest

from touchgym.envs.cloth.arms.arm_model import REFERENCE_JOINTS
from touchgym.envs.cloth.arms.workspace import solve_workcell
from touchgym.errors import RobotStopped
from touchgym.policies.unfolding import edge_search, holding
from touchgym.policies.unfolding.motions import Pose, apply_yaw, compute_velocities_toward
from touchgym.sim2real.backends.clearance import limit_twists
from touchgym.sim2real.backends.reset_routes import OPEN_WIDTHS, WRIST_CENTER_ANGLES, RoutePlanner
from touchgym.sim2real.lab import Limits
from touchgym.specs.workcell_geometry import DOWN, HANG_POSITION, HOME_POSITIONS, WORKSPACE_HIGH, WORKSPACE_LOW

GOALS = {arm: Pose(position, DOWN) for arm, position in enumerate(HOME_POSITIONS)}
LIMITS = Limits(low=WORKSPACE_LOW, high=WORKSPACE_HIGH, speed=0.3, force=60)
PLANNER = RoutePlanner(GOALS, LIMITS, WRIST_CENTER_ANGLES)
RIGHT_POSES = [
    holding.RIGHT_STANDBY_POSE,
    *(edge_search.make_grasp_pose(np.array([0.06, 0, 0.35]), yaw) for yaw in (-1, 1)),
]
SPEEDS = (0.16, 0.8)  # twice a reset's, on the same paths
PERIOD = 1 / 30


def make_workcell(right_pose, left_yaw):
    """The left arm holds a towel, and has turned it by `left_yaw`."""
    joints = REFERENCE_JOINTS.copy()
    joints[0, -1] -= left_yaw
    rotations = np.array([apply_yaw(DOWN, left_yaw), right_pose.rotation])
    return solve_workcell(np.array([HANG_POSITION, right_pose.position]), rotations, OPEN_WIDTHS, joints)


def execute_route(workcell, route):
    """Pass each command through the real backend's limits, which raise RobotStopped, and solve the joints anew."""
    for goals in route:
        while True:
            poses = [Pose(arm.position, arm.rotation) for arm in workcell.arms]
            if (twists := compute_velocities_toward(goals, poses, *SPEEDS)) is None:
                break
            arms = workcell.predict(
                limit_twists(workcell, twists, OPEN_WIDTHS, LIMITS, SPEEDS), OPEN_WIDTHS, PERIOD
            ).arms
            positions, rotations, joints = (
                np.array([getattr(arm, name) for arm in arms]) for name in ("position", "rotation", "joints")
            )
            workcell = solve_workcell(positions, rotations, OPEN_WIDTHS, joints)
    return workcell


@pytest.mark.parametrize(("right_pose", "left_yaw"), list(zip(RIGHT_POSES, (0.0, 6.0, 3.0), strict=True)))
def test_a_route_from_an_interrupted_unfolding_reaches_the_start_with_unwound_wrists(right_pose, left_yaw):
    workcell = make_workcell(right_pose, left_yaw)
    final = execute_route(workcell, PLANNER.plan_route(workcell))
    assert np.array([arm.position for arm in final.arms]) == pytest.approx(HOME_POSITIONS, abs=1e-3)
    assert [arm.joints[-1] for arm in final.arms] == pytest.approx(WRIST_CENTER_ANGLES, abs=np.pi)


def test_a_direct_route_is_preferred():
    assert len(PLANNER.plan_route(make_workcell(Pose(HOME_POSITIONS[1] - 0.05, DOWN), 1.0))) == 1


def test_a_start_outside_the_limits_is_refused():
    limits = Limits(low=WORKSPACE_LOW, high=np.minimum(WORKSPACE_HIGH, (0.1, 1, 1)), speed=0.3, force=60)
    workcell = make_workcell(Pose(HOME_POSITIONS[1] - 0.05, DOWN), 0.0)
    with pytest.raises(RobotStopped, match=r"start is outside cloth\.limits"):
        RoutePlanner(GOALS, limits, WRIST_CENTER_ANGLES).plan_route(workcell)
