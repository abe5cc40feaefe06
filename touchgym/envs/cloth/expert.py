"""A scripted policy for the simulated edge-grasp task."""

from typing import cast

import cv2
import numpy as np

from touchgym.data.grasp_actions import TURN_ACTION, grasp_action
from touchgym.envs.cloth.labels import SUCCESS_THRESHOLD
from touchgym.envs.cloth.simulation import DrapeBackend
from touchgym.envs.cloth.task import ClothEdgeGraspEnv
from touchgym.envs.interface import Observation


class GraspExpert:
    """Reads the true labels inside the observed reach mask. It grasps in the interior of a valid region, or turns."""

    def __init__(self, env: ClothEdgeGraspEnv) -> None:
        self._env = env  # not its backend, which a copy of the env rebuilds

    def reset(self) -> None:
        """Do nothing: this policy is stateless."""

    def __call__(self, obs: Observation) -> np.ndarray:
        view = cast(DrapeBackend, self._env.backend).view
        candidate_mask = (obs["reach_mask"] > 0) & view.mask
        affordance = np.zeros(candidate_mask.shape, np.float32)
        affordance[candidate_mask] = view.compute_labels(candidate_mask).affordance
        is_valid = affordance >= SUCCESS_THRESHOLD
        if not is_valid.any():
            return TURN_ACTION.copy()
        scores = cv2.blur(affordance, (5, 5)) * is_valid
        row, column = divmod(int(np.argmax(scores)), is_valid.shape[1])
        return grasp_action(row, column, is_valid.shape)
