"""The spheres that mask the arms from the real depth camera."""

from collections import deque

import numpy as np

from touchgym.envs.cloth.arms.arm_model import GRIPPER, ArmConfiguration, get_link_indices
from touchgym.envs.cloth.arms.motion_limits import Workcell

CALIBRATION_MARGIN = 0.008  # m added to each radius
MAX_FRAME_LATENCY = 0.1  # s; assumed, because the Kinect's SDK timestamps a frame's arrival, not its exposure
GRIPPER_SPHERE_OFFSETS = np.array([0, 0.015, 0.03, 0.045, 0.08, 0.1, 0.13])  # m behind the pads
MIN_GRIPPER_SPHERE_RADII = np.array([0, 0, 0, 0, 0.048, 0.048, 0.048])  # m; the last three enclose the palm
FINGER_THICKNESS = 0.017  # m from a finger's inner face


class ArmMask:
    """Widens each sphere by its link's recent motion, because a frame is not simultaneous with any measured pose."""

    def __init__(self) -> None:
        self._history = deque[tuple[float, Workcell]]()

    def update_spheres(self, time: float, workcell: Workcell) -> np.ndarray:
        """Record `workcell`, measured at `time` seconds, and return rows of x, y, z and radius."""
        self._history.append((time, workcell))
        while len(self._history) > 1 and self._history[1][0] <= time - MAX_FRAME_LATENCY:
            self._history.popleft()
        _, earlier_workcell = self._history[0]
        spheres = np.vstack(list(map(_compute_spheres, workcell.arms, earlier_workcell.arms)))
        spheres[:, 3] += CALIBRATION_MARGIN
        return spheres


def _compute_spheres(arm: ArmConfiguration, earlier_arm: ArmConfiguration) -> np.ndarray:
    """Return spheres that are centered on `arm`, and enclose both configurations."""
    is_link = get_link_indices(len(arm.reported_capsules)) != GRIPPER
    capsules = arm.capsules[is_link]
    radii = capsules[:, 6]
    # Spheres of 1.12 radii, at most one radius apart, enclose a capsule.
    counts = np.ceil(np.linalg.norm(capsules[:, 3:6] - capsules[:, :3], axis=1) / radii).astype(int) + 1
    rows = np.repeat(np.arange(len(capsules)), counts)
    fractions = ((np.arange(len(rows)) - (counts.cumsum() - counts)[rows]) / np.maximum(counts - 1, 1)[rows])[:, None]

    def compute_centers(configuration: ArmConfiguration) -> np.ndarray:
        gripper_centers = configuration.position - np.outer(GRIPPER_SPHERE_OFFSETS, configuration.rotation[:, 0])
        endpoints = configuration.capsules[is_link][rows]
        return np.vstack([gripper_centers, (1 - fractions) * endpoints[:, :3] + fractions * endpoints[:, 3:6]])

    centers = compute_centers(arm)
    displacements = np.linalg.norm(centers - compute_centers(earlier_arm), axis=1)
    gripper_radii = np.maximum(MIN_GRIPPER_SPHERE_RADII, FINGER_THICKNESS + max(arm.width, earlier_arm.width) / 2)
    return np.column_stack([centers, np.append(gripper_radii, 1.12 * radii[rows]) + displacements])
