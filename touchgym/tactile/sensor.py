"""The interface of a simulated tactile sensor. `touchgym.register_sensor` takes a subclass of `TactileSensor`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from touchgym.tactile.variation import Appearance, BeadDrift

if TYPE_CHECKING:  # `import touchgym` loads this module, and must not load numba
    from touchgym.tactile.calibration import Calibration
    from touchgym.tactile.contact import Contact


@dataclass(frozen=True)
class SensorSpec:
    """The env options that configure a sensor."""

    size: tuple[int, int]
    """Height and width of each observation, in pixels: the env's `tactile_size`."""
    field: bool = False
    """Whether the observations include `tactile_field`."""
    bead_drift: BeadDrift = BeadDrift()
    calibration: "Calibration | None" = None
    """Set for the built-in sensors only."""


class TactileSensor(ABC):
    """Converts a `Contact` to observations. A subclass sets `extent` and implements `render_observation`."""

    finger: ClassVar[str] = "gelsight"
    """The default housing on the gripper's fingers, which sets the colliding pad: gelsight, beadsight or plain."""
    supports_field: ClassVar[bool] = False
    """Whether the env accepts `tactile_field=True`."""
    frame_count: ClassVar[int] = 1
    """The number of consecutive frames that an imitation policy stacks."""

    extent: tuple[float, float]
    """Height and width of the sensing area, in metres, centred on the pad."""
    grid: tuple[int, int]
    """Rows and columns at which `Contact.gap` samples `extent`."""
    state: object = None
    """Everything that changes between two resets, random generators included. A snapshot is a deep copy of it."""

    def __init__(self, spec: SensorSpec) -> None:
        self.spec = spec
        self.grid = spec.size

    @classmethod
    def from_spec(cls, spec: SensorSpec) -> "TactileSensor":
        """Construct the sensor for an env. Override this only if the constructor has other parameters."""
        return cls(spec)

    def reset(self, seed: int = 0, appearance: Appearance = Appearance()) -> None:  # noqa: B027
        """Start an episode. Draw all randomness from `seed`; `appearance` is the env's domain randomization."""

    @abstractmethod
    def render_observation(self, contact: "Contact | None") -> dict[str, np.ndarray]:
        """Return the observations of one env step. `contact` is None if nothing touches the pad.

        `tactile` is uint8 RGB of shape (*spec.size, 3). With `spec.field`, `tactile_field` is float32 of that shape.
        """
