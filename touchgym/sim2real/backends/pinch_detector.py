"""Detects cloth between a real gripper's pads from the width at which its fingers stall."""

from collections import deque

import numpy as np

from touchgym.envs.cloth.arms.backend import Command
from touchgym.envs.cloth.arms.physics import MAX_CONTACT_WIDTH
from touchgym.specs.cloth_gripper import CONTROL_PERIOD

STALL_STEP_COUNT = round(0.2 / CONTROL_PERIOD)  # longer than a servo takes to start moving
STALL_TOLERANCE = 0.15e-3  # m of width change in that time
MIN_CLOTH_THICKNESS = 0.25e-3  # m
EMPTY_WIDTH = 0.1e-3  # m; a pinch ends below this, so that creep and encoder noise do not end it


class PinchDetector:
    """Holds the state of both grippers for one episode."""

    def __init__(self) -> None:
        self._is_holding = np.zeros(2, bool)
        self._squeezing_widths = deque[np.ndarray](maxlen=STALL_STEP_COUNT)  # NaN while not squeezing

    def detect_pinches(self, command: Command, widths: np.ndarray) -> np.ndarray:
        """Return whether each gripper holds cloth. Call once per period, with the measured `widths` after `command`."""
        is_squeezing = widths - np.where(command.clamped, 0, command.widths) > EMPTY_WIDTH
        self._squeezing_widths.append(np.where(is_squeezing, widths, np.nan))
        is_stalled = np.ptp(self._squeezing_widths, axis=0) < STALL_TOLERANCE
        is_stalled &= len(self._squeezing_widths) == STALL_STEP_COUNT
        is_new_pinch = is_stalled & (widths > MIN_CLOTH_THICKNESS) & (widths < MAX_CONTACT_WIDTH)
        self._is_holding = is_squeezing & (self._is_holding | is_new_pinch)
        return self._is_holding
