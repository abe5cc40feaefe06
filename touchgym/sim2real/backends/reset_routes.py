"""Routes to the arms' start poses, chosen by predicting each one's limits before any of it is commanded."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from touchgym.envs.cloth.arms.arm_model import REFERENCE_JOINTS, ArmConfiguration
from touchgym.envs.cloth.arms.motion_limits import Violation, Workcell
from touchgym.errors import RobotStopped
from touchgym.policies.unfolding.motions import Pose, compute_velocities_toward
from touchgym.sim2real.backends.hardware_session import RESET_ANGULAR_SPEED, RESET_SPEED
from touchgym.sim2real.lab import Limits
from touchgym.specs import ur5
from touchgym.specs.cloth_gripper import MAX_WIDTH

Goals = Mapping[int, Pose]  # by arm index
Route = list[Goals]

WRIST_CENTER_ANGLES = REFERENCE_JOINTS[:, -1]
MAX_WRIST_OFFSET = 1.2 * np.pi  # rad from its center after a reset
MAX_JOINT_INCREMENT = 0.6  # rad between the waypoints of a route in joint space
SAMPLE_PERIOD = 0.125  # s between predictions; at the speeds of a reset, that is 10 mm or 0.05 rad
SPEED_SAFETY_FACTOR = 2.5  # on the joint speeds, which rejects a route that passes near a singularity
OPEN_WIDTHS = np.full(2, MAX_WIDTH)


@dataclass(frozen=True)
class RoutePlanner:
    goals: Goals
    limits: Limits
    wrist_centers: np.ndarray  # rad, by arm index

    def plan_route(self, workcell: Workcell) -> Route:
        """Return the first route to `goals` that violates no limit and leaves no wrist wound up.

        If there is none, return the direct one, or raise RobotStopped with the limit that it would violate.
        """
        for route, final in self._list_valid_routes(workcell):
            if all(map(self._is_inside_limits, route)) and not self.find_wound_arms(final):
                return route
        if not self._is_inside_limits(self.goals):
            raise RobotStopped("blocked", "the arms' start is outside cloth.limits")
        if isinstance(result := _predict_route(workcell, [self.goals], speed_factor=1.0), Violation):
            raise RobotStopped(result.reason, f"on the way to the arms' start, {result.detail}")
        return [self.goals]

    def find_wound_arms(self, workcell: Workcell) -> list[int]:
        offsets = [arm.joints[-1] for arm in workcell.arms] - self.wrist_centers
        return [index for index in self.goals if abs(offsets[index]) > MAX_WRIST_OFFSET]

    def _is_inside_limits(self, goals: Goals) -> bool:
        return all(self.limits.contains_point(pose.position, 0) for pose in goals.values())

    def _list_valid_routes(self, workcell: Workcell) -> Iterator[tuple[Route, Workcell]]:
        """Yield each route that violates no limit of the arms, in order of preference, with its final workcell."""
        if isinstance(final := _predict_route(workcell, [self.goals]), Workcell):
            yield [self.goals], final
        translation = {index: Pose(goal.position, workcell.arms[index].rotation) for index, goal in self.goals.items()}
        translated = _predict_route(workcell, [translation])  # so that the grippers turn far from the table
        for prefix, start in (([translation], translated), ([], workcell)):
            if isinstance(start, Workcell):
                route = self._interpolate_joints(start)
                if isinstance(final := _predict_route(start, route), Workcell):
                    yield [*prefix, *route], final

    def _interpolate_joints(self, workcell: Workcell) -> Route:
        """Return waypoints along a line in joint space, which passes no singularity and unwinds each wrist."""
        changes = {}
        for index, goal in self.goals.items():
            arm = workcell.arms[index]
            reference = np.append(arm.joints[:-1], self.wrist_centers[index])
            goal_joints = arm.model.solve_joints(goal.position, goal.rotation, reference)
            if goal_joints is None:
                return [self.goals]
            changes[index] = goal_joints - arm.joints
        segment_count = math.ceil(np.abs(list(changes.values())).max() / MAX_JOINT_INCREMENT)
        waypoints: Route = [
            {index: _compute_pose(workcell.arms[index], fraction * change) for index, change in changes.items()}
            for fraction in np.linspace(0, 1, segment_count + 1)[1:-1]
        ]
        return [*waypoints, self.goals]


def _compute_pose(arm: ArmConfiguration, joint_change: np.ndarray) -> Pose:
    link_poses = arm.model.compute_link_poses(arm.joints + joint_change)
    rotation = link_poses[-1, :3, :3] @ arm.link_poses[-1, :3, :3].T @ arm.rotation
    return Pose(ur5.compute_tool_position(link_poses, arm.model.tool_length), rotation)


def _predict_route(workcell: Workcell, route: Route, speed_factor: float = SPEED_SAFETY_FACTOR) -> Workcell | Violation:
    """Return the workcell at the end of `route`, or the first limit that it violates."""
    for goals in route:
        while (twists := _compute_twists(workcell, goals)) is not None:
            predicted = workcell.predict(twists, OPEN_WIDTHS, SAMPLE_PERIOD)
            position_violation = predicted.find_position_violation(workcell)
            if violation := position_violation or workcell.find_violation(speed_factor * twists, OPEN_WIDTHS):
                return violation
            workcell = predicted
    return workcell


def _compute_twists(workcell: Workcell, goals: Goals) -> np.ndarray | None:
    poses = [Pose(arm.position, arm.rotation) for arm in workcell.arms]
    return compute_velocities_toward(goals, poses, RESET_SPEED, RESET_ANGULAR_SPEED)
