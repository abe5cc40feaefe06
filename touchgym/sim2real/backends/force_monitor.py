"""The force limit of one arm, and the baseline that is subtracted from its force observations."""

import numpy as np

from touchgym.errors import RobotStopped

MAX_RESTING_FRACTION = 0.5  # of the force limit
ESTIMATE_TOLERANCE = 10.0  # N that an unloaded arm may report even if the limit is low


def compute_max_resting_force(force_limit: float) -> float:
    """Return the largest force in newtons that an arm may report when an episode starts."""
    return min(force_limit, max(MAX_RESTING_FRACTION * force_limit, ESTIMATE_TOLERANCE))


class ForceMonitor:
    """Limits both the robot's own force estimate and its change from `baseline`, so a tare never raises the limit.

    A monitor outlives reconnections. A new process has a zero baseline, and detects a load from the estimate alone.
    """

    def __init__(self, key: str, force_limit: float) -> None:
        self._key = key
        self._force_limit = force_limit
        self.baseline = np.zeros(3)

    def check_limit(self, force: np.ndarray) -> None:
        load = self._compute_load(force)
        if not load <= self._force_limit:
            message = f"{self._key} has a load of {load:.0f} N, over its limit of {self._force_limit:g} N"
            raise RobotStopped("too_much_force", message)

    def check_unloaded(self, force: np.ndarray) -> None:
        """Raise RobotStopped if `force` is too large to be an offset of the estimate."""
        load = self._compute_load(force)
        max_load = compute_max_resting_force(self._force_limit)
        if not load <= max_load:
            raise RobotStopped(
                "too_much_force",
                f"{self._key} has a load of {load:.0f} N at rest, and may start with at most {max_load:g} N. "
                "Remove the load, or guide the arm clear by hand; if nothing touches it, correct its payload setting",
            )

    def set_baseline(self, force: np.ndarray) -> None:
        """Make `force` the baseline, unless the arm is loaded."""
        self.check_unloaded(force)
        self.baseline = force

    def _compute_load(self, force: np.ndarray) -> float:
        return float(np.linalg.norm([force, force - self.baseline], axis=1).max())
