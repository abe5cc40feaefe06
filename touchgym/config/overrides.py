"""Presets, TOML files and flags, each of which overrides part of a config, a nested frozen dataclass."""

import dataclasses
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from touchgym.config import validation
from touchgym.config.text import read_text

Config = TypeVar("Config")

MAX_TOML_BYTES = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_TOML_BYTES)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        location = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(location[1]) - 1] if location else ""
        excerpt = f" in {line[:120]!r}" if line else ""  # repr shows invisible characters, such as a no-break space
        raise ValueError(
            f'{path} is not valid TOML: {error}{excerpt}. Strings need straight "quotes", numbers a decimal point, and '
            "true and false are lower case"
        ) from None


def merge_tables(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested tables recursively; later ones take precedence. Dotted keys, like "training.steps", are expanded."""
    merged: dict[str, Any] = {}
    for table in tables:
        for dotted_key, value in table.items():
            key, _, nested_key = dotted_key.partition(".")
            if nested_key:
                value = {nested_key: value}
            if isinstance(value, Mapping):
                previous = merged.get(key)
                value = merge_tables(previous if isinstance(previous, dict) else {}, value)
            merged[key] = value
    return merged


def override_config(config: Config, values: Mapping[str, object], prefix: str = "") -> Config:
    """Return a copy of `config` with `values` applied. Keys may have hyphens, as flags do. Errors show `prefix`."""
    field_names = list(vars(config))
    changes = {}
    for given_key, value in merge_tables(values).items():
        key = given_key.replace("-", "_")
        if key not in field_names:
            valid_keys = [prefix + name for name in field_names] + _list_nested_keys(config, prefix)
            validation.validate_choice("config key", prefix + key, valid_keys)
        if key in changes:
            raise ValueError(f"{prefix}{key} is given twice")
        changes[key] = _override_value(getattr(config, key), value, prefix + key)
    return dataclasses.replace(config, **changes)  # type: ignore[type-var]


def _override_value(current: object, override: object, dotted_key: str) -> object:
    if dataclasses.is_dataclass(current) and not isinstance(override, type(current)):
        if not isinstance(override, Mapping):
            valid_keys = ", ".join(vars(current))
            raise ValueError(f"{dotted_key} must be a table with keys among {valid_keys}, not {override!r}")
        return override_config(current, override, f"{dotted_key}.")
    if isinstance(current, dict) and isinstance(override, Mapping):
        return current | dict(override)
    return override


def _list_nested_keys(config: object, prefix: str) -> list[str]:
    nested_configs = {name: value for name, value in vars(config).items() if dataclasses.is_dataclass(value)}
    return [f"{prefix}{name}.{key}" for name, nested in nested_configs.items() for key in vars(nested)]


def load_preset(presets: Mapping[str, Config], values: Mapping[str, object]) -> Config:
    """Return the preset that `values["preset"]` names, or else the first, overridden by the other `values`."""
    overrides = dict(values)
    name = overrides.pop("preset", next(iter(presets)))
    preset = presets[validation.validate_choice("preset", name, presets)]
    return override_config(preset, overrides)
