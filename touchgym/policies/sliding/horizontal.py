"""Sliding along a horizontal edge, by controlling the pulling angle phi.

`along` and `inward` are the sliding gripper's displacement from the holding gripper, in metres.
"""

import math

import numpy as np

from touchgym.config import validation
from touchgym.policies.sliding.dynamics import Dynamics
from touchgym.specs.cloth_gripper import compute_coverage_offset
from touchgym.specs.tactile_samples import Edge

CONTROLLER_NAMES = ("p", "lqr", "tvlqr")
SPEED = 0.075  # m/s; a lower one gives the towel's weight more time to pull the edge out
TARGET_OFFSET = compute_coverage_offset(0.75)
PROPORTIONAL_GAIN = 150.0  # rad/m
MAX_HEADING = math.radians(60)
MAX_INWARD = 0.167  # m; after one more step down the pad's slope, the lower fingertip is still above the table
FINAL_PHASE_DISTANCE = 0.652  # m between the grippers, beyond which keeping the grip outweighs the remaining distance


def compute_slide_state(edge: Edge, along: float, inward: float) -> np.ndarray:
    """Return (y, theta, alpha): the edge's offset error and angle, and the direction from the holding gripper."""
    return np.array([edge.offset - TARGET_OFFSET, edge.angle, math.atan2(inward, along)])


def extend_slide_state(state: np.ndarray, psi: float, along: float, inward: float) -> np.ndarray:
    """Return (y, theta, alpha, psi, span), where span is the distance between the grippers."""
    return np.append(state, (psi, math.hypot(along, inward)))


def is_slipping_out(edge: Edge, along: float, inward: float) -> bool:
    """Return whether to stop in v0. Before `FINAL_PHASE_DISTANCE`, only an unrecoverable edge stops the slide."""
    if math.hypot(along, inward) > FINAL_PHASE_DISTANCE:
        return inward >= MAX_INWARD or edge.offset < compute_coverage_offset(0.45)
    return inward >= MAX_INWARD and edge.offset < compute_coverage_offset(0.25)


def clip_pull_angle(phi: float, state: np.ndarray, inward: float) -> float:
    """Return the angle nearest to `phi` whose heading, alpha + phi, is within its limits."""
    alpha = state[2]
    max_heading = MAX_HEADING if inward < MAX_INWARD else 0.0
    return min(max(alpha + phi, -MAX_HEADING), max_heading) - alpha


class SteeringController:
    """`name` is "p", proportional control of y; "lqr", for the linear model; or "tvlqr", relinearized at each step."""

    def __init__(self, name: str, dynamics: Dynamics | None = None) -> None:
        self._name = validation.validate_choice("controller", name, CONTROLLER_NAMES)
        self._dynamics = dynamics
        self._phi = 0.0
        self._gain = np.array([PROPORTIONAL_GAIN, 0, 0])
        self._setpoint = np.zeros(4)  # of each state, and then phi
        if name != "p" and dynamics is not None:
            self._gain = dynamics.compute_lqr_gain()
            self._setpoint = np.append(0.0, dynamics.usual[1:])

    def __call__(self, state: np.ndarray, inward: float) -> float:
        """Return phi in radians, where 0 pulls directly away from the holding gripper.

        `state` is (y, theta, alpha), followed by (psi, span) if the dynamics have them.
        """
        state = state[: len(self._gain)]
        gain = self._gain
        if self._name == "tvlqr" and self._dynamics is not None:
            gain = self._dynamics.compute_lqr_gain(np.append(state, self._phi))
        phi = self._setpoint[-1] - gain @ (state - self._setpoint[:-1])
        self._phi = clip_pull_angle(phi, state, inward)
        return self._phi
