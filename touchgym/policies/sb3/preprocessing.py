"""The preprocessing that VecTransposeImage, VecNormalize and VecFrameStack apply, for one env at evaluation."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecNormalize

UNNAMED = ""  # the key of an observation that is not a Dict


@dataclass(frozen=True)
class Statistics:
    """VecNormalize's frozen statistics for one observation key."""

    mean: np.ndarray
    standard_deviation: np.ndarray
    clip: float

    def normalize(self, values: np.ndarray) -> np.ndarray:
        return np.clip((values - self.mean) / self.standard_deviation, -self.clip, self.clip).astype(np.float32)


def extract_statistics(normalizer: VecNormalize) -> dict[str, Statistics]:
    if not normalizer.norm_obs:
        return {}
    moments = normalizer.obs_rms if isinstance(normalizer.obs_rms, dict) else {UNNAMED: normalizer.obs_rms}
    return {
        key: Statistics(each.mean.copy(), np.sqrt(each.var + normalizer.epsilon), normalizer.clip_obs)
        for key, each in moments.items()
    }


def split_space(space: gym.Space) -> Mapping[str, gym.Space]:
    return space.spaces if isinstance(space, gym.spaces.Dict) else {UNNAMED: space}


@dataclass(frozen=True)
class Layout:
    """How frames from the env become one input of the model."""

    is_transposed: bool = False  # from channels last to channels first
    stack_axis: int = -1
    frame_count: int = 1


def infer_layout(env_space: gym.Space, model_space: gym.Space) -> Layout | None:
    """Return the layout that turns `env_space` into `model_space`, or None if there is none."""
    if not isinstance(env_space, gym.spaces.Box) or not isinstance(model_space, gym.spaces.Box):
        return Layout() if env_space == model_space else None
    if not env_space.shape or len(env_space.shape) != len(model_space.shape):
        return Layout() if env_space.shape == model_space.shape else None
    for is_transposed in (True, False) if is_image_space(env_space) else (False,):
        frame_shape = np.roll(env_space.shape, 1) if is_transposed else np.array(env_space.shape)
        for axis in (0, -1):
            frame_count = model_space.shape[axis] // int(frame_shape[axis])
            stacked_shape = frame_shape.copy()
            stacked_shape[axis] *= frame_count
            if tuple(stacked_shape) == model_space.shape:
                return Layout(is_transposed, axis, frame_count)
    return None


class Preprocessor:
    """For one observation key. The shape of `statistics` tells whether VecNormalize ran before or after stacking."""

    def __init__(self, layout: Layout, statistics: Statistics | None) -> None:
        self.layout = layout
        self._statistics = statistics
        self._frames = deque[np.ndarray](maxlen=layout.frame_count)

    def reset(self) -> None:
        self._frames.clear()

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        frame = np.array(observation)
        if self.layout.is_transposed:
            frame = frame.transpose(2, 0, 1)
        statistics = self._statistics
        if statistics is not None and statistics.mean.shape == frame.shape:
            return self._stack(statistics.normalize(frame))
        stacked = self._stack(frame)
        return stacked if statistics is None else statistics.normalize(stacked)

    def _stack(self, frame: np.ndarray) -> np.ndarray:
        if self.layout.frame_count == 1:
            return frame
        if not self._frames:  # VecFrameStack starts each episode with zeros
            self._frames.extend([np.zeros_like(frame)] * self.layout.frame_count)
        self._frames.append(frame)
        return np.concatenate(self._frames, self.layout.stack_axis)
