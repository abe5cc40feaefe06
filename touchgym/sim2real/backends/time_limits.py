"""Detects, from inside an env's `step`, that an enclosing `TimeLimit` wrapper is about to truncate the episode."""

import inspect

from gymnasium.wrappers import TimeLimit


def is_final_step() -> bool:
    """Return whether a `TimeLimit.step` on the call stack will return truncated=True for the current step.

    `gym.make` applies `TimeLimit` outside the entry point's wrappers and never passes `max_episode_steps` to them, and
    a user may add another `TimeLimit`. The call stack is the only link from the env to those wrappers.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code is TimeLimit.step.__code__:
            wrapper = frame.f_locals["self"]
            if wrapper._elapsed_steps + 1 >= wrapper._max_episode_steps:
                return True
        frame = frame.f_back
    return False
