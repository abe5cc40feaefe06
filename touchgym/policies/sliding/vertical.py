"""Sliding down a hanging edge, until the tactile sensors indicate the corner."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from touchgym.specs.cloth_gripper import CONTROL_PERIOD, compute_coverage_offset
from touchgym.specs.tactile_samples import Edge

TARGET_OFFSET = compute_coverage_offset(0.62)
OFFSET_GAIN = 6.0  # 1/s
HEADING_GAIN = 2.0  # 1/s
MAX_HEADING = 0.6  # rad
WRIST_DISTANCE = 0.23  # m from the pads to the wrist, which a positive turn lowers
LEVEL_DISTANCE = 0.385  # m along, beyond which the turn's target is negative; it allows for the turn's lag

DETECTION_STEP_COUNT = 3
HISTORY_STEP_COUNT = round(2.0 / CONTROL_PERIOD)


@dataclass(frozen=True)
class Tuning:
    speed: float  # m/s
    baseline_step_count: int  # before a corner can be detected
    corner_shear_ratio: float  # to the baseline
    corner_indentation_ratio: float


# By env version. v1's smallest towels have under a second of edge, and its pile makes the indentation steadier than the
# shear, which is therefore ignored.
TUNINGS = (Tuning(0.045, 30, 1.2, 1.7), Tuning(0.07, 10, 0.0, 1.28))


class SlideVelocity(NamedTuple):
    along: float  # m/s
    inward: float  # m/s
    angular: float  # rad/s


def compute_max_gripper_angle(along: float) -> float:
    """Return the largest turn in radians that keeps the wrist off the table, `along` metres below the left gripper."""
    return (LEVEL_DISTANCE - along) / WRIST_DISTANCE


def compute_edge_velocities(
    edge: Edge, gripper_angle: float, speed: float, max_gripper_angle: float = MAX_HEADING
) -> SlideVelocity:
    """Return the velocity that follows `edge`, for a gripper that has rotated by `gripper_angle` radians."""
    heading = np.clip(gripper_angle + edge.angle, -MAX_HEADING, MAX_HEADING)
    inward = speed * np.sin(heading) + OFFSET_GAIN * (TARGET_OFFSET - edge.offset)
    return SlideVelocity(
        along=speed * np.cos(heading),
        inward=float(np.clip(inward, -speed, speed)),
        angular=HEADING_GAIN * (min(heading, max_gripper_angle) - gripper_angle),
    )


class CornerDetector:
    """Detects a rise in both the holding gripper's shear and the sliding gripper's indentation.

    A wrinkle raises the shear too, but only the thick corner also raises the indentation.
    """

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._history = deque[tuple[float, float]](maxlen=HISTORY_STEP_COUNT)

    def __call__(self, obs: Mapping[str, np.ndarray]) -> bool:
        """Return whether the corner is between the pads. Call it at each step of one slide."""
        shear = np.linalg.norm(obs["tactile_field_left"][::4, ::4, 1:].mean(axis=(0, 1)))
        indentation = obs["tactile_field"][::2, ::2, 0].max()
        self._history.append((float(shear), float(indentation)))
        if len(self._history) <= self._tuning.baseline_step_count:
            return False
        history = np.array(self._history)
        baseline = np.median(history[:-DETECTION_STEP_COUNT], axis=0)
        recent = np.median(history[-DETECTION_STEP_COUNT:], axis=0)
        min_ratios = (self._tuning.corner_shear_ratio, self._tuning.corner_indentation_ratio)
        return bool((recent > baseline * min_ratios).all())
