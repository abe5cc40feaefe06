"""Run-time validation of a user's sensor model, so that its errors are reported before they reach a dataset."""

from typing import TYPE_CHECKING

import numpy as np

from touchgym.config import validation
from touchgym.tactile.sensor import SensorSpec, TactileSensor
from touchgym.tactile.variation import Appearance

if TYPE_CHECKING:
    from touchgym.tactile.contact import Contact

MIN_EXTENT = 1e-3  # m
MAX_EXTENT = 0.2  # m
MAX_GRID_SIDE = 4096


class ValidatedSensor(TactileSensor):
    """Delegates to `sensor`. Raises ValueError, naming the registry key `name`, if it violates the interface."""

    def __init__(self, name: str, sensor: TactileSensor, spec: SensorSpec) -> None:
        self.name = name
        self.sensor = sensor
        self.spec = spec
        height, width = (
            validation.validate_float(f"extent of sensor {name!r}", length, MIN_EXTENT, MAX_EXTENT, "m")
            for length in self._get_pair("extent")
        )
        row_count, column_count = (
            validation.validate_int(f"grid of sensor {name!r}", count, 1, MAX_GRID_SIDE)
            for count in self._get_pair("grid")
        )
        self.extent = (height, width)
        self.grid = (row_count, column_count)
        self._dtypes: dict[str, np.dtype] = {"tactile": np.dtype(np.uint8)}
        if spec.field:
            self._dtypes["tactile_field"] = np.dtype(np.float32)

    @property
    def state(self) -> object:
        return self.sensor.state

    @state.setter
    def state(self, state: object) -> None:
        self.sensor.state = state

    def reset(self, seed: int = 0, appearance: Appearance = Appearance()) -> None:
        self.sensor.reset(seed, appearance)

    def render_observation(self, contact: "Contact | None") -> dict[str, np.ndarray]:
        observation = self.sensor.render_observation(contact)
        if not isinstance(observation, dict) or observation.keys() != self._dtypes.keys():
            actual = list(observation) if isinstance(observation, dict) else type(observation).__name__
            raise ValueError(f"sensor {self.name!r} must return a dict with keys {list(self._dtypes)}, not {actual}")
        for key, array in observation.items():
            self._validate_array(key, array)
        return observation

    def _get_pair(self, attribute: str) -> list[float]:
        value = getattr(self.sensor, attribute, None)
        if not isinstance(value, tuple | list | np.ndarray) or np.shape(value) != (2,):
            raise ValueError(f"sensor {self.name!r} must set {attribute} to (height, width), not {value!r:.60}")
        return list(value)

    def _validate_array(self, key: str, array: object) -> None:
        shape = (*self.spec.size, 3)
        dtype = self._dtypes[key]
        if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype != dtype:
            actual = f"{array.dtype} of shape {array.shape}" if isinstance(array, np.ndarray) else type(array).__name__
            raise ValueError(f"sensor {self.name!r} must return {key} as {dtype} of shape {shape}, not {actual}")
        if dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"sensor {self.name!r} returned NaN or inf in {key}; Contact.gap is inf outside objects")
