"""The edge-grasp task's backend on two real arms. It runs the unfolding policy's motions on the unfolding task."""

from collections.abc import Generator, Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from touchgym.data.grasp_actions import TURN_COUNT
from touchgym.envs.cloth.arms import backend as arms_backend
from touchgym.envs.cloth.arms.options import UnfoldOptions
from touchgym.envs.cloth.arms.unfold import ClothUnfoldEnv
from touchgym.envs.cloth.backend import TURN_ANGLE, BackendState, Command
from touchgym.envs.cloth.grasp_contact import GRASP_STANDOFF
from touchgym.envs.cloth.options import GraspOptions
from touchgym.envs.cloth.simulation import GraspClassifier
from touchgym.errors import RobotStopped
from touchgym.policies.affordance.cloth_mask import segment_cloth
from touchgym.policies.unfolding import corner_grasp, depth_features, edge_search, holding, picking
from touchgym.policies.unfolding.motions import CLAMP_WIDTH, ArmCommander, Pose, apply_yaw
from touchgym.sim2real.backends.cloth import DualArmBackend
from touchgym.sim2real.site import Scene, SetupRequest, Site
from touchgym.specs.cloth_gripper import MAX_WIDTH
from touchgym.specs.workcell_geometry import DOWN, HANG_POSITION, LEFT, LEFTWARD, RIGHT

MAX_HANG_ATTEMPT_COUNT = 3  # by the robot, before the operator is asked

Result = TypeVar("Result")


class _PassThroughBackend(DualArmBackend):
    """Forwards commands to the arms. Its reset moves nothing."""

    def reset(self, seed: int) -> arms_backend.BackendState:
        return self.arms.read_state()

    def execute(self, command: arms_backend.Command) -> arms_backend.BackendState:
        return self.arms.execute(command)


class GraspBackend:
    stop_info: Mapping[str, object] = MappingProxyType({"grasped": False})

    def __init__(self, site: Site, options: GraspOptions, judge: GraspClassifier | None) -> None:
        if (options.domain, options.image_size) != ("source", GraspOptions().image_size):
            raise ValueError('with lab, depth is converted to domain="source" at the default image_size; omit both')
        if judge is None:
            from touchgym.policies.touch.perception import Perception  # needs torch

            judge = Perception("grasp").edge_confidence
        self.camera = options.render_config.camera.to_pinhole_camera(options.image_size)
        self._classify_grasp = judge
        self._arms_backend = _PassThroughBackend(site, UnfoldOptions(tactile_field=True), uses_depth_camera=True)
        self._arms_env = ClothUnfoldEnv(self._arms_backend.options, self._arms_backend)
        self._commander = ArmCommander()
        self._turn_index = 0
        self.session = self._arms_backend.session

    def reset(self, seed: int, options: dict[str, Any]) -> BackendState:
        is_automatic = self._arms_backend.arms.lab.hang == "robot"
        is_hung = is_automatic and self.session.resume_control() and self._run_motion(self._rehang_towel(seed))
        if not is_hung:
            self._receive_towel_from_operator(seed, is_automatic)
        self._turn_index = 0
        return self._read_backend_state(confidence=0.0)

    def execute(self, command: Command) -> BackendState:
        confidence = 0.0
        if command.pixel is None:
            self._run_motion(self._turn_towel_to(self._turn_index + 1))
        else:
            confidence = self._run_motion(self._grasp_at_pixel(command.pixel))
        self._run_motion(self._commander.wait_until_still())
        return self._read_backend_state(confidence)

    def render(self) -> np.ndarray | None:
        return self._arms_backend.render()

    def close(self) -> None:
        self.session.close()

    def _receive_towel_from_operator(self, seed: int, is_automatic: bool) -> None:
        self._arms_backend.arms.move_to_start({LEFT: Pose(HANG_POSITION, DOWN), RIGHT: holding.RIGHT_STANDBY_POSE})
        instruction = "Hold a corner of the towel in the left gripper: it will close."
        if is_automatic:
            instruction += " At later resets, the arms rehang it without asking."
        self.session.request_setup(SetupRequest(Scene.HANGING_TOWEL, instruction, seed))
        self._commander.obs, _ = self._arms_env.reset()
        self._commander.widths[:] = CLAMP_WIDTH, MAX_WIDTH
        self._run_motion(self._commander.hold_position(0.7))
        self._run_motion(self._commander.wait_until_still())

    def _run_motion(self, motion: Generator[np.ndarray, None, Result] | Iterator[np.ndarray]) -> Result:
        """Execute each action that `motion` yields, and return its return value."""
        while True:
            try:
                action = next(motion)
            except StopIteration as end:
                return end.value
            self._commander.obs, *_, info = self._arms_env.step(action)
            if "detail" in info:  # ClothUnfoldEnv refused the command; its other failures do not apply here
                raise RobotStopped(info["failure"], info["detail"])

    def _turn_towel_to(self, turn_index: int) -> Generator[np.ndarray, None, None]:
        """A full revolution is reversed instead of completed, to keep the wrist within its range."""
        target_index = turn_index % TURN_COUNT
        while self._turn_index != target_index:
            self._turn_index += int(np.clip(target_index - self._turn_index, -TURN_COUNT // 4, 1))
            pose = Pose(HANG_POSITION, apply_yaw(DOWN, self._turn_index * TURN_ANGLE))
            yield from self._commander.move_to({LEFT: pose}, 0.6)

    def _grasp_at_pixel(self, pixel: tuple[int, int]) -> Generator[np.ndarray, None, float]:
        """Return the classifier's confidence that the gripper closed on an edge."""
        (point,) = depth_features.backproject_depth(self._depth, tuple(np.array([pixel]).T))
        goal = Pose(point, LEFTWARD).offset_forward(-GRASP_STANDOFF)
        observations = yield from edge_search.close_gripper_at(self._commander, goal)
        yield from edge_search.retract_gripper(self._commander)
        return float(self._classify_grasp(np.stack([obs["tactile_field"][..., 0] for obs in observations])))

    def _rehang_towel(self, seed: int) -> Generator[np.ndarray, None, bool]:
        rng = np.random.default_rng(seed)
        yield from self._turn_towel_to(0)
        for _ in range(MAX_HANG_ATTEMPT_COUNT):
            yield from holding.drop_towel(self._commander)
            self._arms_backend.arms.tare_gels()
            is_lifted = yield from picking.pick_towel(self._commander, rng)
            if is_lifted and (yield from corner_grasp.grasp_corner(self._commander)):
                return True
        return False

    def _read_backend_state(self, confidence: float) -> BackendState:
        """The depth is segmented as `touchgym cloth predict` does it, so no other object in the box is grasped."""
        depth = self._commander.obs["depth"][depth_features.AFFORDANCE_CROP]
        grip_point = -self.camera.position @ self.camera.rotation
        self._depth = depth * segment_cloth(depth, self.camera.intrinsic_matrix, grip_point)
        return BackendState(self.session.clock.now(), self._depth, confidence, {})
