"""The base of every task: an env that holds a backend and one running episode."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import gymnasium as gym
import numpy as np

from touchgym.envs.interface import Observation

Episode = TypeVar("Episode")
EntryPoint = TypeVar("EntryPoint", bound=Callable[..., gym.Env])
RandomizedValues = dict[str, float | np.ndarray]


@dataclass(frozen=True)
class CameraMatrices:
    """A pinhole camera in OpenCV's convention: x right, y down, z forward, and pixel centres at integers."""

    intrinsic: np.ndarray
    """3 x 3, `[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]`, in pixels of the observed image."""
    extrinsic: np.ndarray
    """4 x 4, in metres. It maps homogeneous points from the world frame to the camera frame."""


@dataclass(frozen=True)
class TaskState(Generic[Episode]):
    """The mutable state of a running episode. The fields alias the env's objects until the caller copies them."""

    episode: Episode
    np_random: np.random.Generator
    np_random_seed: int
    backend_state: object


@dataclass(frozen=True)
class _SerializedTask:
    attributes: dict[str, object]
    make_backend: Callable[[], object]
    backend_state: object | None  # None if no episode is running


class Task(gym.Env[Observation, np.ndarray], Generic[Episode]):
    """A subclass keeps everything that changes during an episode in `_episode`, which is what a snapshot saves.

    A simulated backend has `get_state` and `set_state`, and is constructed from `(options, render_mode)`, plus its
    `constructor_kwargs` attribute if it has one. That is all that `copy.deepcopy` and `pickle` need. It also has
    `get_cameras`, which returns the current `Camera` for each name, and `get_randomized_values`.
    """

    backend: Any
    options: Any
    _episode: Episode | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        self._episode = None

    def render(self) -> Any:
        self._get_episode()
        return self.backend.render()

    def close(self) -> None:
        self.backend.close()

    @property
    def is_simulated(self) -> bool:
        return hasattr(self.backend, "get_state")

    def get_camera_matrices(self) -> dict[str, CameraMatrices]:
        """Return the matrices of each observed camera, by name, as of the latest observation.

        They include this episode's randomisation, and the motion of a camera on the robot. Call it as
        `env.unwrapped.get_camera_matrices()`, or as `envs.call("get_camera_matrices")` on a vector env.
        """
        self._validate_simulated_episode("get_camera_matrices")
        cameras = self.backend.get_cameras()
        return {
            name: CameraMatrices(camera.intrinsic_matrix, camera.extrinsic_matrix) for name, camera in cameras.items()
        }

    def get_randomized_values(self) -> RandomizedValues:
        """Return a copy of the parameters that `randomize` sampled for this episode, by name, in SI units.

        With `randomize="none"` they are the nominal values. Call it as `env.unwrapped.get_randomized_values()`, or as
        `envs.call("get_randomized_values")` on a vector env.
        """
        self._validate_simulated_episode("get_randomized_values")
        return copy.deepcopy(self.backend.get_randomized_values())

    def get_state(self) -> TaskState[Episode]:
        """Return the state of a simulated env, without copying it."""
        return TaskState(self._get_episode(), self.np_random, self.np_random_seed, self.backend.get_state())

    def set_state(self, state: TaskState[Episode]) -> Observation:
        """Take ownership of `state`, and return its observation."""
        self._episode = state.episode
        self._np_random = state.np_random
        self._np_random_seed = state.np_random_seed
        self.backend.set_state(state.backend_state)
        return self._get_observation()

    def __getstate__(self) -> _SerializedTask:
        """Replace the backend by its constructor and state: a copy of its arrays would not be views of MuJoCo's."""
        if not self.is_simulated:
            raise TypeError(f"cannot copy or pickle {self}: it was made with lab=, and controls a real robot")
        attributes = {name: value for name, value in vars(self).items() if name != "backend"}
        attributes["_episode"] = copy.deepcopy(self._episode)  # so that `copy.copy` shares no episode
        backend_kwargs = getattr(self.backend, "constructor_kwargs", {})
        backend_class: Callable[..., object] = type(self.backend)
        make_backend = partial(backend_class, self.options, self.render_mode, **backend_kwargs)
        backend_state = None if self._episode is None else copy.deepcopy(self.backend.get_state())
        return _SerializedTask(attributes, make_backend, backend_state)

    def __setstate__(self, serialized: _SerializedTask) -> None:
        vars(self).update(serialized.attributes)
        self.backend = serialized.make_backend()
        if serialized.backend_state is not None:
            self.backend.set_state(serialized.backend_state)

    def _validate_simulated_episode(self, method_name: str) -> None:
        if not self.is_simulated:
            raise ValueError(f"{method_name} needs a simulated env, but this one was made with lab=")
        self._get_episode()

    def _get_episode(self) -> Episode:
        """Return the running episode. Raise ResetNeeded if there is none."""
        if self._episode is None:
            raise gym.error.ResetNeeded("call env.reset() first: no episode is running")
        return self._episode

    def _execute_command(self, command: object) -> Any:
        """Send `command` to the backend, and return the resulting state. An exception ends the episode."""
        episode = self._episode
        self._episode = None
        backend_state = self.backend.execute(command)
        self._episode = episode
        return backend_state

    @abstractmethod
    def _get_observation(self) -> Observation:
        """Return the observation of the running episode's current state."""


def attach_metadata(task_class: type[Task]) -> Callable[[EntryPoint], EntryPoint]:
    """Decorate an entry point with `task_class.metadata`, from which `gym.make` derives modes like rgb_array_list."""

    def decorate(entry_point: EntryPoint) -> EntryPoint:
        vars(entry_point)["metadata"] = task_class.metadata
        return entry_point

    return decorate
