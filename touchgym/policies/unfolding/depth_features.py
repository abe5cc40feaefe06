"""The features that the state machine computes from the Kinect's depth. Points are in the base frame, in metres."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from touchgym.specs.cloth_gripper import MAX_WIDTH
from touchgym.specs.workcell_geometry import (
    BASE_POSITIONS,
    HANG_POSITION,
    KINECT_AXES,
    KINECT_FOCAL_LENGTH,
    KINECT_POSITION,
    KINECT_SIZE,
    RIGHT,
    WORKSPACE_HIGH,
    WORKSPACE_LOW,
)

FINGERTIP_OFFSET = MAX_WIDTH / 2 + 0.005  # m from the centre of an open gripper to the centre of a fingertip
FINGERTIP_RADIUS = 0.008  # m
MAX_HORIZONTAL_REACH = 0.8  # m
CORNER_GRASP_DEPTH = 0.015  # m of the towel's diagonal above the centre of the pads
TIP_TRACKING_WEIGHT = 0.3  # m of height that a metre of horizontal distance from the expected tip counts as
RIDGE_CANDIDATE_COUNT = 24
RIDGE_YAW_COUNT = 12
AFFORDANCE_IMAGE_SIDE = 256
# The rows and columns of the Kinect's image that the affordance network takes.
AFFORDANCE_CROP = tuple(
    slice((side - AFFORDANCE_IMAGE_SIDE) // 2, (side + AFFORDANCE_IMAGE_SIDE) // 2) for side in KINECT_SIZE
)


class GraspPoint(NamedTuple):
    position: np.ndarray
    yaw: float  # rad about z


class EdgeGrasp(NamedTuple):
    score: float
    position: np.ndarray
    yaw: float  # rad from x, of the cloth's direction toward the edge


def backproject_depth(depth: np.ndarray, pixels: tuple[np.ndarray, ...] | None = None) -> np.ndarray:
    """Return the points at `pixels`, (rows, columns), or at all nonzero pixels. `depth` may be a centred crop."""
    rows, columns = np.nonzero(depth) if pixels is None else pixels
    height, width = depth.shape
    pixel_offsets = np.column_stack([columns + 0.5 - width / 2, rows + 0.5 - height / 2, np.zeros(len(rows))])
    rays = pixel_offsets / KINECT_FOCAL_LENGTH + (0, 0, 1)
    return (rays * depth[rows, columns][:, None]) @ KINECT_AXES.T + KINECT_POSITION


def find_ridge(points: np.ndarray, rng: np.random.Generator) -> GraspPoint | None:
    """Return a high point in the right arm's reach, with the yaw at which the fingers descend furthest around it."""
    is_in_workspace = ((points > WORKSPACE_LOW) & (points < WORKSPACE_HIGH))[:, :2].all(axis=1)
    is_in_reach = np.linalg.norm((points - BASE_POSITIONS[RIGHT])[:, :2], axis=1) < MAX_HORIZONTAL_REACH
    reachable_points = points[is_in_workspace & is_in_reach]
    if not len(reachable_points):
        return None
    heights = reachable_points[:, 2]
    candidates = rng.choice(reachable_points[heights >= np.percentile(heights, 90)], RIDGE_CANDIDATE_COUNT)
    yaws = np.linspace(-np.pi / 2, np.pi / 2, RIDGE_YAW_COUNT, endpoint=False)
    finger_offsets = FINGERTIP_OFFSET * np.column_stack([-np.sin(yaws), np.cos(yaws)])
    fingertips = candidates[:, None, None, :2] + np.stack([finger_offsets, -finger_offsets], axis=1)
    indices_below = KDTree(points[:, :2]).query_ball_point(fingertips, FINGERTIP_RADIUS)
    contact_heights = np.vectorize(lambda indices: points[indices, 2].max(initial=0.0))(indices_below).max(axis=2)
    grasp_depths = candidates[:, 2:] - contact_heights
    candidate_index, yaw_index = np.unravel_index(grasp_depths.argmax(), grasp_depths.shape)
    return GraspPoint(candidates[candidate_index], float(yaws[yaw_index]))


def find_lowest_tip(points: np.ndarray, expected_position: np.ndarray | None = None) -> GraspPoint:
    """Return the centroid of the cloth's lowest tip, and the yaw from x of its principal horizontal axis.

    Among tips of about equal height, the one nearest to `expected_position` is chosen.
    """
    costs = points[:, 2]
    if expected_position is not None:
        costs = costs + TIP_TRACKING_WEIGHT * np.linalg.norm((points - expected_position)[:, :2], axis=1)
    distances = np.linalg.norm(points - points[costs.argmin()], axis=1)
    _, axes = np.linalg.eigh(np.cov(points[distances < 0.05, :2].T, bias=True))
    x, y = axes[:, 1]
    return GraspPoint(points[distances < 0.025].mean(axis=0), math.atan2(y * math.copysign(1, x), abs(x)))


def find_edge_grasp(depth: np.ndarray, affordance: np.ndarray) -> EdgeGrasp:
    """Return the grasp with the highest weighted affordance.

    The weight is lower near the holding gripper, where the pleats are narrower than a pad, and for cloth that is
    edge-on to the camera, which rolls out of the fingers.
    """
    rows, columns = np.nonzero(affordance > 0.01)
    if not len(rows):
        return EdgeGrasp(0.0, HANG_POSITION, 0.0)
    points = backproject_depth(depth, (rows, columns))
    inner_points = backproject_depth(depth, (rows, np.maximum(columns - 7, 0)))
    x, y, _ = (points - inner_points).T
    yaws = np.arctan2(y, np.abs(x))
    distances_below_gripper = HANG_POSITION[2] - points[:, 2]
    height_weights = np.interp(distances_below_gripper, (0.06, 0.11, 0.17, 0.23), (0, 1, 1, 0.75))
    scores = affordance[rows, columns] * np.cos(yaws) * height_weights
    best_index = scores.argmax()
    return EdgeGrasp(float(scores[best_index]), points[best_index], float(yaws[best_index]))


def has_moved(previous_depth: np.ndarray, depth: np.ndarray) -> bool:
    """Return whether the depth changed by over 3 mm in more than 2% of the cloth's pixels."""
    changed_count = (np.abs(depth - previous_depth) > 0.003).sum()
    return bool(changed_count > 0.02 * np.count_nonzero(depth))


def estimate_side(points: np.ndarray) -> float:
    """Return the side in metres of a square towel that hangs by a corner from `HANG_POSITION`."""
    return float(np.linalg.norm(points - HANG_POSITION, axis=1).max(initial=0.0) + CORNER_GRASP_DEPTH) / math.sqrt(2)


def is_hanging(points: np.ndarray, gripper_position: np.ndarray = HANG_POSITION) -> bool:
    """Return whether there is cloth within 0.1 m of `gripper_position`, and none on the floor."""
    is_held = (np.linalg.norm(points - gripper_position, axis=1) < 0.1).any()
    return bool(is_held and points[:, 2].min() > 0.04)
