"""The cloth bench as mock hardware: UR5 controllers, Dynamixel grippers, two GelSight cameras and the Kinect."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.envs.cloth.arms.backend import Command
from touchgym.envs.cloth.arms.initial_states import get_sliding_poses
from touchgym.envs.cloth.arms.options import SlideOptions, UnfoldOptions
from touchgym.envs.cloth.arms.physics import ClothPhysics
from touchgym.envs.cloth.arms.rendering import WorkcellRenderer
from touchgym.envs.cloth.arms.silhouette import compute_open_fraction
from touchgym.envs.cloth.arms.simulation import FlexBackend
from touchgym.envs.cloth.arms.slide import CORNER_TOLERANCE
from touchgym.envs.cloth.arms.unfold import is_held_open
from touchgym.envs.cloth.fabric import BODY_THICKNESS
from touchgym.envs.cloth.options import GraspOptions
from touchgym.envs.cloth.pleats import sample_drape_start
from touchgym.errors import PhysicsDiverged
from touchgym.render.camera import Camera
from touchgym.sim2real.backends.reset_routes import WRIST_CENTER_ANGLES
from touchgym.sim2real.rehearsal.cameras import make_mock_camera_sdks
from touchgym.sim2real.rehearsal.clock import TIME_TOLERANCE
from touchgym.sim2real.rehearsal.dynamixel import PRESENT_POSITION_ADDRESS, MockServo, make_sdk_without_timeout
from touchgym.sim2real.rehearsal.feeds import CameraFeed, GelSightMiniFeed
from touchgym.sim2real.rehearsal.mock_hardware import PUSH_FORCE, MockHardware, ToolMotion
from touchgym.sim2real.rehearsal.static_drape import StaticDrapePhysics
from touchgym.sim2real.rehearsal.ur5 import RehearsedArm
from touchgym.sim2real.rehearsal.ur_controller import ControllerConfig
from touchgym.sim2real.site import Scene, SetupRequest
from touchgym.specs import ur5
from touchgym.specs.cloth_gripper import CONTROL_PERIOD, MAX_WIDTH
from touchgym.specs.workcell_geometry import BASE_POSITIONS, DOWN, HANG_POSITION, HOME_POSITIONS, RIGHT
from touchgym.tactile.calibration import GelSightCalibration, load_calibration
from touchgym.tactile.gelsight import GelSight

SIDES = ("left", "right")
HANDOVER_PERIOD_COUNT = 8  # for which the operator holds the towel in position, until the fingers start to close
JUDGING_DELAY = 1.0  # s that the operator takes to look at a towel, which may still be swinging
CLOSED_TICKS = 2048  # the gripper linkage of the template lab
TICKS_PER_METRE = 652 / MAX_WIDTH
MAX_CLAMP_GOAL = -0.002  # m; a smaller goal width is a clamp
CLAMPED_CLOTH_THICKNESS = BODY_THICKNESS / 3  # assumed
GEL_IMAGE_SIZE = (120, 160)
KINECT_SIZE = (576, 640)
KINECT_FOCAL_LENGTH = 505.0  # pixels


class MockClothHardware(MockHardware):
    """`GraspOptions` select static drapes, and others a flex. `lab_overrides` are dotted keys of the lab file."""

    def __init__(
        self,
        options: SlideOptions | UnfoldOptions | GraspOptions,
        recordings: str | os.PathLike[str],
        lab_overrides: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._options = options
        self._time = 0.0
        self._period_count = 0
        self._remaining_handover_periods = 0
        self._rng = np.random.default_rng(0)
        self.servos = [MockServo(self.clock), MockServo(self.clock)]
        controller_config = ControllerConfig(tool_length=ur5.TOOL_LENGTH)
        self.controllers = [RehearsedArm(controller_config, wrist_angle) for wrist_angle in WRIST_CENTER_ANGLES]
        try:
            self._create_physics(options)
            self._create_devices(recordings, lab_overrides or {})
            self.publish_state()
        except BaseException:
            self.close()
            raise

    @property
    def time(self) -> float:
        return self._time

    def run_until(self, end_time: float) -> None:
        while (self._period_count + 1) * CONTROL_PERIOD <= end_time + TIME_TOLERANCE:
            self._period_count += 1
            self._time = self._period_count * CONTROL_PERIOD
            widths = (np.array([servo.goal for servo in self.servos]) - CLOSED_TICKS) / TICKS_PER_METRE
            for controller in self.controllers:
                step = controller.run_until(self._time)
                controller.twist = step.mean_twist
                self.commands += step.received_twists
            twists = np.array([controller.twist for controller in self.controllers])
            self._remaining_handover_periods -= 1
            if self._remaining_handover_periods < 0:
                self._step_physics(Command(twists, widths, tuple(widths < MAX_CLAMP_GOAL)))
            self.publish_state()
        self._time = max(self._time, end_time)

    def publish_state(self) -> None:
        """Copy the physics state and the active fault into the controllers and the servos."""
        for arm, servo in enumerate(self.servos):
            self._update_controller(arm)
            position = round(CLOSED_TICKS + TICKS_PER_METRE * self._get_finger_width(arm))
            servo.write_register(PRESENT_POSITION_ADDRESS, 4, position)

    def inject_fault(self, fault: str, delay: float = 0.0) -> None:
        super().inject_fault(fault, delay)
        self.publish_state()

    def clear_fault(self) -> None:
        super().clear_fault()
        self.publish_state()

    def get_tool_motion(self) -> ToolMotion:
        speeds = np.linalg.norm([controller.twist[:3] for controller in self.controllers], axis=1)
        return ToolMotion(self.physics.positions.copy(), speeds)

    def request_setup(self, request: SetupRequest) -> None:
        """Put the towel and the grippers in the simulated env's initial state for `request.seed`."""
        self.requests.append(request.instruction)
        physics = self.physics
        is_flex = not isinstance(physics, StaticDrapePhysics)
        if is_flex and request.scene is Scene.HANGING_TOWEL:
            vertices = HANG_POSITION + sample_drape_start(physics.towel, self._rng).vertices
            physics.reset(vertices, physics.positions.copy(), physics.rotations.copy(), np.array([2e-3, MAX_WIDTH]))
        else:
            self._reset_scene(request.seed)
        self.publish_state()
        self._remaining_handover_periods = HANDOVER_PERIOD_COUNT if is_flex else 0

    def ask_question(self, question: str) -> bool:
        """Answer the task's only question: whether a slide is at the corner, or whether the towel is held open."""
        if isinstance(self._options, UnfoldOptions):
            self.clock.sleep(JUDGING_DELAY)
        grasp_uvs = np.array([self.physics.get_grasp_uv(arm) for arm in range(2)])
        if isinstance(self._options, SlideOptions):
            u, v = grasp_uvs[RIGHT]
            return bool(u <= CORNER_TOLERANCE and self.physics.towel.extent[1] - v <= CORNER_TOLERANCE)
        physics = self.physics
        if not is_held_open(physics.positions, grasp_uvs, physics.towel.extent):
            return False
        min_open_fraction = self._options.min_open_fraction if isinstance(self._options, UnfoldOptions) else 0.0
        return compute_open_fraction(physics.towel, physics.vertices, physics.positions) >= min_open_fraction

    def close(self) -> None:
        super().close()
        for servo in self.servos:
            servo.close()
        for controller in self.controllers:
            controller.close()

    def _create_physics(self, options: SlideOptions | UnfoldOptions | GraspOptions) -> None:
        if isinstance(options, GraspOptions):
            self.physics: Any = StaticDrapePhysics(options)
            self._reset_scene: Callable[[int], object] = self.physics.hang_towel
            return
        backend = FlexBackend(options)
        self.physics = backend.physics
        self._reset_scene = backend.reset
        if isinstance(options, SlideOptions):
            positions, rotations = get_sliding_poses(options)
            self._lay_towel_flat(positions + 0.02, np.array(rotations))
        else:
            self._lay_towel_flat(HOME_POSITIONS + 0.02, np.array([DOWN, DOWN]))

    def _create_devices(self, recordings: str | os.PathLike[str], lab_overrides: dict[str, Any]) -> None:
        calibration = load_calibration("gelsight")
        assert isinstance(calibration, GelSightCalibration)
        self._gelsight = GelSight(calibration, GEL_IMAGE_SIZE)
        self._renderer = WorkcellRenderer(self.physics)
        self.kinect_feed = CameraFeed(self, KINECT_SIZE, self._render_kinect, KINECT_FOCAL_LENGTH)
        controllers = {controller.get_address(): controller for controller in self.controllers}
        addresses = {"cloth.kinect.address": "kinect"}
        tactile_feeds = {}
        for arm, (side, arm_address) in enumerate(zip(SIDES, controllers, strict=True)):
            addresses[f"cloth.{side}.arm.address"] = arm_address
            addresses[f"cloth.{side}.gripper.address"] = self.servos[arm].port
            addresses[f"cloth.{side}.touch.address"] = f"{side} touch"
            tactile_feeds[f"{side} touch"] = GelSightMiniFeed(self, GEL_IMAGE_SIZE, partial(self._render_tactile, arm))
        mock_sdks = {
            **make_mock_camera_sdks(uvc=tactile_feeds, realsense={}, kinect={"kinect": self.kinect_feed}),
            "dynamixel_sdk": make_sdk_without_timeout(),
            "ur5_worker": lambda address, clock: controllers[address].start_worker(clock),
        }
        self._create_site("cloth", recordings, addresses | lab_overrides, mock_sdks)

        config = self.site.lab.get_bench("cloth").kinect
        self._kinect = Camera(config.position, config.axes, KINECT_SIZE, (KINECT_FOCAL_LENGTH, KINECT_FOCAL_LENGTH))
        row_slopes = (np.arange(KINECT_SIZE[0]) + 0.5 - KINECT_SIZE[0] / 2) / KINECT_FOCAL_LENGTH
        ray_heights = self._kinect.rotation[2, 1] * row_slopes + self._kinect.rotation[2, 2]
        self._table_depth = (config.position[2] / np.maximum(-ray_heights, 0.1)).astype(np.float32)[:, None]
        self._infrared_image = np.full((*KINECT_SIZE, 3), 100, np.uint8)

    def _step_physics(self, command: Command) -> None:
        positions = self.physics.positions.copy()
        rotations = self.physics.rotations.copy()
        try:
            self.physics.step_period(command)
        except PhysicsDiverged:  # the next reset moves the arms before it requests a new towel
            self._lay_towel_flat(positions, rotations)
            raise

    def _lay_towel_flat(self, gripper_positions: np.ndarray, gripper_rotations: np.ndarray) -> None:
        uvs = self.physics.towel.vertex_uvs
        vertices = np.column_stack([uvs - 0.15, np.full(len(uvs), 1e-3)])
        self.physics.reset(vertices, gripper_positions, gripper_rotations, np.full(2, MAX_WIDTH))

    def _get_finger_width(self, arm: int) -> float:
        """Return the width in metres. Simulated pads close through clamped cloth, which real cloth prevents."""
        width = float(self.physics.widths[arm])
        has_clamped_cloth = isinstance(self.physics, ClothPhysics) and self.physics.is_clamp_attached(arm)
        return max(width, CLAMPED_CLOTH_THICKNESS) if has_clamped_cloth else width

    def _update_controller(self, arm: int) -> None:
        """Send one arm's pose, joint angles and the active fault to its controller."""
        controller = self.controllers[arm]
        position = self.physics.positions[arm]
        rotation = self.physics.rotations[arm]
        joints = ur5.solve_inverse_kinematics(arm, position, rotation)
        if joints is not None:
            controller.joints = np.unwrap([controller.joints, joints], axis=0)[1]
        rotation_vector = Rotation.from_matrix(rotation[:, [1, 2, 0]]).as_rotvec()
        controller.set_conditions(
            pose=np.concatenate([position - BASE_POSITIONS[arm], rotation_vector]),
            joints=controller.joints,
            force=np.array([PUSH_FORCE if self.fault == "push" else 0.0, 0, 0, 0, 0, 0]),
            is_protective_stopped=self.fault == "reflex",
            is_disconnected=self.fault == "disconnect",
            speed_latency=2 * CONTROL_PERIOD if self.fault == "latency" else 0.0,
        )

    def _render_tactile(self, arm: int) -> tuple[np.ndarray, None]:
        contact = self.physics.get_gel_contact(arm, self._gelsight.grid, self._rng)
        return self._gelsight.render_observation(contact)["tactile"], None

    def _render_kinect(self) -> tuple[np.ndarray, np.ndarray]:
        depth = self._renderer.render_depth(self._kinect, robots=True)
        return self._infrared_image, np.where(depth > 0, depth, self._table_depth)
