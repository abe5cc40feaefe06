"""Constraints for `Annotated` fields and arguments, as in `Annotated[float, Range(0, 0.05, "m")]`.

Each constraint produces a pydantic core schema. pydantic is imported when a value is first validated, so declaring
a config class does not slow `import touchgym`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from touchgym.config.messages import KEY, format_choices, format_validation_error

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler
    from pydantic_core import CoreSchema

MAX_IMAGE_SIDE = 4096


@dataclass(frozen=True)
class Range:
    """An `int` or a finite `float` in [low, high]. NumPy scalars are converted; strings and booleans are invalid."""

    low: float = -math.inf
    high: float = math.inf
    unit: str = ""

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        number_type = int if source is int else float
        bounds: dict[str, Any] = {}
        if self.low > -math.inf:
            bounds["ge"] = number_type(self.low)
        if self.high < math.inf:
            bounds["le"] = number_type(self.high)
        if number_type is int:
            schema = _make_before_schema(_convert_integer, core_schema.int_schema(strict=True, **bounds))
        else:
            schema = _make_before_schema(
                _convert_real, core_schema.float_schema(strict=True, allow_inf_nan=False, **bounds)
            )
        return _replace_errors(schema, self._format_expected(number_type))

    def _format_expected(self, number_type: type) -> str:
        noun, number_format = ("an integer", "") if number_type is int else ("a number", "g")
        low, high = format(self.low, number_format), format(self.high, number_format)
        if self.high < math.inf:
            return f"{noun} from {low} to {high} {self.unit}".rstrip()
        if self.low > -math.inf:
            return f"{noun} of at least {low} {self.unit}".rstrip()
        return noun


@dataclass(frozen=True, eq=False)
class Choice:
    """One of `choices`, for choices that a `Literal` cannot list. `label` replaces the key in the error message."""

    choices: Collection[str | None]
    label: str = KEY

    def validate(self, value: object) -> None:
        if not isinstance(value, str | None) or value not in self.choices:
            raise ValueError(f"unknown {self.label} {value!r}; {format_choices(value, self.choices)}")

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        return _make_check_schema(self.validate, core_schema.any_schema())


@dataclass(frozen=True)
class Length:
    """A list, tuple or array of `min_count` to `max_count` items. `expected` overrides the error's description."""

    min_count: int = 0
    max_count: float = math.inf
    expected: str = ""

    def validate(self, value: object) -> object:
        items = value.tolist() if isinstance(value, np.ndarray) else value
        if not isinstance(items, tuple | list) or not self.min_count <= len(items) <= self.max_count:
            raise ValueError(f"{KEY} must be {self.expected or self._format_expected()}, not {value!r:.200}")
        return items

    def _format_expected(self) -> str:
        if self.min_count == self.max_count:
            return f"a list of {self.min_count} items"
        if self.max_count < math.inf:
            lower_bound = f"{self.min_count} to" if self.min_count else "at most"
            return f"a list of {lower_bound} {self.max_count} items"
        return f"a list of {self.min_count} or more items" if self.min_count else "a list"

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return _make_before_schema(self.validate, handler(source))


@dataclass(frozen=True)
class Pair:
    """Names for the items of a 2-tuple, which error messages use in place of indices."""

    first: str
    second: str

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import ValidationError, core_schema

        length = Length(2, 2, f"a pair, ({self.first}, {self.second})")

        def validate(value: object, validate_items: Callable[[object], object]) -> object:
            try:
                return validate_items(length.validate(value))
            except ValidationError as error:
                raise ValueError(format_validation_error(error, KEY, (self.first, self.second))) from None

        return core_schema.no_info_wrap_validator_function(validate, handler(source))


@dataclass(frozen=True)
class Expected:
    """Report any failure as "<key> must be `description`, not <value>"."""

    description: str

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return _replace_errors(handler(source), self.description)


@dataclass(frozen=True)
class Parse:
    """Validate and convert the raw value with `function` alone. Its ValueError may contain `{key}`."""

    function: Callable[[Any], object]

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(self.function)


@dataclass(frozen=True)
class After:
    """Replace the validated value with the result of `function`. Its ValueError may contain `{key}`."""

    function: Callable[[Any], object]

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(self.function, handler(source))


@dataclass(frozen=True)
class Point:
    """(x, y, z) with each coordinate within `limit` metres of zero, as a tuple or as an `np.ndarray`."""

    limit: float

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        coordinate: Any = Annotated[float, Range(-self.limit, self.limit, "m")]
        point: Any = Annotated[tuple[coordinate, ...], Length(3, 3, "(x, y, z) in metres")]
        return handler.generate_schema(Annotated[point, After(np.array)] if source is np.ndarray else point)


@dataclass(frozen=True)
class Interval:
    """A (min, max) tuple of floats with low <= min <= max <= high."""

    low: float
    high: float
    unit: str = ""

    def _validate_order(self, interval: tuple[float, float]) -> None:
        if interval[0] > interval[1]:
            raise ValueError(f"{KEY}'s max must be at least its min, {interval[0]:g}, not {interval[1]!r}")

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        bound: Any = Annotated[float, Range(self.low, self.high, self.unit)]
        schema = handler.generate_schema(Annotated[tuple[bound, bound], Pair("min", "max")])
        return _make_check_schema(self._validate_order, schema)


ImageSide = Annotated[int, Range(8, MAX_IMAGE_SIDE)]
ImageSize = Annotated[tuple[ImageSide, ImageSide], Pair("height", "width")]


def _convert_integer(value: object) -> object:
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _convert_real(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError("not a real number")
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _make_before_schema(function: Callable[[object], object], schema: CoreSchema) -> CoreSchema:
    from pydantic_core import core_schema

    return core_schema.no_info_before_validator_function(function, schema)


def _make_check_schema(check: Callable[[Any], None], schema: CoreSchema) -> CoreSchema:
    from pydantic_core import core_schema

    def validate(value: object) -> object:
        check(value)
        return value

    return core_schema.no_info_after_validator_function(validate, schema)


def _replace_errors(schema: CoreSchema, expected: str) -> CoreSchema:
    from pydantic_core import core_schema

    return core_schema.custom_error_schema(schema, "expected", custom_error_message=f"must be {expected}")
