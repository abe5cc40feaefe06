"""The UR5's dimensions, limits and kinematics, from its published Denavit-Hartenberg parameters."""

import math
from dataclasses import dataclass

import numpy as np

from touchgym.specs.workcell_geometry import BASE_POSITIONS

# d, a and alpha of each joint, in metres and radians.
LINK_OFFSETS = (0.089159, 0.0, 0.0, 0.10915, 0.09465, 0.0823)
E_SERIES_LINK_OFFSETS = (0.1625, 0.0, 0.0, 0.1333, 0.0997, 0.0996)  # the UR5e's; its other parameters are within 0.1 mm
LINK_LENGTHS = (0.0, -0.425, -0.39225, 0.0, 0.0, 0.0)
LINK_TWISTS = (math.pi / 2, 0.0, 0.0, math.pi / 2, -math.pi / 2, 0.0)

TOOL_LENGTH = 0.15  # m from the flange to the centre of the pads
# The signs that select one branch of the inverse kinematics.
SHOULDER_SIGN = -1
WRIST_SIGN = 1

JOINT_NAMES = ("base", "shoulder", "elbow", "wrist 1", "wrist 2", "wrist 3")
JOINT_LIMITS = math.pi * np.array([2, 2, 1, 2, 2, 2])  # rad, in both directions
MAX_JOINT_SPEED = math.pi  # rad/s
JACOBIAN_DAMPING = 1e-12  # keeps the system solvable at an exact singularity
FLANGE_RADIUS = 0.037  # m


@dataclass(frozen=True)
class Cylinder:
    """A part of a link, in metres, in the frame that has index `link_index` in `compute_link_poses`."""

    link_index: int
    start: tuple[float, float, float]
    end: tuple[float, float, float]
    radius: float
    is_housing: bool = False  # a joint housing has exposed ends; a tube's ends are inside other parts


LINK_CYLINDERS = (
    Cylinder(0, (0, 0, 0), (0, 0, 0.015), 0.075),
    Cylinder(0, (0, 0, 0.01), (0, 0, 0.03), 0.062, is_housing=True),
    Cylinder(1, (0, 0, 0), (0, 0, 0.075), 0.058),
    Cylinder(1, (0, -0.062, 0), (0, 0.065, 0), 0.06, is_housing=True),
    Cylinder(2, (-LINK_LENGTHS[1], 0, 0.136), (0, 0, 0.136), 0.043),
    Cylinder(2, (0, 0, 0.07), (0, 0, 0.2), 0.059, is_housing=True),
    Cylinder(2, (-LINK_LENGTHS[1], 0, 0.07), (-LINK_LENGTHS[1], 0, 0.2), 0.059, is_housing=True),
    Cylinder(3, (-LINK_LENGTHS[2], 0, 0.016), (0, 0, 0.016), 0.036),
    Cylinder(3, (-LINK_LENGTHS[2], 0, -0.03), (-LINK_LENGTHS[2], 0, 0.07), 0.052),
    Cylinder(3, (0, 0, -0.035), (0, 0, 0.062), 0.039, is_housing=True),
    Cylinder(4, (0, -0.05, 0), (0, 0, 0), 0.036),
    Cylinder(4, (0, 0, -0.055), (0, 0, 0.048), 0.039, is_housing=True),
    Cylinder(5, (0, 0.05, 0), (0, 0, 0), 0.036),
    Cylinder(5, (0, 0, -0.055), (0, 0, 0.048), 0.039, is_housing=True),
    Cylinder(6, (0, 0, -0.036), (0, 0, 0), FLANGE_RADIUS),
    Cylinder(6, (0, 0, 0), (0, 0, 0.032), 0.026, is_housing=True),
)


def compute_link_transform(joint: int, angle: float, link_offsets: tuple[float, ...] = LINK_OFFSETS) -> np.ndarray:
    """Return the 4 x 4 Denavit-Hartenberg transform of the joint with index `joint`, at `angle` radians."""
    cos = math.cos(angle)
    sin = math.sin(angle)
    cos_twist = math.cos(LINK_TWISTS[joint])
    sin_twist = math.sin(LINK_TWISTS[joint])
    return np.array(
        [
            (cos, -sin * cos_twist, sin * sin_twist, LINK_LENGTHS[joint] * cos),
            (sin, cos * cos_twist, -cos * sin_twist, LINK_LENGTHS[joint] * sin),
            (0.0, sin_twist, cos_twist, link_offsets[joint]),
            (0.0, 0.0, 0.0, 1.0),
        ]
    )


def compute_forward_kinematics(base_position: np.ndarray, joints: np.ndarray) -> list[np.ndarray]:
    """Return the 4 x 4 poses of the base and of each link's far end, for an upright base with no yaw."""
    return list(compute_link_poses(make_base_pose(base_position), np.asarray(joints)))


def make_base_pose(position: np.ndarray, yaw: float = 0.0) -> np.ndarray:
    """Return the 4 x 4 pose of an upright base."""
    pose = np.eye(4)
    pose[:2, :2] = [(math.cos(yaw), -math.sin(yaw)), (math.sin(yaw), math.cos(yaw))]
    pose[:3, 3] = position
    return pose


def compute_link_poses(
    base_pose: np.ndarray, joints: np.ndarray, link_offsets: tuple[float, ...] = LINK_OFFSETS
) -> np.ndarray:
    """Return `base_pose`, then the pose of each link's far end, with shape (7, 4, 4)."""
    poses = [base_pose]
    for joint, angle in enumerate(joints.tolist()):
        poses.append(poses[-1] @ compute_link_transform(joint, angle, link_offsets))
    return np.array(poses)


def compute_joint_velocities(link_poses: np.ndarray, tool_length: float, twist: np.ndarray) -> np.ndarray:
    """Return the joint velocities in rad/s that give the tool point `twist`: m/s, then rad/s."""
    axes = link_poses[:6, :3, 2]
    lever_arms = compute_tool_position(link_poses, tool_length) - link_poses[:6, :3, 3]
    jacobian = np.vstack([np.cross(axes, lever_arms).T, axes.T])
    return np.linalg.solve(jacobian.T @ jacobian + JACOBIAN_DAMPING * np.eye(6), jacobian.T @ twist)


def compute_tool_position(link_poses: np.ndarray, tool_length: float) -> np.ndarray:
    """Return the point that is `tool_length` metres along the flange's axis."""
    return link_poses[-1, :3, 3] + tool_length * link_poses[-1, :3, 2]


def solve_inverse_kinematics(arm: int, position: np.ndarray, rotation: np.ndarray) -> np.ndarray | None:
    """Return the elbow-up joint angles of `arm` for a gripper pose in the workcell, or None if it is out of reach."""
    flange_position = position - TOOL_LENGTH * rotation[:, 0] - BASE_POSITIONS[arm]
    flange_rotation = rotation[:, [1, 2, 0]]
    return solve_flange_pose(flange_position, flange_rotation)


def solve_flange_pose(position: np.ndarray, rotation: np.ndarray) -> np.ndarray | None:
    """Return the elbow-up joint angles for a flange pose in the arm's base frame, or None if it is out of reach."""
    flange = np.eye(4)
    flange[:3, :3] = rotation
    flange[:3, 3] = position
    wrist_x, wrist_y = flange[:2, 3] - LINK_OFFSETS[5] * flange[:2, 2]
    wrist_radius = math.hypot(wrist_x, wrist_y)
    if wrist_radius <= LINK_OFFSETS[3]:
        return None
    base_angle = math.atan2(wrist_y, wrist_x) + SHOULDER_SIGN * math.acos(LINK_OFFSETS[3] / wrist_radius) + math.pi / 2
    shoulder_axis_in_flange = np.array([math.sin(base_angle), -math.cos(base_angle), 0.0]) @ flange[:3, :3]
    wrist2_angle = WRIST_SIGN * math.acos(min(max(shoulder_axis_in_flange[2], -1.0), 1.0))
    wrist3_angle = math.atan2(-WRIST_SIGN * shoulder_axis_in_flange[1], WRIST_SIGN * shoulder_axis_in_flange[0])

    # The shoulder, the elbow and wrist 1 have parallel axes, so they form a planar three-link chain.
    wrist_transform = compute_link_transform(4, wrist2_angle) @ compute_link_transform(5, wrist3_angle)
    planar_pose = np.linalg.solve(compute_link_transform(0, base_angle), flange) @ np.linalg.inv(wrist_transform)
    x, y = planar_pose[:2, 3]
    elbow_cosine = (x * x + y * y - LINK_LENGTHS[1] ** 2 - LINK_LENGTHS[2] ** 2) / (
        2 * LINK_LENGTHS[1] * LINK_LENGTHS[2]
    )
    if abs(elbow_cosine) > 1:
        return None
    elbow_angle = SHOULDER_SIGN * math.acos(elbow_cosine)
    elbow_offset_angle = math.atan2(
        LINK_LENGTHS[2] * math.sin(elbow_angle), LINK_LENGTHS[1] + LINK_LENGTHS[2] * math.cos(elbow_angle)
    )
    shoulder_angle = math.atan2(y, x) - elbow_offset_angle
    wrist1_angle = math.atan2(planar_pose[1, 0], planar_pose[0, 0]) - shoulder_angle - elbow_angle
    return np.array([base_angle, shoulder_angle, elbow_angle, wrist1_angle, wrist2_angle, wrist3_angle])
