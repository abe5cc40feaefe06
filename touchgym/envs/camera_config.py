"""The `camera_configs` env option: a user's own simulated cameras."""

import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np

from touchgym.config.classes import config_class, validate_value
from touchgym.config.fields import Length, Pair, Point, Range
from touchgym.config.overrides import read_toml

MAX_CAMERA_COUNT = 64
QUATERNION_NORM_TOLERANCE = 0.01
# A name becomes part of observation keys, HDF5 paths and dotted config keys.
_CAMERA_NAME = re.compile(r"[\w-]{1,64}")

Position = Annotated[tuple[float, float, float], Point(10)]
Quaternion = Annotated[tuple[float, float, float, float], Length(4, 4, "a quaternion (w, x, y, z)")]
FocalLength = Annotated[float, Range(1, 1e6, "pixels")]
CalibrationSide = Annotated[int, Range(8, 16384)]


class Intrinsics(NamedTuple):
    """In pixels, with pixel centres at integers."""

    fx: float
    fy: float
    cx: float
    cy: float


@config_class("camera", kw_only=True)
class CameraConfig:
    """A pinhole camera without distortion, in OpenCV's convention: x right, y down, z forward.

    Give the intrinsics as calibrated, at `size`. The env crops that image centrally to the aspect ratio of its
    `image_size` and resizes it, as it does with a real camera's frames. Give either `rotation` or `look_at`.
    """

    mount: Literal["world", "hand"] = "world"
    """The frame of the pose: the robot's base frame, or the hand's. The hand's frame has its origin at the tool point,
    and the base frame's axes while the hand points down."""
    position: Position
    """The optical centre, in metres."""
    rotation: Quaternion | None = None
    """The quaternion (w, x, y, z) that rotates vectors from the camera's frame to the mount's."""
    look_at: Position | None = None
    """A point on the optical axis, in metres."""
    up: Position = (0.0, 0.0, 1.0)
    """With `look_at`, the direction that points to the top of the image."""
    size: Annotated[tuple[CalibrationSide, CalibrationSide], Pair("height", "width")]
    """Height and width of the image for which `fx`, `fy`, `cx` and `cy` hold."""
    fx: FocalLength
    fy: FocalLength
    cx: float
    """The principal point's column, with pixel centres at integers: the image's centre is (width - 1) / 2."""
    cy: float
    """The principal point's row."""

    def __post_init__(self) -> None:
        if (self.rotation is None) == (self.look_at is None):
            raise ValueError("{key} must have exactly one of rotation and look_at")
        if self.rotation is not None and abs(math.hypot(*self.rotation) - 1) > QUATERNION_NORM_TOLERANCE:
            raise ValueError(f"{{key}}.rotation must be a unit quaternion (w, x, y, z), not {self.rotation}")
        if self.look_at is not None:
            self._validate_view_direction(np.subtract(self.look_at, self.position))
        height, width = self.size
        if not (0 <= self.cx <= width and 0 <= self.cy <= height):
            raise ValueError(
                f"{{key}} has (cx, cy) = ({self.cx:g}, {self.cy:g}), outside its size, (height, width) = {self.size}"
            )

    def _validate_view_direction(self, direction: np.ndarray) -> None:
        if not direction.any():
            raise ValueError(f"{{key}}.look_at must differ from its position, {self.position}")
        if np.linalg.norm(np.cross(direction, self.up)) <= 1e-6 * np.linalg.norm(direction):
            raise ValueError(
                f"{{key}}.up = {self.up} is parallel to the optical axis; for a vertical camera, give one such as "
                "up = (1, 0, 0)"
            )

    def scale_intrinsics(self, image_size: tuple[int, int]) -> Intrinsics:
        """Return the intrinsics after a central crop and a resize to `image_size`, (height, width)."""
        height, width = self.size
        new_height, new_width = image_size
        scale = max(new_height / height, new_width / width)
        return Intrinsics(
            fx=self.fx * scale,
            fy=self.fy * scale,
            cx=(self.cx - (width - 1) / 2) * scale + (new_width - 1) / 2,
            cy=(self.cy - (height - 1) / 2) * scale + (new_height - 1) / 2,
        )


def validate_camera_name(name: object) -> str:
    if not isinstance(name, str) or not _CAMERA_NAME.fullmatch(name):
        raise ValueError(f"a camera's name must be 1 to 64 letters, digits, underscores or hyphens, not {name!r:.200}")
    return name


def parse_camera_configs(option: object) -> dict[str, CameraConfig] | None:
    """Return the cameras of a mapping by name, or of a TOML file with a table for each. Return None for no camera."""
    if option is None:
        return None
    if isinstance(option, str | os.PathLike):
        if not Path(option).is_file():
            raise ValueError(f"camera_configs names the file {os.fspath(option)!r:.200}, which does not exist")
        option = read_toml(Path(option))
    if not isinstance(option, Mapping):
        raise ValueError(f"camera_configs must be a dict of cameras by name, or a TOML file, not {option!r:.200}")
    if len(option) > MAX_CAMERA_COUNT:
        raise ValueError(f"camera_configs has {len(option)} cameras; the limit is {MAX_CAMERA_COUNT}")
    configs = {
        validate_camera_name(name): validate_value(f"camera_configs.{name}", fields, CameraConfig)
        for name, fields in option.items()
    }
    return configs or None
