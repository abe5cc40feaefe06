"""Resolution of an env's `sensor` option: a registered name, a calibration file, or a calibration's fields."""

from dataclasses import dataclass
from pathlib import Path

from touchgym.tactile.calibration import SHIPPED_SENSORS, Calibration, load_calibration, to_json_fields
from touchgym.tactile.registry import SENSOR_REGISTRY, load_sensor_class
from touchgym.tactile.sensor import SensorSpec, TactileSensor
from touchgym.tactile.validated_sensor import ValidatedSensor
from touchgym.tactile.variation import BeadDrift


@dataclass(frozen=True)
class SensorSelection:
    """A key of the sensor registry, and the calibration if that key is built in."""

    name: str
    calibration: Calibration | None = None
    has_custom_calibration: bool = False

    @property
    def sensor_class(self) -> type[TactileSensor]:
        return load_sensor_class(self.name)

    def to_option(self) -> str | dict[str, object]:
        """Return the JSON value of `sensor` to store. A user's calibration is embedded, because its file may move."""
        if self.calibration is not None and self.has_custom_calibration:
            return to_json_fields(self.calibration)
        return self.name

    def make_sensor(
        self, size: tuple[int, int], field: bool = False, bead_drift: BeadDrift = BeadDrift()
    ) -> TactileSensor:
        """Construct the sensor. A user's model is wrapped, so that invalid observations raise ValueError."""
        spec = SensorSpec(size, field, bead_drift, self.calibration)
        sensor = self.sensor_class.from_spec(spec)
        return sensor if self.name in SHIPPED_SENSORS else ValidatedSensor(self.name, sensor, spec)


def select_sensor(option: object) -> SensorSelection:
    """Resolve a `sensor` option other than None. A registered name takes precedence over a file of that name."""
    if isinstance(option, str):
        if option in SHIPPED_SENSORS:
            return SensorSelection(option, load_calibration(option))
        names = SENSOR_REGISTRY.list_names()
        if option in names:
            load_sensor_class(option)  # report an invalid entry point now
            return SensorSelection(option)
        if not Path(option).is_file():
            raise ValueError(
                f"unknown sensor {option!r:.200}; choose from {', '.join(names)}, None, or a calibration file. For "
                "your own model, call touchgym.register_sensor first, or pass --plugin with the file that does"
            )
    calibration = load_calibration(option)
    return SensorSelection(calibration.kind, calibration, has_custom_calibration=True)
