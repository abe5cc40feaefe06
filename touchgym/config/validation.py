"""Validation of function arguments, with the same constraints and messages as the fields of a config class."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Annotated, Any, TypeVar

from touchgym.config.classes import validate_value
from touchgym.config.fields import Choice, ImageSize, Range

Config = TypeVar("Config")


def validate_choice(name: str, value: object, choices: Collection[str | None]) -> Any:
    """Return `value`. Raise ValueError, suggesting the nearest of `choices`, if it is not one of them."""
    Choice(choices, label=name).validate(value)
    return value


def validate_float(name: str, value: object, low: float, high: float, unit: str = "") -> float:
    return validate_value(name, value, Annotated[float, Range(low, high, unit)])


def validate_int(name: str, value: object, low: int, high: float = math.inf) -> int:
    return validate_value(name, value, Annotated[int, Range(low, high)])


def validate_bool(name: str, value: object) -> bool:
    return validate_value(name, value, bool)


def validate_image_size(name: str, value: object) -> tuple[int, int]:
    return validate_value(name, value, ImageSize)


def validate_config(name: str, value: object, config_type: type[Config]) -> Config:
    """Return `value` as the config class `config_type`, given as an instance or as a mapping of keyword arguments.

    `name` says whose options these are, as in "unknown UsbInsert option 'layuot'". Fields are named as in a direct
    call of `config_type`.
    """
    if not isinstance(value, Mapping):
        return validate_value(name, value, config_type)
    field_names = [field.name for field in dataclasses.fields(config_type)]  # type: ignore[arg-type]
    for key in value:
        validate_choice(f"{name} option", key, field_names)
    return validate_value(getattr(config_type, "__config_key__", name), value, config_type)
