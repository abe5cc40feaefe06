"""A trained tactile network, as the callables that controllers and tasks take."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from touchgym.data.demonstrations import resize_image
from touchgym.policies.checkpoints import load_checkpoint, select_key_prefix
from touchgym.policies.touch.network import TouchNetwork
from touchgym.specs.tactile_samples import CLASSES_BY_NETWORK, EDGE_CLASS_INDEX, FRAME_COUNTS, SATURATION_DEPTH, Edge

KIND = "cloth-touch"
MAX_INDENTATION = 0.02  # m; twice the largest max_depth of a calibration
NETWORK_FILENAME = "network.safetensors"
SHIPPED_DIRECTORY = Path(__file__).parents[2] / "assets" / "perception"


class _Prediction(NamedTuple):
    class_probabilities: np.ndarray
    offset: float  # m
    angle: float  # rad


class Perception:
    """The "edge" or the "grasp" network, from `source`: a run directory, a checkpoint, or None for the shipped one."""

    def __init__(self, network: str, source: str | os.PathLike[str] | None = None) -> None:
        path = SHIPPED_DIRECTORY / f"{network}.safetensors" if source is None else Path(source)
        metadata, tensors = load_checkpoint(path / NETWORK_FILENAME if path.is_dir() else path)
        if metadata.kind != KIND or metadata.config.get("network") != network:
            raise ValueError(f"{path} does not hold the {network} network; `touchgym cloth feel {network}` makes one")
        self._network_name = network
        self._image_size = tuple(metadata.config["size"])
        self._network = TouchNetwork(network, self._image_size).eval()
        self._network.load_state_dict(select_key_prefix("model", tensors))

    def edge(self, depth: np.ndarray) -> Edge:
        """Return the cloth's edge in one image of the gel's depth, in metres."""
        prediction = self._run_network(depth[None])
        kind = CLASSES_BY_NETWORK["edge"][prediction.class_probabilities.argmax()]
        return Edge.from_line(kind, prediction.offset, prediction.angle)

    def classify_grasp(self, frames: np.ndarray) -> str:
        """Return the grasp's class, from the five depth `frames` of a closing gripper."""
        return CLASSES_BY_NETWORK["grasp"][self._run_network(frames).class_probabilities.argmax()]

    def edge_confidence(self, frames: np.ndarray) -> float:
        """Return the probability that the five depth `frames` of a closing gripper show an edge grasp."""
        return float(self._run_network(frames).class_probabilities[EDGE_CLASS_INDEX])

    @torch.inference_mode()
    def _run_network(self, frames: np.ndarray) -> _Prediction:
        self._validate_frames(frames)
        resized_frames = [resize_image(np.ascontiguousarray(frame, np.float32), self._image_size) for frame in frames]
        depth = torch.from_numpy(np.stack(resized_frames) / np.float32(SATURATION_DEPTH))
        logits, pose = self._network.predict_edge(depth[None])
        return _Prediction(logits[0].softmax(0).numpy(), *pose[0].tolist())

    def _validate_frames(self, frames: np.ndarray) -> None:
        frame_count = FRAME_COUNTS[self._network_name]
        if np.ndim(frames) != 3 or len(frames) != frame_count or not np.isfinite(frames).all():
            raise ValueError(
                f"the {self._network_name} network takes {frame_count} finite depth images, not {np.shape(frames)}"
            )
        if (max_value := np.abs(frames).max()) > MAX_INDENTATION:
            raise ValueError(
                f"the gel's depth has values up to {max_value:g}, and must be in metres, at most {MAX_INDENTATION:g}; "
                f"divide millimetres by 1000, or scale an image so that white is {SATURATION_DEPTH:g}"
            )
