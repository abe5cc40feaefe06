"""The field types that only lab files use."""

import math
import re
from typing import Annotated

import numpy as np

from touchgym.config.classes import validate_value
from touchgym.config.fields import MAX_IMAGE_SIDE, After, Choice, Length, Pair, Parse, Range
from touchgym.config.messages import KEY

CUSTOM_DRIVER_PATTERN = r"[\w.]+:\w+"

_Pixel = Annotated[
    tuple[Annotated[float, Range(0, MAX_IMAGE_SIDE)], Annotated[float, Range(0, MAX_IMAGE_SIDE)]], Pair("x", "y")
]
_FourPixels = Annotated[list[_Pixel], Length(4, 4, "four [x, y] in pixels")]
_FourComponents = Annotated[list[Annotated[float, Range(-1, 1)]], Length(4, 4, "a unit quaternion, [w, x, y, z]")]


def make_driver_constraint(*builtin_names: str) -> After:
    """Return a constraint that accepts one of `builtin_names`, or a custom "package.module:Class"."""

    def validate_driver(name: str) -> str:
        if not re.fullmatch(CUSTOM_DRIVER_PATTERN, name):
            Choice(builtin_names).validate(name)
        return name

    return After(validate_driver)


def _strip_and_require_text(text: str) -> str:
    if not text.strip():
        raise ValueError(f"{KEY} is empty; fill it in, since there is no default")
    return text.strip()


def _parse_quaternion(value: object) -> np.ndarray:
    components = validate_value(KEY, value, _FourComponents)
    norm = math.hypot(*components)
    if abs(norm - 1) > 0.01:
        raise ValueError(f"{KEY} must be a unit quaternion, [w, x, y, z], not {value!r}")
    return np.divide(components, norm)


def _parse_corners(value: object) -> np.ndarray:
    corners = np.array(validate_value(KEY, value, _FourPixels))
    edges = np.roll(corners, -1, axis=0) - corners
    next_edges = np.roll(edges, -1, axis=0)
    cross_products = edges[:, 0] * next_edges[:, 1] - edges[:, 1] * next_edges[:, 0]
    if not ((cross_products > 0).all() or (cross_products < 0).all()):
        raise ValueError(f"{KEY} must list the corners of a convex quadrilateral in order, not {value!r}")
    return corners


NonEmptyText = Annotated[str, After(_strip_and_require_text)]
Quaternion = Annotated[np.ndarray, Parse(_parse_quaternion)]  # normalised, w first
Corners = Annotated[np.ndarray, Parse(_parse_corners)]  # shape (4, 2), as (x, y) in pixels
