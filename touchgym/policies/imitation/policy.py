"""A trained `ImitationModel` as a policy."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from touchgym.config import overrides
from touchgym.data.demonstrations import resize_image
from touchgym.policies.checkpoints import CheckpointMetadata
from touchgym.policies.imitation.alignment import make_frame_transforms
from touchgym.policies.imitation.model import ImitationModel
from touchgym.policies.imitation.settings import PolicyConfig
from touchgym.policies.imitation.task_layouts import USB_LAYOUT, get_task_layout

KIND = "usb-imitator"


@dataclass(frozen=True)
class _Chunk:
    first_step: int
    goals: np.ndarray  # one row for each step, in the base frame


class TemporalEnsembler:
    """Averages the chunks that cover the current step, with weights exp(-decay_rate * age). None takes the newest."""

    def __init__(
        self,
        decay_rate: float | None,
        average_goals: Callable[[np.ndarray, np.ndarray], np.ndarray] = USB_LAYOUT.average_goals,
    ) -> None:
        self._decay_rate = decay_rate
        self._average_goals = average_goals
        self._chunks = deque[_Chunk]()
        self.step = 0

    def add_chunk(self, goals: np.ndarray) -> None:
        self._chunks.append(_Chunk(self.step, goals))

    def pop_goal(self) -> np.ndarray:
        """Return the goal of the current step, and advance to the next step."""
        while self.step - self._chunks[0].first_step >= len(self._chunks[0].goals):
            self._chunks.popleft()
        ages = np.array([self.step - chunk.first_step for chunk in self._chunks])
        goals = np.array([chunk.goals[age] for age, chunk in zip(ages, self._chunks, strict=True)])
        self.step += 1
        if self._decay_rate is None:
            return goals[-1]
        return self._average_goals(goals, np.exp(self._decay_rate * (ages[-1] - ages)))


@dataclass(frozen=True)
class _EpisodeState:
    ensembler: TemporalEnsembler
    generator: torch.Generator
    inputs: dict[str, np.ndarray] = field(default_factory=dict)  # the latest vectors, and stacks of frames


class ImitationPolicy:
    """Its actions are those of the env's `absolute` mode."""

    def __init__(self, metadata: CheckpointMetadata, weights: Mapping[str, Tensor], device: torch.device) -> None:
        self.metadata = metadata
        self.env_id = metadata.env_id
        self.env_kwargs = dict(metadata.env_kwargs)
        self.config = overrides.override_config(PolicyConfig(), metadata.config["model"])
        self._device = device
        self._frame_transforms = make_frame_transforms(self.config)
        layout = get_task_layout(metadata.env_id)
        self.network = ImitationModel(self.config, metadata.config["sensor"], layout).to(device).eval()
        self.network.load_state_dict(weights)
        self._episodes_by_slot: dict[int, _EpisodeState] = {}
        self.reset()

    def reset(self) -> None:
        self.reset_slot(0)

    def __call__(self, obs: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.act_batch([obs], [0])[0]

    def reset_slot(self, slot: int) -> None:
        ensembler = TemporalEnsembler(self.config.ensembling, self.network.layout.average_goals)
        self._episodes_by_slot[slot] = _EpisodeState(ensembler, torch.Generator().manual_seed(0))

    def act_batch(self, observations: Sequence[Mapping[str, np.ndarray]], slots: Sequence[int]) -> np.ndarray:
        episodes = [self._episodes_by_slot[slot] for slot in slots]
        for episode, obs in zip(episodes, observations, strict=True):
            self.metadata.check_observation(obs)
            self._record_observation(episode, obs)
        if due_episodes := [episode for episode in episodes if episode.ensembler.step % self.config.execute == 0]:
            self._predict_chunks(due_episodes)
        goals = [episode.ensembler.pop_goal() for episode in episodes]
        action_space = self.metadata.spaces["action"]
        return np.clip(goals, action_space["low"], action_space["high"]).astype(np.float32)

    def _record_observation(self, episode: _EpisodeState, obs: Mapping[str, np.ndarray]) -> None:
        """Update `episode.inputs`. An episode's first frame fills the history of each image."""
        for key in self.network.vector_keys:
            episode.inputs[key] = np.array(obs[key], np.float32)
        for key, size in self.config.senses.image_sizes.items():
            frame = resize_image(obs[key], size)[None]
            if transform := self._frame_transforms.get(key):
                frame = transform(frame)
            if key not in episode.inputs:
                frame_count = 1 if key.startswith("camera_") else self.network.tactile_frame_count
                episode.inputs[key] = frame.repeat(frame_count, axis=0)
            episode.inputs[key] = np.concatenate([episode.inputs[key][1:], frame])

    @torch.inference_mode()
    def _predict_chunks(self, episodes: Sequence[_EpisodeState]) -> None:
        arrays = {key: np.stack([episode.inputs[key] for episode in episodes]) for key in episodes[0].inputs}
        batch = {key: torch.from_numpy(array).to(self._device) for key, array in arrays.items()}
        chunks = self.network.predict_goals(batch, [episode.generator for episode in episodes])
        for episode, goals in zip(episodes, chunks, strict=True):
            episode.ensembler.add_chunk(goals)
