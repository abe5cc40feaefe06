"""Save a simulated env mid-episode, and resume from there exactly."""

import copy
from dataclasses import dataclass

import gymnasium as gym

from touchgym.envs.interface import Observation
from touchgym.envs.task import Task, TaskState

_STEP_COUNT_ATTRIBUTE = "_elapsed_steps"  # TimeLimit's, which has no public name


@dataclass(frozen=True)
class Snapshot:
    """A value to keep in memory or send to another process. It is not a stored format."""

    task_name: str
    options: dict[str, object]
    state: TaskState
    step_count: int | None  # None without a time limit


def snapshot(env: gym.Env) -> Snapshot:
    """Return a copy of the env's state: physics, controller, sensor, random generators and the step count."""
    task = _get_simulated_task(env)
    has_time_limit = env.has_wrapper_attr(_STEP_COUNT_ATTRIBUTE)
    step_count = env.get_wrapper_attr(_STEP_COUNT_ATTRIBUTE) if has_time_limit else None
    return Snapshot(_get_task_name(task), task.options.as_kwargs(), copy.deepcopy(task.get_state()), step_count)


def restore(env: gym.Env, saved: Snapshot) -> Observation:
    """Set an env of the same task and options to the state `saved`, and return the unwrapped env's observation."""
    task = _get_simulated_task(env)
    if not isinstance(saved, Snapshot):
        raise ValueError(f"saved must be a result of touchgym.snapshot, not a {type(saved).__name__}")
    if saved.task_name != _get_task_name(task):
        raise ValueError(f"the snapshot is from {saved.task_name}, but env is {_get_task_name(task)}")
    differing_options = [name for name, value in task.options.as_kwargs().items() if saved.options.get(name) != value]
    if differing_options:
        raise ValueError(f"the snapshot is from an env with other options: {', '.join(differing_options)}")
    env.reset()  # wrappers require a reset, and clear their own state in it
    if saved.step_count is not None:
        env.set_wrapper_attr(_STEP_COUNT_ATTRIBUTE, saved.step_count, force=False)
    return task.set_state(copy.deepcopy(saved.state))


def _get_simulated_task(env: gym.Env) -> Task:
    task = getattr(env, "unwrapped", None)
    if not isinstance(task, Task):
        raise ValueError(f"env must be a single touchgym env from gym.make, not {env}")
    if not task.is_simulated:
        raise ValueError("a real robot has no snapshots")
    return task


def _get_task_name(task: Task) -> str:
    """Return the class name, which is the same under every id that the task is registered with."""
    return type(task).__name__
