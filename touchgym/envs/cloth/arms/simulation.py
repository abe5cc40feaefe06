"""The simulated backend of the two-arm tasks: a flex towel, a GelSight on each gripper, and the Kinect."""

from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from touchgym.envs.cloth.arms.arm_model import REFERENCE_JOINTS
from touchgym.envs.cloth.arms.backend import OBSERVATION_SUFFIXES, BackendState, Command
from touchgym.envs.cloth.arms.initial_states import initialize_sliding
from touchgym.envs.cloth.arms.model import ModelSettings
from touchgym.envs.cloth.arms.motion_limits import Workcell
from touchgym.envs.cloth.arms.options import SlideOptions, UnfoldOptions
from touchgym.envs.cloth.arms.physics import ClothPhysics, PhysicsState
from touchgym.envs.cloth.arms.rendering import WorkcellRenderer
from touchgym.envs.cloth.arms.silhouette import compute_open_fraction
from touchgym.envs.cloth.arms.towel_samples import TowelSample
from touchgym.envs.cloth.arms.unfolding_starts import initialize_unfolding
from touchgym.envs.cloth.arms.workspace import KINECT, solve_workcell
from touchgym.envs.randomization import Randomization, perturb_camera, sample_appearance
from touchgym.envs.task import RandomizedValues
from touchgym.errors import ClothTornError
from touchgym.render.camera import Camera
from touchgym.specs.cloth_gripper import CONTROL_PERIOD
from touchgym.tactile.calibration import GelSightCalibration, load_calibration
from touchgym.tactile.gelsight import GelSight


@dataclass
class _SimulationEpisode:
    seed: int
    noise_rng: np.random.Generator
    delayed_commands: deque[Command]
    joints: np.ndarray  # (2, 6) in rad, continuous in time


@dataclass(frozen=True)
class _SimulationState:
    episode: _SimulationEpisode
    physics: PhysicsState


class FlexBackend:
    def __init__(self, options: SlideOptions | UnfoldOptions, render_mode: str | None = None) -> None:
        self.options = options
        self.render_mode = render_mode
        self._is_unfolding = not isinstance(options, SlideOptions)
        settings = ModelSettings(self._is_unfolding, options.substeps, options.fast_physics)
        self.physics = ClothPhysics(self._sample_towel(seed=0), settings, options.tactile_size)
        calibration = cast(GelSightCalibration, load_calibration("gelsight"))
        self._sensors = [
            GelSight(calibration, options.tactile_size, options.tactile_field) for _ in OBSERVATION_SUFFIXES
        ]

    def reset(self, seed: int) -> BackendState:
        self._apply_randomization(seed)
        initial_state_rng, noise_rng = np.random.default_rng([seed, 1]).spawn(2)
        self._episode = _SimulationEpisode(seed, noise_rng, deque(), REFERENCE_JOINTS.copy())
        if isinstance(self.options, SlideOptions):
            initialize_sliding(self.physics, self.options, initial_state_rng)
        else:
            initialize_unfolding(self.physics, self.options, initial_state_rng)
        return self._read_state()

    def execute(self, command: Command) -> BackendState:
        delayed_commands = self._episode.delayed_commands
        if not delayed_commands:
            stop_command = replace(command, velocities=np.zeros((2, 6)))
            delayed_commands.extend([stop_command] * self._delay_period_count)
        delayed_commands.append(command)
        try:
            self.physics.step_period(delayed_commands.popleft())
        except ClothTornError:
            return replace(self._read_state(), is_torn=True)
        return self._read_state()

    def render(self) -> np.ndarray | None:
        return self._renderer.render_overview() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Do nothing: this backend holds no resources."""

    def get_cameras(self) -> dict[str, Camera]:
        """Return the Kinect, in the base frame. The sliding task has no camera."""
        return {"depth": self._camera} if self._is_unfolding else {}

    def get_randomized_values(self) -> RandomizedValues:
        values: RandomizedValues = {
            "pad_friction": float(self.physics.friction),
            "stiffness": float(self.physics.stiffness),
            "latency": self._delay_period_count * CONTROL_PERIOD,
        }
        for suffix, appearance in zip(OBSERVATION_SUFFIXES, self._appearances, strict=True):
            values[f"tactile_gain{suffix}"] = np.array(appearance.gain)
            values[f"marker_shift{suffix}"] = np.array(appearance.shift)
        return values

    def get_state(self) -> _SimulationState:
        return _SimulationState(self._episode, self.physics.get_state())

    def set_state(self, state: _SimulationState) -> None:
        self._episode = state.episode
        self._apply_randomization(state.episode.seed)
        self.physics.set_state(state.physics)

    @cached_property
    def _renderer(self) -> WorkcellRenderer:
        return WorkcellRenderer(self.physics)

    @property
    def _delay_period_count(self) -> int:
        return round(self.physics.latency / CONTROL_PERIOD)

    def _sample_towel(self, seed: int) -> TowelSample:
        return self.options.sample_towel(np.random.default_rng([seed, 2]))

    def _apply_randomization(self, seed: int) -> None:
        sample = self._sample_towel(seed)
        if sample != self.physics.sample:
            self.physics.load_towel(sample)
        rng = np.random.default_rng(seed)
        randomization = Randomization.from_option(self.options.randomize)
        self.physics.randomize_parameters(randomization, rng)
        self._camera = perturb_camera(KINECT, randomization, rng)
        self._appearances = [sample_appearance(randomization, rng) for _ in self._sensors]
        for sensor, appearance in zip(self._sensors, self._appearances, strict=True):
            sensor.reset(appearance=appearance)

    def _read_state(self) -> BackendState:
        physics = self.physics
        grasp_uvs = np.array([physics.get_grasp_uv(arm) for arm in range(2)])
        is_holding = ~np.isnan(grasp_uvs[:, 0])
        open_fraction = 0.0
        if self._is_unfolding and is_holding.all():
            open_fraction = compute_open_fraction(physics.towel, physics.vertices, physics.positions)
        return BackendState(
            time=physics.data.time,
            positions=physics.positions.copy(),
            rotations=physics.rotations.copy(),
            widths=physics.widths,
            grasp_uvs=grasp_uvs,
            is_holding=is_holding,
            observations=self._render_observations(),
            workcell=self._update_workcell(),
            towel_extent=physics.towel.extent,
            open_fraction=open_fraction,
            vertices=physics.vertices.reshape(*physics.towel.grid_shape, 3).copy(),
        )

    def _render_observations(self) -> dict[str, np.ndarray]:
        observations = {}
        for arm, (sensor, suffix) in enumerate(zip(self._sensors, OBSERVATION_SUFFIXES, strict=True)):
            contact = self.physics.get_gel_contact(arm, sensor.grid, self._episode.noise_rng)
            for name, frame in sensor.render_observation(contact).items():
                observations[name + suffix] = frame
        if self._is_unfolding:
            observations["depth"] = self._renderer.render_depth(self._camera)
        if self.options.privileged:
            observations["privileged"] = self.physics.vertices.astype(np.float32)
        return observations

    def _update_workcell(self) -> Workcell:
        """Update the tracked joint angles, and return the workcell as it will be after the delayed commands."""
        physics = self.physics
        workcell = solve_workcell(physics.positions, physics.rotations, physics.widths, self._episode.joints)
        self._episode.joints = np.array([arm.joints for arm in workcell.arms])
        for command in self._episode.delayed_commands:
            workcell = workcell.predict(command.velocities, command.widths, CONTROL_PERIOD)
        return workcell
