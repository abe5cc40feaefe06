"""Compiled UR5 kinematics for the limit check, which runs at every control step.

The results equal those of `touchgym.specs.ur5` to rounding error. Lengths are in metres and angles in radians.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from touchgym.render.kernels import compile_kernel
from touchgym.specs.ur5 import JACOBIAN_DAMPING, LINK_LENGTHS, LINK_OFFSETS, LINK_TWISTS, SHOULDER_SIGN, WRIST_SIGN


def compute_link_poses(base_pose: np.ndarray, joints: np.ndarray, link_offsets: tuple[float, ...]) -> np.ndarray:
    """Return `base_pose`, then the pose of each link's far end, with shape (7, 4, 4)."""
    return _compute_link_poses(
        _validate_array(base_pose, (4, 4)), _validate_array(joints, (6,)), _validate_array(link_offsets, (6,))
    )


def compute_joint_velocities(link_poses: np.ndarray, tool_length: float, twist: np.ndarray) -> np.ndarray:
    """Return the joint velocities that give the tool point `twist`: m/s, then rad/s."""
    return _compute_joint_velocities(
        _validate_array(link_poses, (7, 4, 4)), float(tool_length), _validate_array(twist, (6,))
    )


def solve_joints(flange_position: np.ndarray, tool_rotation: np.ndarray, reference: np.ndarray) -> np.ndarray | None:
    """Return the elbow-up angles within pi of `reference` for a pose in the base frame, or None if unreachable."""
    joints = _solve_joints(
        _validate_array(flange_position, (3,)), _validate_array(tool_rotation, (3, 3)), _validate_array(reference, (6,))
    )
    return joints if len(joints) else None


def apply_rotation_vector(rotation_vector: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Return the matrix `rotation`, rotated by `rotation_vector` about the fixed axes."""
    return _apply_rotation_vector(_validate_array(rotation_vector, (3,)), _validate_array(rotation, (3, 3)))


def _validate_array(values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return a writable C-contiguous float64 copy, so that each kernel has a single signature."""
    array = np.array(values, dtype=np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"expected an array of shape {shape}, not {array.shape}")
    return array


@compile_kernel
def _compute_link_poses(base_pose: np.ndarray, joints: np.ndarray, link_offsets: np.ndarray) -> np.ndarray:
    poses = np.empty((7, 4, 4))
    for row in range(4):
        x, y, z, origin = base_pose[row, 0], base_pose[row, 1], base_pose[row, 2], base_pose[row, 3]
        for link in range(7):
            if link > 0:  # multiply this row by the Denavit-Hartenberg transform of the link's joint
                joint = link - 1
                cos, sin = math.cos(joints[joint]), math.sin(joints[joint])
                x, y = cos * x + sin * y, cos * y - sin * x
                origin += LINK_LENGTHS[joint] * x + link_offsets[joint] * z
                cos, sin = math.cos(LINK_TWISTS[joint]), math.sin(LINK_TWISTS[joint])
                y, z = cos * y + sin * z, cos * z - sin * y
            poses[link, row, 0], poses[link, row, 1], poses[link, row, 2], poses[link, row, 3] = x, y, z, origin
    return poses


@compile_kernel
def _compute_joint_velocities(link_poses: np.ndarray, tool_length: float, twist: np.ndarray) -> np.ndarray:
    """Solve the damped normal equations (J^T J + damping) velocities = J^T twist."""
    jacobian = np.empty((6, 6))
    for joint in range(6):
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            lever_i = link_poses[6, i, 3] + tool_length * link_poses[6, i, 2] - link_poses[joint, i, 3]
            lever_j = link_poses[6, j, 3] + tool_length * link_poses[6, j, 2] - link_poses[joint, j, 3]
            jacobian[axis, joint] = link_poses[joint, i, 2] * lever_j - link_poses[joint, j, 2] * lever_i
            jacobian[3 + axis, joint] = link_poses[joint, axis, 2]
    matrix = np.zeros((6, 6))
    velocities = np.zeros(6)
    for row in range(6):
        for k in range(6):
            velocities[row] += jacobian[k, row] * twist[k]
            for column in range(6):
                matrix[row, column] += jacobian[k, row] * jacobian[k, column]
        matrix[row, row] += JACOBIAN_DAMPING
    _solve_positive_definite(matrix, velocities)
    return velocities


@compile_kernel
def _solve_positive_definite(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Overwrite `vector` with the solution of matrix x = vector, by Gaussian elimination. `matrix` is overwritten."""
    size = len(vector)
    for pivot in range(size):
        for row in range(pivot + 1, size):
            factor = matrix[row, pivot] / matrix[pivot, pivot]
            vector[row] -= factor * vector[pivot]
            for column in range(pivot, size):
                matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            vector[row] -= matrix[row, column] * vector[column]
        vector[row] /= matrix[row, row]


@compile_kernel
def _solve_joints(flange_position: np.ndarray, rotation: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return an empty array for an unreachable pose. The flange's x, y and z are `rotation[:, [1, 2, 0]]`."""
    wrist_x = flange_position[0] - LINK_OFFSETS[5] * rotation[0, 0]
    wrist_y = flange_position[1] - LINK_OFFSETS[5] * rotation[1, 0]
    wrist_radius = math.hypot(wrist_x, wrist_y)
    if wrist_radius <= LINK_OFFSETS[3]:
        return np.empty(0)
    base = math.atan2(wrist_y, wrist_x) + SHOULDER_SIGN * math.acos(LINK_OFFSETS[3] / wrist_radius) + math.pi / 2
    cos_base, sin_base = math.cos(base), math.sin(base)
    # The shoulder's axis, in the flange frame.
    axis_x = sin_base * rotation[0, 1] - cos_base * rotation[1, 1]
    axis_y = sin_base * rotation[0, 2] - cos_base * rotation[1, 2]
    axis_z = sin_base * rotation[0, 0] - cos_base * rotation[1, 0]
    wrist_2 = WRIST_SIGN * math.acos(min(max(axis_z, -1.0), 1.0))
    wrist_3 = math.atan2(-WRIST_SIGN * axis_y, WRIST_SIGN * axis_x)

    # The origin and the x axis of the frame after wrist 1, in the base frame.
    origin = np.empty(3)
    x_axis = np.empty(3)
    for row in range(3):
        z_component = -math.sin(wrist_3) * rotation[row, 1] - math.cos(wrist_3) * rotation[row, 2]
        origin[row] = flange_position[row] - LINK_OFFSETS[5] * rotation[row, 0] - LINK_OFFSETS[4] * z_component
        unrolled_x = math.cos(wrist_3) * rotation[row, 1] - math.sin(wrist_3) * rotation[row, 2]
        x_axis[row] = math.cos(wrist_2) * unrolled_x - math.sin(wrist_2) * rotation[row, 0]

    # The other three joints are a planar chain.
    x = cos_base * origin[0] + sin_base * origin[1]
    y = origin[2] - LINK_OFFSETS[0]
    cos_elbow = (x * x + y * y - LINK_LENGTHS[1] ** 2 - LINK_LENGTHS[2] ** 2) / (2 * LINK_LENGTHS[1] * LINK_LENGTHS[2])
    if abs(cos_elbow) > 1:
        return np.empty(0)
    elbow = SHOULDER_SIGN * math.acos(cos_elbow)
    shoulder = math.atan2(y, x) - math.atan2(
        LINK_LENGTHS[2] * math.sin(elbow), LINK_LENGTHS[1] + LINK_LENGTHS[2] * math.cos(elbow)
    )
    wrist_1 = math.atan2(x_axis[2], cos_base * x_axis[0] + sin_base * x_axis[1]) - shoulder - elbow
    joints = np.empty(6)
    for joint, angle in enumerate((base, shoulder, elbow, wrist_1, wrist_2, wrist_3)):
        joints[joint] = angle + 2 * math.pi * np.rint((reference[joint] - angle) / (2 * math.pi))
    return joints


@compile_kernel
def _apply_rotation_vector(vector: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Apply Rodrigues' formula to each column of `rotation`."""
    angle = math.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)
    if angle == 0:
        return rotation
    axis = (vector[0] / angle, vector[1] / angle, vector[2] / angle)
    cos, sin = math.cos(angle), math.sin(angle)
    rotated = np.empty((3, 3))
    for column in range(3):
        dot = axis[0] * rotation[0, column] + axis[1] * rotation[1, column] + axis[2] * rotation[2, column]
        for row in range(3):
            i, j = (row + 1) % 3, (row + 2) % 3
            cross = axis[i] * rotation[j, column] - axis[j] * rotation[i, column]
            rotated[row, column] = cos * rotation[row, column] + sin * cross + (1 - cos) * dot * axis[row]
    return rotated
