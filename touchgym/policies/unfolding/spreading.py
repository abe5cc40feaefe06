"""The last stage: pull the edge between two held corners taut, and open a side that is folded over."""

import math
from collections.abc import Callable

import numpy as np

from touchgym.policies.sliding.perception import Observation
from touchgym.policies.unfolding.motions import X_AXIS, Actions, ArmCommander
from touchgym.specs.cloth_gripper import CONTROL_PERIOD
from touchgym.specs.workcell_geometry import LEFT, RIGHT

PULL_SPEED = 0.024  # m/s
MAX_PULL_OFFSET = 0.05  # m by which the right gripper may move either way
TAUT_SHEAR_RANGE = (7e-5, 1.15e-4)  # m of the left gel's mean shear, at about 2 to 3 N of tension
TURN_SPEED = 0.9  # rad/s
FLAP_YAWS = (1.0, 2.0, 3.0, -1.0, -2.0, -3.0, 0.0)  # rad from the initial yaw; positive opens a flap behind the towel
WRIST_YAW_RANGE = (-2.4, 2 * math.pi + 2.4)  # rad, inside the joint's limits
SETTLING_TIME = 1.0  # s


def sense_pull_direction(obs: Observation) -> int:
    """Return 1 if the left gel's shear is below `TAUT_SHEAR_RANGE`, -1 if it is above, and else 0."""
    min_shear, max_shear = TAUT_SHEAR_RANGE
    shear = float(np.linalg.norm(obs["tactile_field_left"][..., 1:].mean(axis=(0, 1))))
    return (shear < min_shear) - (shear > max_shear)


class TowelSpreader:
    """Starts with both grippers level, and the right one along +x from the left."""

    def __init__(self, arms: ArmCommander, get_pull_direction: Callable[[Observation], int]) -> None:
        self._get_pull_direction = get_pull_direction
        self._arms = arms
        self._pull_offset = 0.0

    def hold_taut(self, seconds: float, yaw_rate: float = 0.0) -> Actions:
        """Keep the edge taut, while the left wrist turns at `yaw_rate` rad/s."""
        for _ in range(round(seconds / CONTROL_PERIOD)):
            speed = PULL_SPEED * self._get_pull_direction(self._arms.obs)
            if abs(self._pull_offset + speed * CONTROL_PERIOD) > MAX_PULL_OFFSET:
                speed = 0.0
            self._pull_offset += speed * CONTROL_PERIOD
            velocities = np.zeros((2, 6))
            velocities[RIGHT, :3] = speed * X_AXIS
            velocities[LEFT, 3:] = -yaw_rate * self._arms.get_pose(LEFT).rotation[:, 0]
            yield self._arms.make_action(velocities)

    def open_flap(self, initial_yaw: float) -> Actions:
        """Turn the left wrist each way in steps, since its twist can fold a side over, and back to `initial_yaw`."""
        points = self._arms.cloth_points
        is_flap_in_front = len(points) > 0 and points[:, 1].mean() < self._arms.get_pose(LEFT).position[1]
        goal_yaws = np.clip(initial_yaw + np.multiply(FLAP_YAWS, -1 if is_flap_in_front else 1), *WRIST_YAW_RANGE)
        for turn in np.diff(goal_yaws, prepend=initial_yaw):
            seconds = CONTROL_PERIOD * max(math.ceil(abs(turn) / TURN_SPEED / CONTROL_PERIOD), 1)
            yield from self.hold_taut(seconds, turn / seconds)
            yield from self.hold_taut(SETTLING_TIME)
