"""Two real arms with their grippers, tactile sensors and depth camera, in the cloth tasks' frame."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from touchgym.envs.cloth.arms.backend import OBSERVATION_SUFFIXES, BackendState, Command
from touchgym.envs.cloth.arms.motion_limits import Workcell
from touchgym.envs.cloth.arms.options import ArmsOptions
from touchgym.errors import RobotStopped
from touchgym.policies.unfolding.motions import Pose, compute_velocities_toward
from touchgym.sim2real.backends import clearance
from touchgym.sim2real.backends.arm_mask import ArmMask
from touchgym.sim2real.backends.cloth_depth import ClothDepthProcessor
from touchgym.sim2real.backends.frame_processing import TactileProcessor
from touchgym.sim2real.backends.hardware_session import (
    RESET_ANGULAR_SPEED,
    RESET_SPEED,
    START_TOLERANCE,
    CameraSpec,
    DeviceSpecs,
    HardwareSession,
)
from touchgym.sim2real.backends.reset_routes import OPEN_WIDTHS, WRIST_CENTER_ANGLES, RoutePlanner
from touchgym.sim2real.devices import ArmState, Grip, VelocityArm
from touchgym.sim2real.lab import Ur5Config
from touchgym.sim2real.site import Site
from touchgym.specs.cloth_gripper import ARM_ANGULAR_SPEED, ARM_SPEED, CONTROL_PERIOD

ZERO_TWISTS = np.zeros((2, 6))
MAX_RESET_DISTANCE = 2  # m; with MAX_RESET_ANGLE, it sets the timeout of a slow motion
MAX_RESET_ANGLE = 4  # rad


class DualArmController:
    """Its states have NaN `grasp_uvs` and False `is_holding`.

    They include the tactile field of each arm in `field_arms`, and of both if `options.tactile_field` is set.
    """

    def __init__(
        self, site: Site, options: ArmsOptions, uses_depth_camera: bool, field_arms: Collection[int] = ()
    ) -> None:
        self.lab = site.lab.get_bench("cloth")
        self._arm_configs = {f"cloth.{name}.arm": side.arm for name, side in self.lab.sides.items()}
        self._arm_keys = list(self._arm_configs)
        self._tactile_processors = []
        self._depth_processor = ClothDepthProcessor(self.lab)
        self._arm_mask = ArmMask() if uses_depth_camera else None
        cameras = {}
        for arm, (name, side) in enumerate(self.lab.sides.items()):
            computes_field = options.tactile_field or arm in field_arms
            processor = TactileProcessor(side.touch, options.tactile_size, computes_field)
            self._tactile_processors.append(processor)
            cameras[f"cloth.{name}.touch"] = CameraSpec(side.touch, processor)
        if uses_depth_camera:
            cameras["cloth.kinect"] = CameraSpec(self.lab.kinect, self._depth_processor, self._depth_processor.set_lens)
        grippers = {f"cloth.{name}.gripper": side.gripper for name, side in self.lab.sides.items()}
        devices = DeviceSpecs(self._arm_configs, grippers, cameras)
        self.session = HardwareSession[VelocityArm](site, CONTROL_PERIOD, self.lab.limits, devices, _stop_arm)
        self._trackers = [
            clearance.ArmTracker(key, config, index) for index, (key, config) in enumerate(self._arm_configs.items())
        ]
        self._obstacles = np.array([(*box.low, *box.high) for box in self.lab.obstacles]).reshape(-1, 6)

    def move_to_start(self, poses: Mapping[int, Pose]) -> None:
        """After the operator's consent, open both grippers, move slowly to `poses`, and tare the tactile sensors."""
        self.session.connect_and_engage("Both grippers will open, and the arms will move slowly to their start.")
        for key, state in zip(self._arm_keys, self._read_arm_states(), strict=True):
            self.session.check_in_workspace(key, state.position, START_TOLERANCE)
        self.hold_position(0.7, OPEN_WIDTHS)
        self._follow_route(poses)
        self.tare_gels()

    def tare_gels(self) -> None:
        """Capture each tactile sensor's blank image. Both grippers must be open."""
        for processor in self._tactile_processors:
            processor.capture_blank()
        self.hold_position(0.3, OPEN_WIDTHS)

    def hold_position(
        self, duration: float, widths: np.ndarray, clamped: tuple[bool, bool] = (False, False)
    ) -> BackendState:
        for _ in range(round(duration / CONTROL_PERIOD)):
            state = self.execute(Command(ZERO_TWISTS, widths, clamped))
        return state

    def execute(
        self, command: Command, max_speeds: tuple[float, float] = (ARM_SPEED, ARM_ANGULAR_SPEED)
    ) -> BackendState:
        """Run `command` for one period, or only wait if the arms are halted. Every command passes through here."""
        session = self.session
        if session.is_engaged:
            self._read_arm_states()
            twists = clearance.limit_twists(
                self._workcell, command.velocities, command.widths, session.limits, max_speeds
            )
            with session.lock_for_command():
                for arm, twist, config in zip(session.arms, twists, self._arm_configs.values(), strict=True):
                    arm.drive((twist.reshape(2, 3) @ config.axes).ravel())
            for gripper, width, clamped in zip(session.grippers, command.widths, command.clamped, strict=True):
                gripper.grip = Grip(float(width), clamped)
        session.wait_for_period_end()
        return self.read_state()

    def read_state(self) -> BackendState:
        states = self._read_arm_states()
        observations = {}
        for stream, suffix in zip(self.session.streams.values(), (*OBSERVATION_SUFFIXES, ""), strict=False):
            observations.update({name + suffix: array for name, array in stream.observations.items()})
        positions = np.array([state.position for state in states])
        rotations = np.array([state.rotation for state in states])
        widths = np.array([gripper.width for gripper in self.session.grippers])
        grasp_uvs = np.full((2, 2), np.nan)
        is_holding = np.zeros(2, bool)
        time = self.session.clock.now()
        return BackendState(time, positions, rotations, widths, grasp_uvs, is_holding, observations, self._workcell)

    def _get_workcell(self, states: list[ArmState]) -> Workcell:
        measurements = zip(self._trackers, states, self.session.grippers, strict=True)
        arms = tuple(tracker.get_configuration(state, gripper.width) for tracker, state, gripper in measurements)
        return Workcell(arms, self._obstacles)

    def _read_arm_states(self) -> list[ArmState]:
        """Return the states in the workcell frame, and update `_last_states`, `_workcell` and the depth mask."""
        base_states = self.session.read_arm_states()
        states = list(map(_transform_state, base_states, self._arm_configs.values()))
        self._last_states = states
        for key, state in zip(self._arm_keys, states, strict=True):
            self.session.check_in_workspace(key, state.position)
        self._workcell = self._get_workcell(states)
        if self._arm_mask:
            self._depth_processor.mask_spheres = self._arm_mask.update_spheres(self.session.clock.now(), self._workcell)
        return states

    def _follow_route(self, goals: Mapping[int, Pose]) -> None:
        """Plan and execute a route to `goals`. An arm that reports no wrist angle takes the shortest turn."""
        has_wrist_angle = np.isfinite([state.wrist for state in self._last_states])
        estimated_angles = [arm.joints[-1] for arm in self._workcell.arms]
        planner = RoutePlanner(goals, self.lab.limits, np.where(has_wrist_angle, WRIST_CENTER_ANGLES, estimated_angles))
        self.session.halt_arms()  # planning can take longer than the stall timeout
        route = planner.plan_route(self._workcell)
        self.session.engage_arms()
        for waypoint in route:
            self._move_slowly(waypoint)
        if wound_arms := planner.find_wound_arms(self._workcell):
            cause = "no route unwinds it, or its angle does not follow its turns"
            raise RobotStopped("blocked", f"{self._arm_keys[wound_arms[0]]}'s wrist is wound up: {cause}")

    def _move_slowly(self, goals: Mapping[int, Pose]) -> None:
        speed = min(RESET_SPEED, self.lab.limits.speed)
        angular_speed = min(RESET_ANGULAR_SPEED, self.lab.limits.turn)
        timeout = MAX_RESET_DISTANCE / speed + MAX_RESET_ANGLE / angular_speed
        for _ in range(round(timeout / CONTROL_PERIOD)):
            poses = [Pose(state.position, state.rotation) for state in self._last_states]
            velocities = compute_velocities_toward(goals, poses, speed, angular_speed)
            if velocities is None:
                return
            self.execute(Command(velocities, OPEN_WIDTHS, (False, False)), (speed, angular_speed))
        raise RobotStopped("blocked", "the arms could not reach their start within cloth.limits")


def _stop_arm(arm: VelocityArm) -> None:
    arm.drive(np.zeros(6))


def _transform_state(state: ArmState, config: Ur5Config) -> ArmState:
    """Return `state` transformed from the arm's base frame to the workcell frame."""
    return replace(
        state,
        position=config.position + config.axes @ state.position,
        rotation=config.axes @ state.rotation,
        force=config.axes @ state.force,
        skeleton=config.position + state.skeleton @ config.axes.T,
    )
