"""One episode in one HDF5 file. docs/formats.md describes the layout."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from touchgym.storage import formats, hdf5
from touchgym.storage.env_arguments import validate_env_arguments
from touchgym.storage.migrations import Fields

STEP_ARRAYS = ("actions", "rewards", "terminated", "truncated")
OPTIONAL_ARRAYS = ("goals", "forces", "expert_goals")


@dataclass(frozen=True)
class Episode:
    """N steps. Each observation has N + 1 rows, from the reset on; `actions[k]` is the response to row k.

    `actions` are the policy's outputs, and `goals` are the same in metres: both precede noise and the integrator.
    `gym.make(env_id, **env_kwargs)`, reset with `seed`, replays it.
    """

    env_id: str
    env_kwargs: Fields
    seed: int | None  # None for a real or imported recording, which cannot be replayed
    outcome: str  # "success", "timeout", or the cause of the failure
    observations: dict[str, np.ndarray]
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    versions: dict[str, str]
    # The optional arrays, which the USB task has. `TaskDeclaration.recorded_info` names their `info` keys.
    goals: np.ndarray | None = None
    forces: np.ndarray | None = None
    expert_goals: np.ndarray | None = None  # the expert's labels, if a learned policy acted

    def __len__(self) -> int:
        return len(self.actions)


def get_episode_path(directory: Path, index: int) -> Path:
    return directory / f"episode_{index:06d}.hdf5"


def save_episode(episode: Episode, path: str | os.PathLike[str]) -> None:
    validate_env_arguments(Path(path), episode.env_id, episode.env_kwargs)
    with hdf5.create_file(Path(path), formats.EPISODE, episode.versions) as file:
        file.attrs.update(env_id=episode.env_id, env_kwargs=json.dumps(episode.env_kwargs))
        file.attrs.update(seed=json.dumps(episode.seed), outcome=episode.outcome)
        for name in (*STEP_ARRAYS, *OPTIONAL_ARRAYS):
            if getattr(episode, name) is not None:
                hdf5.write_array(file, name, getattr(episode, name))
        for name, array in episode.observations.items():
            hdf5.write_array(file, f"observations/{name}", array)


def read_episode_attributes(file: h5py.File) -> Fields:
    """Return the migrated attributes. Raise ValueError if the env would select hardware or import code."""
    return hdf5.read_attributes(file, formats.EPISODE, json_keys=("env_kwargs", "seed"))


def load_episode(path: str | os.PathLike[str], observations: Iterable[str] | None = None) -> Episode:
    """Read an episode, with all of its observations or only those in `observations`."""
    with hdf5.open_file(Path(path), formats.EPISODE) as file:
        attributes = read_episode_attributes(file)
        stored_observations = file["observations"]
        names = list(stored_observations if observations is None else observations)
        if missing_names := [name for name in names if name not in stored_observations]:
            raise ValueError(
                f"{path} has no observation {', '.join(missing_names)}; it holds {', '.join(stored_observations)}"
            )
        return Episode(
            env_id=attributes["env_id"],
            env_kwargs=attributes["env_kwargs"],
            seed=attributes["seed"],
            outcome=attributes["outcome"],
            observations={name: hdf5.read_array(stored_observations[name]) for name in names},
            versions=attributes["versions"],
            **{name: file[name][()] for name in STEP_ARRAYS},
            **{name: file[name][()] for name in OPTIONAL_ARRAYS if name in file},
        )
