"""The stage that hangs a lifted towel by a corner."""

import math
from collections.abc import Generator

import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.policies.unfolding import depth_features
from touchgym.policies.unfolding.holding import (
    LEFT_STANDBY_POSE,
    MAX_GRASP_ATTEMPTS,
    RIGHT_STANDBY_POSE,
    RIGHT_VIA_POSE,
    close_and_clamp,
)
from touchgym.policies.unfolding.motions import (
    X_AXIS,
    Z_AXIS,
    ArmCommander,
    Pose,
    Stage,
    apply_yaw,
)
from touchgym.specs.cloth_gripper import MAX_WIDTH
from touchgym.specs.workcell_geometry import (
    DOWN,
    HANG_POSITION,
    LEFT,
    RIGHT,
)

TIP_POSITION = np.array([-0.06, 0.0, 0.36])  # at which the left gripper can point almost straight up
APPROACH_DISTANCE = 0.1  # m
# Nearer its base the left forearm touches the shoulder, and the wrist extends 0.15 m below a level gripper.
MIN_TIP_POSITION = (-0.24, -np.inf, 0.19)
# Piecewise-linear bounds in metres and radians, fitted to the arms' limits.
HOLD_HEIGHTS = (0.55, 0.7, 0.82)
MIN_HOLD_XS = (-0.12, -0.04, 0.07)
MAX_PITCH_BY_X = ((-0.05, 0.0, 0.15), (1.4, 1.2, 0.6))
MAX_PITCH_BY_Z = ((0.2, 0.3, 0.345), (0.0, 0.55, 1.4))
# Radians from DOWN. From this range, the shortest turns to RIGHT_VIA_POSE and DOWN unwind the right wrist.
YAW_RANGE = (-1.8, 3.0)
MIN_SIDE = 0.2  # m; a smaller estimate means that the towel does not hang by a corner


def grasp_corner(arms: ArmCommander) -> Stage:
    """Grasp the lowest tip with the left gripper. It is a corner if the towel then hangs longer than its side."""
    for _ in range(MAX_GRASP_ATTEMPTS):
        if not depth_features.is_hanging(arms.cloth_points, arms.get_pose(RIGHT).position):
            break
        if (yield from _grasp_tip(arms)):
            # The left gripper rises above the right, which keeps the towel from falling over its fingers.
            left_position = HANG_POSITION - 0.1 * X_AXIS
            span = np.linalg.norm(arms.get_pose(LEFT).position - arms.get_pose(RIGHT).position)
            right_position = left_position + 0.9 * span * (0.94 * X_AXIS - 0.34 * Z_AXIS)
            right_goal = Pose(right_position, arms.get_pose(RIGHT).rotation)
            yield from arms.move_to({LEFT: Pose(left_position, DOWN), RIGHT: right_goal})
            yield from arms.set_grip(RIGHT, MAX_WIDTH, 0.4)
            yield from arms.move_to({RIGHT: RIGHT_VIA_POSE})
            yield from arms.move_to({LEFT: Pose(HANG_POSITION, DOWN), RIGHT: RIGHT_STANDBY_POSE})
            yield from arms.wait_until_still()
            return _is_hanging_by_corner(arms.cloth_points)
    return False


def _is_hanging_by_corner(points: np.ndarray) -> bool:
    if not depth_features.is_hanging(points):
        return False
    return depth_features.estimate_side(points) > MIN_SIDE


def _grasp_tip(arms: ArmCommander) -> Stage:
    """Present the towel's tip in the plane between the left fingers, and grasp it from below.

    Level fingers would hold the corner sideways, so that the towel would hang as a closed cone with hidden edges.
    """
    expected_position = yield from _present_tip(arms)
    tip_pose = _find_tip_pose(arms, expected_position)
    approach_position = np.maximum(tip_pose.position - APPROACH_DISTANCE * X_AXIS, MIN_TIP_POSITION)
    approach_pose = Pose(approach_position, tip_pose.rotation)
    yield from arms.move_to({LEFT: approach_pose})
    yield from arms.move_to({LEFT: _find_tip_pose(arms, tip_pose.position)}, 0.6)
    if (yield from close_and_clamp(arms, LEFT)):
        return True
    yield from arms.move_to({LEFT: approach_pose})
    yield from arms.move_to({LEFT: LEFT_STANDBY_POSE})
    yield from arms.wait_until_still()
    return False


def _present_tip(arms: ArmCommander) -> Generator[np.ndarray, None, np.ndarray]:
    """Align the tip's plane with x, move it as near to `TIP_POSITION` as the arm reaches, and return its position."""
    tip_position, tip_yaw = depth_features.find_lowest_tip(arms.cloth_points)
    pose = arms.get_pose(RIGHT)
    rotation = _align_tip(pose.rotation, tip_yaw) if abs(tip_yaw) > 0.3 else pose.rotation
    tip_offset = rotation @ pose.rotation.T @ (tip_position - pose.position)
    x, _, z = TIP_POSITION - tip_offset
    z = np.clip(z, HOLD_HEIGHTS[0], HOLD_HEIGHTS[-1])
    x = max(x, np.interp(z, HOLD_HEIGHTS, MIN_HOLD_XS))
    yield from arms.move_to({RIGHT: Pose(np.array([x, 0, z]), rotation)})
    yield from arms.wait_until_still()
    return arms.get_pose(RIGHT).position + tip_offset


def _find_tip_pose(arms: ArmCommander, expected_position: np.ndarray) -> Pose:
    """Return the left gripper's pose at the tip, with the steepest upward pitch that the table and its reach allow."""
    tip = depth_features.find_lowest_tip(arms.cloth_points, expected_position)
    position = np.maximum(tip.position, MIN_TIP_POSITION)
    pitch = min(np.interp(position[0], *MAX_PITCH_BY_X), np.interp(position[2], *MAX_PITCH_BY_Z))
    return Pose(position, Rotation.from_euler("y", -pitch).as_matrix())


def _align_tip(rotation: np.ndarray, tip_yaw: float) -> np.ndarray:
    """Return the holding gripper's rotation that cancels `tip_yaw`, modulo pi, with a yaw inside `YAW_RANGE`."""
    closing_x, closing_y, _ = rotation[:, 1]
    target_yaw = math.atan2(-closing_x, closing_y) - tip_yaw
    if target_yaw < YAW_RANGE[0]:
        target_yaw += math.pi
    elif target_yaw > YAW_RANGE[1]:
        target_yaw -= math.pi
    return apply_yaw(DOWN, target_yaw)
