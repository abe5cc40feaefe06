"""The stage that lifts a towel from the floor."""

import math

import numpy as np

from touchgym.policies.unfolding import depth_features
from touchgym.policies.unfolding.holding import (
    LEFT_STANDBY_POSE,
    MAX_GRASP_ATTEMPTS,
    close_and_clamp,
)
from touchgym.policies.unfolding.motions import (
    X_AXIS,
    Z_AXIS,
    Actions,
    ArmCommander,
    Pose,
    Stage,
    apply_yaw,
)
from touchgym.specs.cloth_gripper import MAX_WIDTH
from touchgym.specs.workcell_geometry import (
    DOWN,
    HANG_POSITION,
    HOME_POSITIONS,
    LEFT,
    RIGHT,
)

MIN_GRASP_HEIGHT = 0.015  # m from the floor to the pads' centre
MIN_RIDGE_HEIGHT = 0.017  # m; the fingers ride over a lower ridge
GATHERING_WIDTH = 0.025  # m between the fingers, which straddle a corner
GATHERING_SPEED_FRACTION = 0.1  # faster fingertips ride over the cloth
MIN_GATHERING_RADIUS = 0.08  # m from the towel's centre to each gripper
MAX_GATHERING_YAW = math.pi / 4
MAX_FLAT_HEIGHT = 0.002  # m, of cloth that lies on the table
SWEEP_RADIUS = 0.24  # m around the origin, within which a towel that is not visible is assumed to lie


def pick_towel(arms: ArmCommander, rng: np.random.Generator) -> Stage:
    """Pinch a high ridge with the right gripper, and lift the towel. A flat towel is first pushed into ridges."""
    for _ in range(MAX_GRASP_ATTEMPTS):
        yield from arms.wait_until_still()
        points = arms.cloth_points
        if _is_flat_towel_hidden(points):
            offset = apply_yaw(SWEEP_RADIUS * X_AXIS, rng.uniform(-MAX_GATHERING_YAW, MAX_GATHERING_YAW))
            yield from _gather_towel(arms, -offset, offset)
            continue
        ridge = depth_features.find_ridge(points, rng)
        if ridge is None:
            break
        if ridge.position[2] < MIN_RIDGE_HEIGHT:
            left_corner, right_corner = points[[points[:, 0].argmin(), points[:, 0].argmax()]] * (1, 1, 0)
            yield from _gather_towel(arms, left_corner, right_corner)
            continue
        ridge_pose = Pose(ridge.position, apply_yaw(DOWN, ridge.yaw))
        grasp_depth = min(0.02, ridge.position[2] - MIN_GRASP_HEIGHT)
        yield from arms.move_to({RIGHT: ridge_pose.offset_forward(-0.05)})
        yield from arms.move_to({RIGHT: ridge_pose.offset_forward(grasp_depth)}, 0.4)
        if (yield from close_and_clamp(arms, RIGHT)):
            yield from arms.move_to({RIGHT: Pose(HANG_POSITION, DOWN), LEFT: LEFT_STANDBY_POSE})
            yield from arms.wait_until_still()
            return depth_features.is_hanging(arms.cloth_points)
        yield from arms.move_to({RIGHT: ridge_pose.offset_forward(-0.13)})
    return False


def _is_flat_towel_hidden(points: np.ndarray) -> bool:
    """Return whether `points` have no ridge to pick and no cloth on the table, which a real depth image omits."""
    heights = points[:, 2]
    return bool(((heights > MAX_FLAT_HEIGHT) & (heights < MIN_RIDGE_HEIGHT)).all())


def _gather_towel(arms: ArmCommander, left_corner: np.ndarray, right_corner: np.ndarray) -> Actions:
    """Push along the floor from two points toward each other, until the towel between them buckles."""
    center = (left_corner + right_corner) / 2
    x, y, _ = right_corner - left_corner
    yaw = np.clip(math.atan2(y, x), -MAX_GATHERING_YAW, MAX_GATHERING_YAW)
    start_radius = max(math.hypot(x, y) / 2 + 0.01, MIN_GATHERING_RADIUS)

    def make_goals(radius: float, height: float) -> dict[int, Pose]:
        offset = apply_yaw(radius * X_AXIS, yaw)
        signs = {LEFT: -1, RIGHT: 1}
        return {
            arm: Pose(center + sign * offset + height * Z_AXIS, apply_yaw(DOWN, yaw)) for arm, sign in signs.items()
        }

    arms.widths[:] = GATHERING_WIDTH
    yield from arms.move_to(make_goals(start_radius, 0.04))
    yield from arms.move_to(make_goals(start_radius, 0.0), 0.4)
    yield from arms.move_to(make_goals(MIN_GATHERING_RADIUS, 0.0), GATHERING_SPEED_FRACTION)
    yield from arms.move_to(make_goals(MIN_GATHERING_RADIUS, 0.1))
    arms.widths[:] = MAX_WIDTH
    yield from arms.move_to({LEFT: Pose(HOME_POSITIONS[LEFT], DOWN), RIGHT: make_goals(start_radius, 0.2)[RIGHT]})
