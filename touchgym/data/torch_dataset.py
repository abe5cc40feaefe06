"""Stored episodes of any task as a torch `Dataset`, with observation history and action chunks."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict, get_args

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from touchgym.config import validation
from touchgym.data import demonstrations
from touchgym.data.episodes import load_episode

ActionKey = Literal["actions", "goals", "expert_goals"]
MAX_WINDOW_LENGTH = 10_000


class EpisodeSample(TypedDict):
    """One step. Windows never cross an episode's ends: its first or last step repeats, and is marked as padding."""

    observations: dict[str, Tensor]  # each (history_length, *shape), oldest first, with the stored dtype
    observation_padding: Tensor  # (history_length,)
    actions: Tensor  # (chunk_length, *shape); the first is the response to the newest observation
    action_padding: Tensor  # (chunk_length,)


@dataclass(frozen=True)
class _RowFile:
    """Holds no open file, so it can be pickled, and forked workers share no file position."""

    path: Path
    row_shape: tuple[int, ...]
    dtype: np.dtype

    def append_rows(self, values: np.ndarray) -> None:
        with self.path.open("ab") as file:
            file.write(np.ascontiguousarray(values, self.dtype).data)

    def read_rows(self, rows: np.ndarray) -> Tensor:
        with self.path.open("rb") as file:
            return torch.from_numpy(demonstrations.read_rows(file, rows, self.row_shape, self.dtype))


class EpisodeDataset(Dataset[EpisodeSample]):
    """One sample for each step of the episodes in `directory`.

    Observations are decompressed once into temporary files, which `close` or garbage collection removes.

    Args:
        directory: Episodes from `collect`.
        observation_keys: The observations to load; by default all.
        history_length: The number of observations in a sample, including the current one.
        chunk_length: The number of actions in a sample.
        action_key: The array of `Episode` that gives the actions.
        outcomes: Keep only the episodes with these outcomes, such as ["success"]; by default all.
        image_sizes: A (height, width) for each observation to resize.
        scratch_directory: The parent of the temporary files; by default the system's.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        observation_keys: Sequence[str] | None = None,
        *,
        history_length: int = 1,
        chunk_length: int = 1,
        action_key: ActionKey = "actions",
        outcomes: Collection[str] | None = None,
        image_sizes: Mapping[str, tuple[int, int]] | None = None,
        scratch_directory: str | os.PathLike[str] | None = None,
    ) -> None:
        history_length = validation.validate_int("history_length", history_length, 1, MAX_WINDOW_LENGTH)
        chunk_length = validation.validate_int("chunk_length", chunk_length, 1, MAX_WINDOW_LENGTH)
        self._history_offsets = np.arange(1 - history_length, 1)
        self._chunk_offsets = np.arange(chunk_length)
        validation.validate_choice("action_key", action_key, get_args(ActionKey))
        for name, value in {"observation_keys": observation_keys, "outcomes": outcomes}.items():
            if isinstance(value, str):
                raise ValueError(f"{name} must be a list, such as [{value!r}], not {value!r}")
        episodes = _select_episodes(Path(directory), outcomes)
        keys = list(episodes[0].shapes if observation_keys is None else observation_keys)
        demonstrations.check_compatible_episodes(episodes, keys)
        _validate_same_actions(episodes, action_key)
        self._image_sizes = {}
        image_keys = [key for key in keys if len(episodes[0].shapes[key]) in (2, 3)]
        for key, size in (image_sizes or {}).items():
            validation.validate_choice("image in image_sizes,", key, image_keys)
            self._image_sizes[key] = validation.validate_image_size(f"image_sizes[{key!r}]", size)

        self.episode_paths = [episode.path for episode in episodes]
        # The index of each episode's first sample, and then the number of samples.
        self.episode_starts = np.cumsum([0, *(episode.step_count for episode in episodes)])
        self._directory = Path(tempfile.mkdtemp(prefix="touchgym-", dir=scratch_directory)).resolve()
        self._owner_pid = os.getpid()
        weakref.finalize(self, _remove_directory, self._directory, self._owner_pid)
        self._files: dict[str, _RowFile] = {}
        # Every sample's action, for computing normalization statistics.
        self.actions = np.concatenate([self._unpack_episode(path, keys, action_key) for path in self.episode_paths])
        if self.actions.dtype == np.float64:
            self.actions = self.actions.astype(np.float32)

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, index: int) -> EpisodeSample:
        row = range(len(self))[index]
        history_rows = demonstrations.offset_rows(self.episode_starts, np.array([row]), self._history_offsets)[0]
        chunk_rows = demonstrations.offset_rows(self.episode_starts, np.array([row]), self._chunk_offsets)[0]
        return EpisodeSample(
            observations={key: file.read_rows(history_rows) for key, file in self._files.items()},
            observation_padding=torch.from_numpy(history_rows != row + self._history_offsets),
            actions=torch.from_numpy(self.actions[chunk_rows]),
            action_padding=torch.from_numpy(chunk_rows != row + self._chunk_offsets),
        )

    def close(self) -> None:
        """Remove the temporary files."""
        _remove_directory(self._directory, self._owner_pid)

    def _unpack_episode(self, path: Path, keys: Sequence[str], action_key: ActionKey) -> np.ndarray:
        """Append the episode's observations to the files, and return its actions."""
        episode = load_episode(path, keys)
        actions = getattr(episode, action_key)
        if actions is None:
            raise ValueError(f"{path} has no {action_key}; choose another action_key")
        demonstrations.validate_finite(path, {action_key: actions, **episode.observations})
        for key, observations in episode.observations.items():
            frames = observations[:-1]  # the last observation has no action
            if size := self._image_sizes.get(key):
                shape = (*size, *frames.shape[3:])
                frames = np.stack([demonstrations.resize_image(frame, size).reshape(shape) for frame in frames])
            if key not in self._files:
                self._files[key] = _RowFile(self._directory / str(len(self._files)), frames.shape[1:], frames.dtype)
            self._files[key].append_rows(frames)
        return actions


def _select_episodes(directory: Path, outcomes: Collection[str] | None) -> list[demonstrations.EpisodeMetadata]:
    episodes = demonstrations.scan_episodes(directory)
    selected = [episode for episode in episodes if outcomes is None or episode.outcome in outcomes]
    if not selected:
        found_outcomes = sorted({episode.outcome for episode in episodes})
        raise ValueError(f"no episode in {directory} has an outcome in {outcomes}; they have {found_outcomes}")
    return selected


def _validate_same_actions(episodes: Sequence[demonstrations.EpisodeMetadata], action_key: ActionKey) -> None:
    """Raise ValueError if equal action values would have different meanings in different episodes."""

    def describe_actions(episode: demonstrations.EpisodeMetadata) -> str:
        action_mode = episode.env_kwargs.get("action_mode") if action_key == "actions" else None
        return episode.env_id + (f" with action_mode={action_mode!r}" if action_mode else "")

    expected = describe_actions(episodes[0])
    if others := [episode for episode in episodes if describe_actions(episode) != expected]:
        raise ValueError(
            f"{episodes[0].path.name} is from {expected}, unlike {demonstrations.format_filenames(others)}; "
            f"the first of those is from {describe_actions(others[0])}"
        )


def _remove_directory(directory: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a DataLoader's worker must leave the files to the others
        shutil.rmtree(directory, ignore_errors=True)
