"""Config classes: frozen dataclasses whose constructor arguments pydantic validates against their annotations."""

from __future__ import annotations

import dataclasses
import functools
import operator
import types
import typing
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, dataclass_transform

import numpy as np

from touchgym.config.fields import Choice, Expected, Length, Parse, Range
from touchgym.config.messages import KEY, format_choices, format_validation_error, substitute_key
from touchgym.errors import ConfigError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Config = TypeVar("Config")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def config_class(key: str = "", *, kw_only: bool = False, eq: bool = True) -> Callable[[type[Config]], type[Config]]:
    """Return a decorator that makes a frozen dataclass and validates its arguments before `__post_init__` runs.

    `key` prefixes field names in error messages when the class is constructed directly; when it is nested in
    another config, its dotted key there is used. A ValueError from `__post_init__` may refer to that prefix as
    `{key}`. Default values are not validated.
    """

    def decorate(cls: type[Config]) -> type[Config]:
        config_type: Any = dataclasses.dataclass(cls, frozen=True, kw_only=kw_only, eq=eq)
        initialize = config_type.__init__

        @functools.wraps(initialize)
        def validate_and_initialize(self: object, /, *args: object, **kwargs: object) -> None:
            positional = zip(config_type.__match_args__, args, strict=False)
            try:
                valid_args = [_validate_field(config_type, name, value) for name, value in positional]
                valid_kwargs = {name: _validate_field(config_type, name, value) for name, value in kwargs.items()}
                initialize(self, *valid_args, *args[len(valid_args) :], **valid_kwargs)
            except ValueError as error:
                raise ConfigError(substitute_key(str(error), key), template=str(error)) from None

        config_type.__init__ = validate_and_initialize
        config_type.__config_key__ = key
        return config_type

    return decorate


def validate_value(key: str, value: object, annotation: object) -> Any:
    """Return `value` converted to `annotation`. Raise a one-line ValueError that names `key` if it is invalid."""
    return _run_adapter(_make_adapter(annotation), key, value)


def set_frozen_fields(instance: object, **values: object) -> None:
    """Set attributes of a frozen dataclass, from its `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def _run_adapter(adapter: TypeAdapter[Any], key: str, value: object) -> Any:
    try:
        return adapter.validate_python(value)
    except ValueError as error:
        message = format_validation_error(typing.cast(Any, error), KEY)
    raise ValueError(substitute_key(message, key))


def _validate_field(config_type: type, name: str, value: object) -> object:
    field = config_type.__dataclass_fields__.get(name)  # type: ignore[attr-defined]
    if field is None or value is field.default:  # the dataclass raises TypeError for an unknown name
        return value
    return _run_adapter(_make_field_adapter(config_type, name), f"{KEY}.{name}", value)


@functools.cache
def _make_field_adapter(config_type: type, name: str) -> TypeAdapter[Any]:
    return _make_adapter(typing.get_type_hints(config_type, include_extras=True)[name])


@functools.lru_cache(maxsize=1024)
def _make_adapter(annotation: object) -> TypeAdapter[Any]:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(_make_strict(annotation), config=ConfigDict(arbitrary_types_allowed=True))


def _make_strict(annotation: Any) -> Any:
    """Return `annotation` with the constraints that this package implies for its plain types.

    pydantic's strict mode refuses a list for a tuple and a table for a dataclass, and its lax mode accepts "3" and
    True as numbers, so neither suits values that come from TOML, JSON and Python alike.
    """
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        base, *constraints = arguments
        return Annotated[_make_strict(base), *constraints]
    if origin is Literal and all(isinstance(argument, str | None) for argument in arguments):
        return Annotated[annotation, Choice(arguments)]
    if origin in (typing.Union, types.UnionType):
        union = functools.reduce(operator.or_, map(_make_strict, arguments))
        members = [argument for argument in arguments if argument is not types.NoneType]
        names = " or ".join(getattr(member, "__name__", str(member)) for member in members)
        return union if len(members) == 1 else Annotated[union, Expected(f"a {names}")]
    if origin in (tuple, list, dict):
        container = origin[tuple(map(_make_strict, arguments))]
        if origin is dict:
            return container
        is_fixed_length = origin is tuple and ... not in arguments
        return Annotated[container, Length(len(arguments), len(arguments)) if is_fixed_length else Length()]
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return Annotated[object, Parse(functools.partial(_parse_table, annotation))]
    if annotation is int or annotation is float:
        return Annotated[annotation, Range()]
    if annotation is bool:
        return Annotated[bool, Parse(_parse_bool)]
    if annotation is str:
        return Annotated[str, Expected("a string")]
    return annotation


def _parse_bool(value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{KEY} must be True or False, not {value!r}")
    return bool(value)


def _parse_table(config_type: type, value: object) -> object:
    """Return `value` as an instance of the dataclass `config_type`, given as an instance or as a mapping of fields."""
    if isinstance(value, config_type):
        return value
    fields = {field.name: field for field in dataclasses.fields(config_type) if field.init}
    if not isinstance(value, Mapping):
        raise ValueError(f"{KEY} must be a table (a dict) with keys among {', '.join(fields)}, not {value!r}")
    for name in value:
        if name not in fields:
            raise ValueError(f"unknown key {f'{KEY}.{name}'!r}; {format_choices(name, fields)}")
    for name, field in fields.items():
        if name not in value and field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{KEY}.{name} is missing")
    try:
        return config_type(**value)
    except ConfigError as error:
        raise ValueError(error.template) from None
