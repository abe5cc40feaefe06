"""The floor of `touchgym/ClothSlide-v1`: a straight slide that ignores touch."""

import math
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from touchgym.config import validation
from touchgym.policies.sliding.perception import Observation
from touchgym.policies.sliding.policy import check_env_options, make_slide_action


class StraightSlide(NamedTuple):
    heading: float  # rad from `along` toward `inward`
    speed: float  # m/s
    length: float  # m from the holding gripper at which the slide stops

    def make_action(self, state: np.ndarray) -> np.ndarray:
        along_speed = self.speed * math.cos(self.heading)
        inward_speed = self.speed * math.sin(self.heading)
        return make_slide_action(along_speed, inward_speed, 0, stop=measure_length(state) > self.length)


# The best that `benchmarks/cloth_slide_floor.py` finds on the tuning seeds.
BEST_SLIDES = {"vertical": StraightSlide(0.3, 0.08, 0.265), "horizontal": StraightSlide(0.28, 0.05, 0.63)}


def measure_length(state: np.ndarray) -> float:
    """Return the distance in metres between the grippers, from the `state` observation."""
    return math.hypot(state[0], state[1])


class OpenLoopSlidePolicy:
    env_id = "touchgym/ClothSlide-v1"

    def __init__(self, direction: str) -> None:
        self._slide = BEST_SLIDES[validation.validate_choice("direction", direction, BEST_SLIDES)]
        self.env_kwargs = {"direction": direction}

    def reset(self) -> None:
        """Do nothing: this policy has no state."""

    def check_env(self, env: gym.Env) -> None:
        check_env_options(self, env)

    def __call__(self, obs: Observation) -> np.ndarray:
        return self._slide.make_action(obs["state"])
