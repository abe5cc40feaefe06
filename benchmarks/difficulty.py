"""The expert solves the USB task, and open-loop policies do not. Seeds 0 to 199, with the varied layout."""

from collections.abc import Callable
from functools import cache, partial
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np
from recording import save_results, summarize_proportion, summarize_values

import touchgym
from touchgym.cluster.jobs import Job, map_jobs
from touchgym.envs.connector.dimensions import PLUG
from touchgym.envs.connector.layout import PORT_POSITION
from touchgym.envs.connector.termination import SEATED_DEPTH
from touchgym.studies.rollout.episode_loop import run_episode

Setting = TypeVar("Setting")
Result = TypeVar("Result")

SEED_COUNT = 200
ACTION_NOISE = 0.0025  # m


class ExpertResult(NamedTuple):
    is_success: bool
    step_count: int


@cache
def get_env(**options: Any) -> gym.Env:
    return gym.make("touchgym/UsbInsert-v0", cameras=(), sensor=None, action_mode="absolute", **options)


def run_expert(options: dict, job: Job) -> ExpertResult:
    env = get_env(**options)
    steps = list(run_episode(env, touchgym.expert(env), job.index))
    return ExpertResult(steps[-1].info["is_success"], len(steps) - 1)


def replay_other_seed(options: dict, job: Job) -> bool:
    """Return whether another seed's expert actions succeed. The last action is repeated until the time limit."""
    env = get_env(**options)
    recorded_actions = [step.action for step in run_episode(env, touchgym.expert(env), job.index + SEED_COUNT)][1:]
    actions = chain(recorded_actions, repeat(recorded_actions[-1]))
    *_, last_step = run_episode(env, lambda obs: next(actions), job.index)
    return last_step.info["is_success"]


def push_open_loop(goal_depth: float, job: Job) -> bool:
    """Return whether a goal that descends to `goal_depth` below the mean port's opening ever seats the plug."""
    env = get_env(start="grasped", action_noise=ACTION_NOISE)
    opening_height = PORT_POSITION[2] + PLUG.grip_height
    final_height = opening_height - goal_depth
    heights = chain(np.linspace(opening_height + 0.05, final_height, 40), repeat(final_height))
    steps = run_episode(env, lambda obs: np.array([*PORT_POSITION[:2], next(heights), 0]), job.index)
    plug_states = (env.unwrapped.backend.physics.get_plug_state() for _ in steps)
    return any(plug.port == 0 and plug.depth >= SEATED_DEPTH for plug in plug_states)


def map_seeds(function: Callable[[Setting, Job], Result], setting: Setting) -> list[Result]:
    return map_jobs(partial(function, setting), SEED_COUNT, seed=0, description=f"{function.__name__} {setting}")


def main() -> None:
    results = {}
    settings: list[dict] = [
        {"start": start, "action_noise": noise} for start in ("holder", "grasped") for noise in (0, ACTION_NOISE)
    ]
    randomized_settings = [{"action_noise": ACTION_NOISE, "randomize": name} for name in ("train", "held-out")]
    for options in [*settings, *randomized_settings]:
        episodes = map_seeds(run_expert, options)
        success = summarize_proportion(sum(episode.is_success for episode in episodes), SEED_COUNT)
        step_counts = summarize_values([episode.step_count for episode in episodes])
        results[f"expert {options}"] = success | {"steps": step_counts}
    for options in settings:
        success_count = sum(map_seeds(replay_other_seed, options))
        results[f"replayed {options}"] = summarize_proportion(success_count, SEED_COUNT)
    for goal_depth in (0.01, 0.02, 0.04):
        success_count = sum(map_seeds(push_open_loop, goal_depth))
        results[f"blind push, goal {goal_depth} m below the mouth"] = summarize_proportion(success_count, SEED_COUNT)
    save_results(__file__, results)


if __name__ == "__main__":
    main()
