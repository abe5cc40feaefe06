"""Episodes for training, which are validated and then decompressed into temporary files for random access."""

import math
import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import cv2
import numpy as np

from touchgym.data.episodes import load_episode, read_episode_attributes
from touchgym.storage import formats, hdf5
from touchgym.storage.migrations import Fields

EPISODE_PATTERN = "[!.]*.hdf5"
MAX_LISTED_FILENAMES = 5

ImageSizes = Mapping[str, tuple[int, int]]  # the (height, width) to resize each image to, by observation key


@dataclass(frozen=True)
class EpisodeMetadata:
    """An episode's attributes and shapes, without its arrays."""

    path: Path
    env_id: str
    env_kwargs: Fields
    outcome: str
    step_count: int
    is_trainable: bool  # it succeeded, or it has expert labels
    shapes: dict[str, tuple[int, ...]]  # of one row of each observation


def scan_episodes(directory: Path) -> list[EpisodeMetadata]:
    """Return the metadata of the episodes in `directory`, sorted by path. Raise ValueError if there are none."""
    episodes = [_read_metadata(path) for path in sorted(directory.glob(EPISODE_PATTERN))]
    if not episodes:
        raise ValueError(
            f"{directory} holds no episodes; make them with `touchgym usb collect` or `touchgym usb import`"
        )
    return episodes


def _read_metadata(path: Path) -> EpisodeMetadata:
    with hdf5.open_file(path, formats.EPISODE) as file:
        attributes = read_episode_attributes(file)
        return EpisodeMetadata(
            path=path,
            env_id=attributes["env_id"],
            env_kwargs=attributes["env_kwargs"],
            outcome=attributes["outcome"],
            step_count=len(file["actions"]),
            is_trainable=attributes["outcome"] == "success" or "expert_goals" in file,
            shapes={key: dataset.shape[1:] for key, dataset in file["observations"].items()},
        )


def check_compatible_episodes(episodes: Sequence[EpisodeMetadata], keys: Sequence[str]) -> None:
    """Raise ValueError if an episode lacks one of the observations `keys`, or differs in its shape or sensor."""
    first = episodes[0]
    sensor = first.env_kwargs.get("sensor")
    if of_other_task := [episode for episode in episodes if episode.env_id != first.env_id]:
        raise ValueError(f"{first.path.name} is an episode of {first.env_id}, unlike {format_filenames(of_other_task)}")
    with_other_sensor = [episode for episode in episodes if episode.env_kwargs.get("sensor") != sensor]
    for key in keys:
        if without_key := [episode for episode in episodes if key not in episode.shapes]:
            raise ValueError(
                f"{key} is missing from {format_filenames(without_key)}; "
                f"the first holds {', '.join(without_key[0].shapes)}"
            )
        if with_other_shape := [episode for episode in episodes if episode.shapes[key] != first.shapes[key]]:
            raise ValueError(
                f"{key} has shape {first.shapes[key]} in {first.path.name}, but {with_other_shape[0].shapes[key]} in "
                f"{format_filenames(with_other_shape)}"
            )
        if key.startswith("tactile") and with_other_sensor:
            raise ValueError(f"the sensor of {first.path.name} is not that of {format_filenames(with_other_sensor)}")


def format_filenames(episodes: Sequence[EpisodeMetadata]) -> str:
    filenames = ", ".join(episode.path.name for episode in episodes[:MAX_LISTED_FILENAMES])
    omitted_count = len(episodes) - MAX_LISTED_FILENAMES
    return f"{filenames} and {omitted_count} more" if omitted_count > 0 else filenames


def resize_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return image if image.shape[:2] == size else cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)


def validate_finite(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Raise ValueError if one of the arrays of the episode at `path` holds NaN or infinity."""
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            step = np.argwhere(~np.isfinite(array))[0, 0]
            raise ValueError(f"{path} holds NaN or infinity in {name}, at step {step}")


def offset_rows(starts: np.ndarray, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return `rows[:, None] + offsets`, clipped to each row's episode. `starts` ends with the number of rows."""
    next_episodes = np.searchsorted(starts, rows, "right")[:, None]
    return np.clip(rows[:, None] + offsets, starts[next_episodes - 1], starts[next_episodes] - 1)


def read_rows(file: IO[bytes], rows: np.ndarray, row_shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return an array of shape (*rows.shape, *row_shape) from a file of consecutive rows."""
    values = np.empty((rows.size, math.prod(row_shape)), dtype)
    for buffer, row in zip(values, rows.ravel().tolist(), strict=True):
        file.seek(row * buffer.nbytes)
        file.readinto(buffer.data)  # type: ignore[attr-defined]
    return values.reshape(*rows.shape, *row_shape)


def _append_rows(rows: np.ndarray, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate `rows` and `arrays`. An empty `rows` may have any shape."""
    return np.concatenate([rows, *arrays] if len(rows) else arrays, dtype=np.float32)


class DemonstrationDataset:
    """The steps of many episodes, as rows. Images stay on disk, so memory use barely grows with the episodes."""

    def __init__(
        self,
        image_sizes: ImageSizes,
        scratch_directory: Path,
        vector_keys: Sequence[str] = ("state",),
        frame_transforms: Mapping[str, Callable[[np.ndarray], np.ndarray]] | None = None,
    ) -> None:
        """`frame_transforms` are applied to the resized frames of their observation keys."""
        scratch_directory.mkdir(parents=True, exist_ok=True)
        self.image_sizes = image_sizes
        self._files: dict[str, IO[bytes]] = {
            key: tempfile.TemporaryFile(dir=scratch_directory)  # noqa: SIM115
            for key in image_sizes
        }
        self._frame_transforms = frame_transforms or {}
        self._dtypes: dict[str, np.dtype] = {}
        self._read_lock = threading.Lock()  # loader threads share each file's position
        self.vectors = {key: np.zeros(0, np.float32) for key in vector_keys}  # observations that stay in memory
        self.goals = np.zeros(0, np.float32)
        self.episode_starts = np.zeros(1, int)  # the first row of each episode, and then the number of rows

    def __len__(self) -> int:
        return len(self.goals)

    @property
    def states(self) -> np.ndarray:
        return self.vectors["state"]

    def add_episodes(self, episodes: Sequence[EpisodeMetadata]) -> None:
        """Append each step of `episodes`. The goals are the expert's labels where an episode has them."""
        new_vectors: dict[str, list[np.ndarray]] = {key: [] for key in self.vectors}
        new_goals = []
        for metadata in episodes:
            episode = load_episode(metadata.path, (*self.vectors, *self.image_sizes))
            goals = episode.goals if episode.expert_goals is None else episode.expert_goals
            if goals is None:
                raise ValueError(f"{metadata.path} has no goals; it is an episode of {metadata.env_id}")
            validate_finite(metadata.path, {"goals": goals, **episode.observations})
            for key in self._files:
                self._append_frames(key, episode.observations[key][:-1])  # the last observation has no action
            for key, arrays in new_vectors.items():
                arrays.append(episode.observations[key][:-1])
            new_goals.append(goals)
        episode_ends = len(self) + np.cumsum([len(goals) for goals in new_goals], dtype=int)
        self.episode_starts = np.append(self.episode_starts, episode_ends)
        self.vectors = {key: _append_rows(self.vectors[key], arrays) for key, arrays in new_vectors.items()}
        self.goals = _append_rows(self.goals, new_goals)

    def _append_frames(self, key: str, frames: np.ndarray) -> None:
        self._dtypes[key] = frames.dtype
        file = self._files[key]
        file.seek(0, os.SEEK_END)
        resized_frames = (resize_image(frame, self.image_sizes[key]) for frame in frames)
        if transform := self._frame_transforms.get(key):
            resized_frames = (transform(frame) for frame in resized_frames)
        file.writelines(frame.data for frame in resized_frames)

    def read_frames(self, key: str, rows: np.ndarray) -> np.ndarray:
        """Return the image `key` of each row, with shape (*rows.shape, height, width, 3)."""
        with self._read_lock:
            return read_rows(self._files[key], rows, (*self.image_sizes[key], 3), self._dtypes[key])

    def get_offset_rows(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return `rows[:, None] + offsets`, clipped to each row's episode."""
        return offset_rows(self.episode_starts, rows, offsets)

    def close(self) -> None:
        for file in self._files.values():
            file.close()
