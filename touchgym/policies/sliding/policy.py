"""The sliding controllers as policies for `touchgym/ClothSlide`."""

import math
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np

from touchgym.config import validation
from touchgym.policies.loading import SHIPPED_DIRECTORY
from touchgym.policies.protocols import DeclaresEnv
from touchgym.policies.sliding import horizontal, vertical
from touchgym.policies.sliding.dynamics import Dynamics
from touchgym.policies.sliding.perception import (
    EdgeEstimator,
    Observation,
    OptionalPath,
    ShearAngleFilter,
    make_edge_estimator,
)
from touchgym.specs.cloth_gripper import SLIDE_ANGULAR_SPEED, SLIDE_SPEED, SLIDING_WIDTHS

SHIPPED_DYNAMICS_FILENAMES = ("cloth-slide-horizontal.json", "cloth-slide-horizontal-v1.json")  # by env version


class SlidePolicy:
    """Follows an edge from touch and the robots' state.

    `controller` and `dynamics`, a fit's directory, apply to horizontal sliding. `edge` is a run of `touchgym cloth feel
    edge`, or your own callable from an observation to an `Edge`. Each has a shipped default. `at_corner` replaces the
    `CornerDetector` that ends any slide but v0's horizontal one. `env_version` selects the env, and the defaults that
    are made for it.
    """

    def __init__(
        self,
        direction: str = "vertical",
        controller: str = "p",
        dynamics: OptionalPath = None,
        edge: OptionalPath | EdgeEstimator = None,
        at_corner: Callable[[Observation], bool] | None = None,
        env_version: int = 0,
    ) -> None:
        validation.validate_choice("direction", direction, SLIDING_WIDTHS)
        validation.validate_int("env_version", env_version, 0, 1)
        self.env_id = f"touchgym/ClothSlide-v{env_version}"
        self.env_kwargs = {"direction": direction, "tactile_field": True}
        self.estimate_edge = edge if callable(edge) else make_edge_estimator(edge, has_pile=env_version > 0)
        self._env_version = env_version
        self._tuning = vertical.TUNINGS[env_version]
        self._controller_name = controller
        self._custom_corner_detector = at_corner
        self._dynamics: Dynamics | None = None
        if direction == "horizontal" and controller != "p":
            self._dynamics = Dynamics.load(
                Path(dynamics or SHIPPED_DIRECTORY / SHIPPED_DYNAMICS_FILENAMES[env_version])
            )
        self.reset()

    def reset(self) -> None:
        self._detect_corner = self._custom_corner_detector or vertical.CornerDetector(self._tuning)
        self._shear_filter = ShearAngleFilter()
        self._steering_controller = horizontal.SteeringController(self._controller_name, self._dynamics)

    def check_env(self, env: gym.Env) -> None:
        check_env_options(self, env)

    def __call__(self, obs: Observation) -> np.ndarray:
        edge = self.estimate_edge(obs)
        along, inward, gripper_angle = obs["state"].tolist()
        if self.env_kwargs["direction"] == "vertical":
            max_angle = vertical.compute_max_gripper_angle(along)
            velocity = vertical.compute_edge_velocities(edge, gripper_angle, self._tuning.speed, max_angle)
            return make_slide_action(*velocity, stop=self._detect_corner(obs))
        should_stop = (
            self._detect_corner(obs) if self._env_version > 0 else horizontal.is_slipping_out(edge, along, inward)
        )
        if should_stop:
            return make_slide_action(0, 0, 0, stop=True)
        state = horizontal.compute_slide_state(edge, along, inward)
        if self._dynamics is not None and self._dynamics.has_load_states:
            state = horizontal.extend_slide_state(state, self._shear_filter.update_angle(obs), along, inward)
        return make_pull_action(state, self._steering_controller(state, inward), horizontal.SPEED)


def make_v1_policy(direction: str) -> SlidePolicy:
    """Return `cloth-slide-vertical-v1` or `cloth-slide-horizontal-v1`."""
    return SlidePolicy(direction, "p", env_version=1)


def make_slide_action(along: float, inward: float, angular: float, stop: bool = False) -> np.ndarray:
    """Return the env's action for velocities in m/s and rad/s."""
    action = np.array([along / SLIDE_SPEED, inward / SLIDE_SPEED, angular / SLIDE_ANGULAR_SPEED, stop], np.float32)
    return np.clip(action, -1, 1)


def make_pull_action(state: np.ndarray, phi: float, speed: float) -> np.ndarray:
    """Return the action that pulls at the angle `phi` and `speed` m/s, in the `state` (y, theta, alpha, ...)."""
    heading = state[2] + phi
    return make_slide_action(speed * math.cos(heading), speed * math.sin(heading), 0)


def check_env_options(policy: DeclaresEnv, env: gym.Env) -> None:
    """Raise ValueError unless `env` has the id and the options that `policy` declares."""
    base_env = env.unwrapped
    env_id = base_env.spec.id if base_env.spec else None
    if env_id != policy.env_id:
        raise ValueError(f"this policy is for {policy.env_id}, not {env_id}")
    options = base_env.get_wrapper_attr("options")
    for name, value in policy.env_kwargs.items():
        if getattr(options, name) != value:
            raise ValueError(f"this policy needs {name}={value!r}; use gym.make(policy.env_id, **policy.env_kwargs)")
