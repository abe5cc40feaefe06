"""Masks a real depth frame to the cloth, and reprojects it into the simulated Kinect."""

import cv2
import numpy as np

from touchgym.envs.cloth.arms.workspace import KINECT
from touchgym.policies.affordance.cloth_mask import remove_flying_pixels, segment_cloth
from touchgym.render.kernels import compile_inline, compile_kernel
from touchgym.sim2real.devices import Camera, Frame
from touchgym.sim2real.lab import ClothLab

SURFACE_THICKNESS = 0.01  # m behind a pixel's nearest point, within which points are averaged
MAX_CLEARANCE = 1.0  # m


class ClothDepthProcessor:
    """The caller updates `mask_spheres`: rows of x, y, z and radius that enclose the visible parts of the arms."""

    def __init__(self, lab: ClothLab) -> None:
        self.mask_spheres = np.zeros((0, 4))
        self._lab = lab

    def set_lens(self, camera: Camera) -> None:
        """Compute each pixel's ray in the workcell frame from `camera.lens`."""
        if camera.lens is None:
            raise ValueError("cloth.kinect's driver must provide its lens")
        height, width = self._lab.kinect.size
        pixels = np.indices((width, height), np.float32).T.reshape(-1, 1, 2)
        rays = np.append(cv2.undistortPoints(pixels, *camera.lens)[:, 0], np.ones((len(pixels), 1)), axis=1)
        self._rays = (rays @ self._lab.kinect.axes.T).astype(np.float32)

    def compile_kernels(self) -> None:
        self(Frame(np.zeros((0, 0, 3), np.uint8), np.zeros(self._lab.kinect.size, np.float32)))
        segment_cloth(np.zeros((4, 4), np.float32), KINECT.intrinsic_matrix, np.array([0, 0, 1.0]))  # for edge grasps

    def __call__(self, frame: Frame) -> dict[str, np.ndarray]:
        if frame.depth is None or frame.depth.size != len(self._rays):
            raise ValueError(f"the driver must provide depth of size {self._lab.kinect.size}")
        box = self._lab.box
        origin = self._lab.kinect.position
        depth = remove_flying_pixels(frame.depth).ravel()
        points = _select_cloth_points(depth, self._rays, origin, box.low, box.high, self.mask_spheres)
        camera_points = (points - KINECT.position) @ KINECT.rotation
        return {"depth": _project_to_depth(camera_points, KINECT.size, float(KINECT.focal[0]))}


@compile_inline
def _compute_clearance(x: float, y: float, z: float, spheres: np.ndarray) -> float:
    """Return the smallest signed distance from a point to the surfaces of `spheres`, up to `MAX_CLEARANCE`."""
    clearance = MAX_CLEARANCE
    for index in range(len(spheres)):
        squared_distance = (x - spheres[index, 0]) ** 2 + (y - spheres[index, 1]) ** 2 + (z - spheres[index, 2]) ** 2
        clearance = min(clearance, np.sqrt(squared_distance) - spheres[index, 3])
    return clearance


@compile_kernel
def _select_cloth_points(
    depth: np.ndarray, rays: np.ndarray, origin: np.ndarray, low: np.ndarray, high: np.ndarray, spheres: np.ndarray
) -> np.ndarray:
    """Return the back-projected points that are inside the box from `low` to `high`, and outside all `spheres`."""
    points = np.empty((len(depth), 3))
    point_count = 0
    # A point that is nearer to the last tested one than its signed `clearance` is on the same side of the spheres.
    anchor_x = anchor_y = anchor_z = clearance = 0.0
    for pixel in range(len(depth)):
        x = origin[0] + depth[pixel] * rays[pixel, 0]
        y = origin[1] + depth[pixel] * rays[pixel, 1]
        z = origin[2] + depth[pixel] * rays[pixel, 2]
        if depth[pixel] > 0 and low[2] <= z <= high[2] and low[0] <= x <= high[0] and low[1] <= y <= high[1]:
            if (x - anchor_x) ** 2 + (y - anchor_y) ** 2 + (z - anchor_z) ** 2 >= clearance**2:
                anchor_x, anchor_y, anchor_z = x, y, z
                clearance = _compute_clearance(x, y, z, spheres)
            points[point_count, 0] = x
            points[point_count, 1] = y
            points[point_count, 2] = z
            point_count += clearance > 0
    return points[:point_count]


@compile_kernel
def _project_to_depth(points: np.ndarray, size: tuple[int, int], focal: float) -> np.ndarray:
    """Return each pixel's mean depth over its nearest surface, or 0. `points` are in the camera frame."""
    min_depths = np.full(size, np.float32(1e3))
    depth_sums = np.zeros(size, np.float32)
    point_counts = np.zeros(size, np.float32)
    for is_second_pass in (False, True):
        for index in range(len(points)):
            z = points[index, 2]
            row = points[index, 1] / z * focal + size[0] / 2
            column = points[index, 0] / z * focal + size[1] / 2
            if z > 0 and 0 <= row < size[0] and 0 <= column < size[1]:
                pixel = int(row), int(column)
                min_depths[pixel] = min(min_depths[pixel], z)
                if is_second_pass and z < min_depths[pixel] + SURFACE_THICKNESS:
                    depth_sums[pixel] += z
                    point_counts[pixel] += 1
    return depth_sums / np.maximum(point_counts, np.float32(1))
