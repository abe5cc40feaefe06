"""The loop that runs a policy in an env."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from touchgym.data.episodes import Episode
from touchgym.envs.declarations import TaskDeclaration, get_task_declaration
from touchgym.envs.interface import Observation
from touchgym.envs.task import Task
from touchgym.storage.versions import get_package_versions

SINGLE_OBSERVATION_KEY = "observation"  # names the observation of an env whose space is not a Dict


@dataclass(frozen=True)
class Step:
    """The result of one action. The first step of an episode is its reset, and has no action."""

    action: np.ndarray | None
    obs: Observation
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    outcome: str = ""  # "success", a cause of failure, "timeout" or "terminated"; empty while the episode continues

    @property
    def named_observations(self) -> Observation:
        return self.obs if isinstance(self.obs, Mapping) else {SINGLE_OBSERVATION_KEY: np.asarray(self.obs)}


def run_episode(
    env: gym.Env, policy: Callable[[Observation], np.ndarray], seed: int, options: dict[str, Any] | None = None
) -> Iterator[Step]:
    """Run one episode, a step at a time. A policy that has a `reset` is reset first."""
    declaration = get_task_declaration(env)
    has_array_actions = isinstance(env.action_space, gym.spaces.Box)
    obs, info = env.reset(seed=seed, options=options)
    if hasattr(policy, "reset"):
        policy.reset()
    step = Step(None, obs, 0.0, False, False, info)
    yield step
    while not (step.terminated or step.truncated):
        action = policy(step.obs)
        # `[()]` turns a 0-d array into the scalar that a discrete env may use as a dict key.
        if isinstance(env.action_space, gym.spaces.Discrete):
            action = np.asarray(action)[()]
        elif has_array_actions:
            action = np.array(action)
        obs, reward, terminated, truncated, info = env.step(action)
        outcome = _get_outcome(declaration, info, terminated, truncated)
        step = Step(action, obs, float(reward), terminated, truncated, info, outcome)
        yield step


def _get_outcome(declaration: TaskDeclaration, info: Mapping[str, object], terminated: bool, truncated: bool) -> str:
    if info.get(declaration.success_key):
        return "success"
    failure = info.get(declaration.failure_key)
    if failure and isinstance(failure, str):
        return failure
    if truncated:
        return "timeout"
    return "terminated" if terminated else ""


def get_stored_kwargs(env: gym.Env) -> dict[str, Any]:
    """Return the JSON options that make `env` again, without its wrappers. Built-in tasks inline their files."""
    task = env.unwrapped
    if isinstance(task, Task):
        return task.options.as_kwargs()
    assert task.spec is not None
    return {name: value for name, value in task.spec.kwargs.items() if name != "render_mode"}


def record_episode(env: gym.Env, steps: Iterable[Step], seed: int | None) -> Episode:
    """Return the episode of a rollout from `seed`."""
    all_steps = list(steps)
    transitions = all_steps[1:]
    frames = [step.named_observations for step in all_steps]
    declared_info = get_task_declaration(env).recorded_info
    recorded_info = {name: key for name, key in declared_info.items() if key in all_steps[0].info}
    assert env.unwrapped.spec is not None
    return Episode(
        env_id=env.unwrapped.spec.id,
        env_kwargs=get_stored_kwargs(env),
        seed=seed,
        outcome=transitions[-1].outcome,
        observations={name: np.stack([frame[name] for frame in frames]) for name in frames[0]},
        actions=np.array([step.action for step in transitions]),
        rewards=np.array([step.reward for step in transitions]),
        terminated=np.array([step.terminated for step in transitions]),
        truncated=np.array([step.truncated for step in transitions]),
        versions=get_package_versions(),
        **{name: np.array([step.info[key] for step in transitions]) for name, key in recorded_info.items()},
    )
