"""Pinhole and orthographic cameras."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

MAX_DEPTH = 10.0  # m; the far plane of a pinhole camera, and so the upper bound of every depth observation


@dataclass(frozen=True)
class Camera:
    """A camera with OpenCV's axes: the columns of `rotation` are its right, down and forward directions in the world.

    `size` is (height, width). `focal` is (fx, fy), in pixels for a pinhole camera and in pixels per metre for an
    orthographic one. `principal_point` is (cx, cy) in pixels, with pixel centres at integers as in OpenCV; None is the
    image centre. Depth is measured along the optical axis.
    """

    position: np.ndarray
    rotation: np.ndarray
    size: tuple[int, int]
    focal: tuple[float, float]
    perspective: bool = True
    near: float = 0.005
    far: float = MAX_DEPTH
    principal_point: tuple[float, float] | None = None

    @property
    def pose(self) -> tuple[np.ndarray, np.ndarray]:
        """The position and rotation as contiguous float64 arrays, the only layout for which kernels are compiled."""
        return np.ascontiguousarray(self.position, float), np.ascontiguousarray(self.rotation, float)

    @property
    def axis_offset(self) -> tuple[float, float]:
        """The (x, y) distance in pixels from the image's top left corner to the optical axis."""
        if self.principal_point is None:
            return self.size[1] / 2, self.size[0] / 2
        return float(self.principal_point[0]) + 0.5, float(self.principal_point[1]) + 0.5

    @property
    def intrinsic_matrix(self) -> np.ndarray:
        """OpenCV's 3 x 3 camera matrix."""
        fx, fy = self.focal
        offset_x, offset_y = self.axis_offset
        return np.array([(fx, 0, offset_x - 0.5), (0, fy, offset_y - 0.5), (0, 0, 1)], float)

    @property
    def extrinsic_matrix(self) -> np.ndarray:
        """The 4 x 4 transform from the world frame to the camera frame."""
        position, rotation = self.pose
        matrix = np.eye(4)
        matrix[:3, :3] = rotation.T
        matrix[:3, 3] = -rotation.T @ position
        return matrix

    @classmethod
    def make_pinhole(cls, position: np.ndarray, rotation: np.ndarray, size: tuple[int, int], fovy: float) -> "Camera":
        """Return a camera with square pixels and a vertical field of view of `fovy` radians."""
        focal = size[0] / 2 / math.tan(fovy / 2)
        return cls(position, rotation, size, (focal, focal))

    @classmethod
    def make_orthographic(
        cls, position: np.ndarray, rotation: np.ndarray, size: tuple[int, int], extent: tuple[float, float], far: float
    ) -> "Camera":
        """Return a camera whose view volume is `extent`, (height, width) in metres, from depth 0 to `far`."""
        focal = (size[1] / extent[1], size[0] / extent[0])
        return cls(position, rotation, size, focal, perspective=False, near=0.0, far=far)


def compute_look_rotation(direction: ArrayLike, up: ArrayLike = (0, 0, 1)) -> np.ndarray:
    """Return the rotation of a camera that looks along `direction`, with `up` toward the top of its image."""
    forward = np.asarray(direction, float)
    right = np.cross(forward, np.asarray(up, float))
    down = np.cross(forward, right)
    axes = np.column_stack([right, down, forward])
    return axes / np.linalg.norm(axes, axis=0)
