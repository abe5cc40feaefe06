"""Types and argument checks that every task shares."""

from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator

Observation = dict[str, np.ndarray]


def validate_action(action: object, shape: tuple[int, ...]) -> np.ndarray:
    """Return `action` as a float64 array. Raise ValueError unless it has `shape` and is finite."""
    try:
        array = np.asarray(action, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"an action must be an array of numbers of shape {shape}, not {action!r}") from None
    if array.shape != shape:
        raise ValueError(f"an action must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"an action must be finite, but this contains NaN or infinity: {array}")
    return array


def make_robot_env(*arguments: object) -> gym.Env:
    """Call `touchgym.sim2real.backends.robot_env.make_robot_env`, which is imported only for an env with a lab."""
    entry_point = load_env_creator("touchgym.sim2real.backends.robot_env:make_robot_env")
    return cast(gym.Env, entry_point(*arguments))


def check_no_reset_options(options: dict[str, Any] | None) -> None:
    if options:
        raise ValueError(f"reset takes no options, but got {', '.join(map(str, options))}; pass them to gym.make")
