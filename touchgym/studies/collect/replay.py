"""Replay of a stored episode in the simulator."""

import os
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import gymnasium as gym
import numpy as np

from touchgym.config import validation
from touchgym.data.episodes import Episode, load_episode
from touchgym.envs.registration import TASKS
from touchgym.storage import formats
from touchgym.storage.hdf5 import open_file
from touchgym.storage.versions import get_package_versions
from touchgym.studies.report.video import write_video
from touchgym.studies.rollout.episode_loop import Step, run_episode


def replay_episode(episode_file: str | os.PathLike[str], out: str | os.PathLike[str]) -> Path:
    """Replay an episode's actions from its seed, check every state bit for bit, and write a video into `out`.

    Return the path of the video.
    """
    episode = load_episode(episode_file, observations=_select_checked_keys(_list_observation_keys(episode_file)))
    _require_seed(episode)
    validation.validate_choice(f"env in {episode_file}", episode.env_id, list(TASKS))
    video_path = Path(out) / f"{Path(episode_file).stem}.mp4"
    with gym.make(episode.env_id, max_episode_steps=len(episode), render_mode="rgb_array", **episode.env_kwargs) as env:
        write_video(video_path, env, iterate_replayed_steps(env, episode))
    return video_path


def _list_observation_keys(episode_file: str | os.PathLike[str]) -> list[str]:
    with open_file(Path(episode_file), formats.EPISODE) as file:
        return list(file["observations"])


def _select_checked_keys(keys: Collection[str]) -> list[str]:
    """Return "state", or all of `keys` for a task that has no "state", such as edge grasping."""
    return ["state"] if "state" in keys else list(keys)


def _require_seed(episode: Episode) -> int:
    if episode.seed is None:
        raise ValueError("this episode is a real or imported recording, which the simulator cannot replay")
    return episode.seed


def iterate_replayed_steps(env: gym.Env, episode: Episode) -> Iterator[Step]:
    """Yield the steps of `episode`, replayed in `env`. Raise ValueError at the first state that differs."""
    actions = iter(episode.actions)
    steps = run_episode(env, lambda obs: next(actions), _require_seed(episode))
    checked_keys = _select_checked_keys(episode.observations)
    for index, step in enumerate(islice(steps, len(episode) + 1)):
        observations = step.named_observations
        if not all(np.array_equal(observations.get(key, ()), episode.observations[key][index]) for key in checked_keys):
            raise ValueError(f"the replay differs from the recording at step {index} ({_explain_mismatch(episode)})")
        yield step


def _explain_mismatch(episode: Episode) -> str:
    current_versions = get_package_versions()
    changes = [
        f"{package} was {recorded_version} and is {current_versions.get(package)}"
        for package, recorded_version in episode.versions.items()
        if current_versions.get(package) != recorded_version
    ]
    return "; ".join(changes) or "the file was edited, or recorded with wrappers or on another kind of processor"
