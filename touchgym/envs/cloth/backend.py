"""The interface between the edge-grasp task and its simulated or real backend."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from touchgym.render.camera import Camera

TURN_ANGLE = math.radians(15)


@dataclass(frozen=True)
class Command:
    """Grasp and release at `pixel`, a (row, column) inside the reach mask. If it is None, turn by `TURN_ANGLE`."""

    pixel: tuple[int, int] | None


@dataclass(frozen=True)
class BackendState:
    time: float  # s, on any monotonic clock
    depth: np.ndarray  # m, of the cloth only
    edge_confidence: float  # in [0, 1]: that the last command grasped a single layer of edge
    observations: dict[str, np.ndarray]  # a simulator's privileged observations


class Backend(Protocol):
    camera: Camera  # as calibrated, in the frame of the held point

    def reset(self, seed: int, options: Mapping[str, int]) -> BackendState:
        """Start an episode with a newly hung cloth."""

    def execute(self, command: Command) -> BackendState: ...

    def render(self) -> np.ndarray | None: ...

    def close(self) -> None: ...
