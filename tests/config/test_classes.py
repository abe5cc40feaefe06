import pickle
from dataclasses import FrozenInstanceError, asdict, field, replace
from typing import Annotated, Literal

import numpy as np
import pytest
import tyro
from helpers import run_python

from touchgym.config.classes import config_class, validate_value
from touchgym.config.fields import Choice, ImageSize, Interval, Length, Point, Range
from touchgym.config.validation import validate_config


@config_class("box", kw_only=True)
class Box:
    low: Annotated[tuple[float, float, float], Point(2)]
    height: Annotated[float, Range(0, 1, "m")] = 0.5

    def __post_init__(self):
        if self.low[2] + self.height > 2:
            raise ValueError("{key}.low plus {key}.height must be at most 2 m")


@config_class()
class Options:
    steps: Annotated[int, Range(1, 1_000_000)] = 1
    noise: Annotated[float, Range(0, 0.05, "m")] | None = None
    size: ImageSize = (8, 8)
    layout: Literal["varied", "fixed"] = "varied"
    cameras: tuple[Annotated[str, Choice(("wrist", "front"), "camera")], ...] = ()
    depth: bool = False
    title: str = ""
    friction: Annotated[tuple[float, float], Interval(0, 1)] = (0.0, 0.0)


@config_class()
class Scene(Options):
    obstacles: Annotated[tuple[Box, ...], Length(0, 2)] = ()
    zones: dict[Literal["left", "right"], Box] = field(default_factory=dict)


def test_lists_tables_and_numpy_values_are_converted_to_the_annotated_types():
    zones = {"left": {"low": np.zeros(3)}}
    scene = Scene(np.int64(2), 0, [np.int32(9), 10], depth=np.True_, friction=[0, np.float32(1)], zones=zones)
    expected = Scene(2, 0.0, (9, 10), depth=True, friction=(0.0, 1.0), zones={"left": Box(low=(0.0, 0.0, 0.0))})
    assert repr(scene) == repr(expected)
    assert [type(value) for value in (scene.steps, scene.noise, scene.size, scene.depth)] == [int, float, tuple, bool]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"steps": "3"}, "steps must be an integer from 1 to 1000000, not '3'"),
        ({"steps": True}, "steps must be an integer from 1 to 1000000, not True"),
        ({"steps": 2.0}, "steps must be an integer from 1 to 1000000, not 2.0"),
        ({"noise": False}, "noise must be a number from 0 to 0.05 m, not False"),
        ({"noise": float("nan")}, "noise must be a number from 0 to 0.05 m, not nan"),
        ({"size": 96}, "size must be a pair, (height, width), not 96"),
        ({"size": [96, 1]}, "size's width must be an integer from 8 to 4096, not 1"),
        ({"layout": "fixd"}, "unknown layout 'fixd'; choose from varied, fixed. Did you mean 'fixed'?"),
        ({"cameras": ["rist"]}, "unknown camera 'rist'; choose from wrist, front. Did you mean 'wrist'?"),
        ({"cameras": "wrist"}, "cameras must be a list, not 'wrist'"),
        ({"depth": 1}, "depth must be True or False, not 1"),
        ({"title": 3}, "title must be a string, not 3"),
        ({"friction": (1, 0)}, "friction's max must be at least its min, 1, not 0.0"),
        ({"obstacles": [1, 2, 3]}, "obstacles must be a list of at most 2 items, not [1, 2, 3]"),
        ({"obstacles": [3]}, "obstacles[0] must be a table (a dict) with keys among low, height, not 3"),
        ({"obstacles": [{"low": [0, 3, 0]}]}, "obstacles[0].low[1] must be a number from -2 to 2 m, not 3"),
        ({"zones": 3}, "zones must be a table, not 3"),
        ({"zones": {"up": {}}}, "unknown name in zones, 'up'; choose from left, right"),
        ({"zones": {"left": {}}}, "zones.left.low is missing"),
        ({"zones": {"left": {"lo": 0}}}, "unknown key 'zones.left.lo'; choose from low, height. Did you mean 'low'?"),
        ({"zones": {"left": {"low": [0, 0, 2]}}}, "zones.left.low plus zones.left.height must be at most 2 m"),
    ],
)
def test_an_error_names_the_dotted_key_the_value_and_what_is_valid(values, message):
    with pytest.raises(ValueError) as direct_error:
        Scene(**values)
    with pytest.raises(ValueError) as table_error:
        validate_value("", values, Scene)
    assert str(direct_error.value) == str(table_error.value) == message


def test_a_directly_constructed_config_uses_its_own_key_and_its_error_can_be_pickled():
    with pytest.raises(ValueError) as error:
        Box(low=(0, 0, 2))
    assert str(pickle.loads(pickle.dumps(error.value))) == "box.low plus box.height must be at most 2 m"


def test_an_unknown_keyword_option_is_named_with_its_owner():
    with pytest.raises(ValueError, match=r"unknown MyTask option 'layuot'; choose from steps.*Did you mean 'layout'"):
        validate_config("MyTask", {"layuot": "fixed"}, Options)


def test_a_config_is_a_standard_frozen_dataclass():
    options = Options(steps=3)
    assert pickle.loads(pickle.dumps(options)) == Options(**asdict(options)) == replace(Options(), steps=3)
    assert tyro.cli(Options, args=["--size", "9", "10", "--depth"]) == Options(size=(9, 10), depth=True)
    with pytest.raises(ValueError, match="steps must be"):
        replace(options, steps=0)
    with pytest.raises(FrozenInstanceError):
        options.steps = 4
    with pytest.raises(TypeError):
        Box((0, 0, 0))


def test_importing_touchgym_does_not_import_pydantic():
    assert run_python("import sys, touchgym; print('pydantic' in sys.modules)") == "False"
