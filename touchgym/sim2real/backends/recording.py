"""Writes a real episode step by step, so that a crash loses no earlier step."""

import json
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from touchgym.data.episodes import get_episode_path
from touchgym.envs.declarations import get_task_declaration
from touchgym.envs.interface import Observation
from touchgym.storage import formats, hdf5
from touchgym.storage.atomic import refuse_existing

UNFINISHED_SUFFIX = ".unfinished"  # of a running episode's file, and of one whose process was killed
MAX_PENDING_WRITE_COUNT = 100


class EpisodeWriter:
    """Writes in a background thread. An error in that thread is raised by a later call."""

    def __init__(self, directory: Path, env_id: str, env_kwargs: dict[str, Any], obs: Observation) -> None:
        self._path = get_episode_path(directory, _find_next_episode_index(directory))
        self._unfinished_path = self._path.with_name(self._path.name + UNFINISHED_SUFFIX)
        self._file = h5py.File(self._unfinished_path, "x", locking=False)
        hdf5.write_header(self._file, formats.EPISODE)
        self._file.attrs.update(env_id=env_id, env_kwargs=json.dumps(env_kwargs), seed="null", outcome="interrupted")
        self._executor = ThreadPoolExecutor(1)
        self._pending_writes = deque[Future[None]]()
        self._info_keys_by_field = get_task_declaration(env_id).recorded_info
        self._step_count = 0
        self._datasets: dict[str, h5py.Dataset] = {}
        self._submit_row({}, obs)

    def add_step(
        self, action: ArrayLike, obs: Observation, reward: float, terminated: bool, truncated: bool, info: dict
    ) -> None:
        self._step_count += 1
        row = {"actions": action, "rewards": reward, "terminated": terminated, "truncated": truncated}
        row |= {name: info[key] for name, key in self._info_keys_by_field.items() if key in info}
        self._submit_row(row, obs)

    def finish_episode(self, outcome: str) -> None:
        """Store `outcome` and remove UNFINISHED_SUFFIX from the file's name. An episode without steps is deleted."""
        with self._file:
            self._executor.shutdown()
            for write in self._pending_writes:
                write.result()
            self._file.attrs["outcome"] = outcome
        if not self._step_count:
            self._unfinished_path.unlink()
            return
        with self._unfinished_path.open("rb+") as file:
            os.fsync(file.fileno())
        refuse_existing(self._path)
        self._unfinished_path.rename(self._path)

    def _submit_row(self, values: dict[str, ArrayLike], obs: Observation) -> None:
        pending_writes = self._pending_writes
        while pending_writes and (pending_writes[0].done() or len(pending_writes) > MAX_PENDING_WRITE_COUNT):
            pending_writes.popleft().result()
        row = {name: np.array(value) for name, value in values.items()}
        row |= {f"observations/{name}": np.array(array) for name, array in obs.items()}
        pending_writes.append(self._executor.submit(self._write_row, row))

    def _write_row(self, row: dict[str, np.ndarray]) -> None:
        for name, value in row.items():
            if name not in self._datasets:
                self._datasets[name] = hdf5.create_resizable_dataset(self._file, name, value)
            hdf5.append_row(self._datasets[name], value)
        self._file.flush()


def _find_next_episode_index(directory: Path) -> int:
    """Return one more than the largest index in `directory`, counting unfinished episodes too."""
    paths = directory.glob("episode_" + "[0-9]" * 6 + ".hdf5*")
    return max((int(path.name.removeprefix("episode_")[:6]) for path in paths), default=-1) + 1
