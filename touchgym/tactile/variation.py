"""Random deviations of a sensor from its calibration."""

from dataclasses import dataclass
from typing import Annotated

from touchgym.config.classes import config_class
from touchgym.config.fields import Range


@dataclass(frozen=True)
class Appearance:
    """One episode's domain randomization of a sensor."""

    gain: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """The brightness factor of each colour channel."""
    shift: tuple[float, float] = (0.0, 0.0)
    """The (x, y) offset of the gel's markers from their calibrated positions, in metres."""


@config_class("bead_drift")
class BeadDrift:
    """Random offsets of BeadSight's beads from the calibrated packing, in rms metres. `BeadDrift(0, 0)` is none."""

    episode: Annotated[float, Range(0, 0.05, "m")] = 1e-3
    """Drawn from each episode's seed."""
    sensor: Annotated[float, Range(0, 0.05, "m")] = 3e-3
    """Drawn once from `seed` and shared by every episode, to model another day or another sac."""
    seed: Annotated[int, Range(0)] = 0
    """Train with one value and test with another for the USB paper's distribution shift."""
