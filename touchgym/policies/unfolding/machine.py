"""The unfolding policy: pick up the towel, grasp a corner and an edge, slide to the next corner, and spread it."""

import math

import gymnasium as gym
import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.config import validation
from touchgym.policies.sliding.perception import Observation
from touchgym.policies.sliding.policy import check_env_options
from touchgym.policies.unfolding import corner_grasp, holding, picking
from touchgym.policies.unfolding.edge_search import EdgeSearch, PerceptionModels, retract_gripper
from touchgym.policies.unfolding.motions import CLAMP_WIDTH, X_AXIS, Actions, ArmCommander, Pose, Stage, apply_yaw
from touchgym.policies.unfolding.spreading import TowelSpreader
from touchgym.specs.cloth_gripper import UNFOLDING_STAGES
from touchgym.specs.workcell_geometry import HANG_POSITION, LEFT, RIGHT

CLAMPED_ARMS_BY_STAGE = {"pick": (), "corner": (RIGHT,), "edge": (LEFT,), "slide": (LEFT,), "unfold": (LEFT, RIGHT)}
SWING_WAYPOINT_COUNT = 6
FOLDED_HALF_SPAN = 0.045  # m


class UnfoldPolicy:
    """`perception` defaults to the shipped networks. With `regrasp`, a grasped edge is centred before sliding.

    With `finish="fold"` it then brings the two corners together. The env terminates with success before that.
    `env_version` selects the env, and `start` is that env's option.
    """

    def __init__(
        self,
        perception: PerceptionModels | None = None,
        regrasp: bool = True,
        finish: str = "unfold",
        env_version: int = 0,
        start: str = "pick",
    ) -> None:
        self.env_id = f"touchgym/ClothUnfold-v{validation.validate_int('env_version', env_version, 0, 1)}"
        self._start = validation.validate_choice("start", start, UNFOLDING_STAGES)
        self.env_kwargs = {"tactile_field": True, "start": start}
        self._perception = perception or PerceptionModels.load_shipped(env_version)
        self._should_regrasp = validation.validate_bool("regrasp", regrasp)
        self._should_fold = validation.validate_choice("finish", finish, ("unfold", "fold")) == "fold"
        self.reset()

    def reset(self) -> None:
        self._arms = ArmCommander()
        self._stage_results: list[tuple[str, bool | None]] = []
        self._actions = self._generate_actions()

    def get_stage_results(self) -> list[tuple[str, bool | None]]:
        """Return each attempted stage's name and whether it passed; None for the stage that is running."""
        return list(self._stage_results)

    def check_env(self, env: gym.Env) -> None:
        check_env_options(self, env)

    def __call__(self, obs: Observation) -> np.ndarray:
        self._arms.obs = obs
        return next(self._actions)

    def _generate_actions(self) -> Actions:
        """After any failure but a slide's, the towel is dropped and the sequence restarts."""
        rng = np.random.default_rng(0)
        stage = self._start
        self._arms.widths[list(CLAMPED_ARMS_BY_STAGE[stage])] = CLAMP_WIDTH
        while True:
            if stage == "pick" and (yield from self._run_stage("pick", picking.pick_towel(self._arms, rng))):
                stage = "corner"
            if stage == "corner" and (yield from self._run_stage("corner", corner_grasp.grasp_corner(self._arms))):
                stage = "edge"
            if stage not in ("pick", "corner"):
                yield from self._unfold_hanging_towel(stage)
            yield from holding.drop_towel(self._arms)
            stage = "pick"

    def _unfold_hanging_towel(self, stage: str) -> Actions:
        """Continue from `stage`. After a failed slide the towel still hangs, so the edge search continues."""
        search = EdgeSearch(self._arms, self._perception, self._should_regrasp)
        while stage != "edge" or (yield from self._run_stage("edge", search.grasp_edge())):
            if stage == "unfold" or (yield from self._run_stage("slide", search.slide_to_corner())):
                yield from self._run_stage("unfold", self._unfold(search.yaw))
                break
            stage = "edge"
        yield from search.release_edge()

    def _run_stage(self, name: str, stage: Stage) -> Stage:
        self._stage_results.append((name, None))
        has_passed = yield from stage
        self._stage_results[-1] = (name, has_passed)
        return has_passed

    def _unfold(self, wrist_yaw: float = 0.0) -> Stage:
        """Swing both grippers about the left one until they are level, and slowly pull the edge taut.

        The left wrist also turns from `wrist_yaw` until its pads are in the towel's plane, so no side folds over.
        """
        arms = self._arms
        start_pose = arms.get_pose(RIGHT)
        edge_vector = start_pose.position - HANG_POSITION
        span = float(np.linalg.norm(edge_vector))
        swing_rotvec = Rotation.align_vectors(X_AXIS, edge_vector)[0].as_rotvec()
        final_yaw = math.pi * round(wrist_yaw / math.pi)
        left_rotation = arms.get_pose(LEFT).rotation
        for fraction in np.linspace(0, 1, SWING_WAYPOINT_COUNT + 1)[1:]:
            swing = Rotation.from_rotvec(fraction * swing_rotvec).as_matrix()
            left_position = HANG_POSITION - fraction * span / 2 * X_AXIS
            left_goal = Pose(left_position, swing @ apply_yaw(left_rotation, fraction * (final_yaw - wrist_yaw)))
            right_goal = Pose(left_position + swing @ edge_vector, swing @ start_pose.rotation)
            yield from arms.move_to({LEFT: left_goal, RIGHT: right_goal}, 0.6)
        spreader = TowelSpreader(arms, self._perception.get_pull_direction)
        yield from spreader.hold_taut(1.5)
        if self._should_fold:
            left_goal = Pose(HANG_POSITION - FOLDED_HALF_SPAN * X_AXIS, arms.get_pose(LEFT).rotation)
            right_goal = Pose(HANG_POSITION + FOLDED_HALF_SPAN * X_AXIS, arms.get_pose(RIGHT).rotation)
            yield from arms.move_to({LEFT: left_goal, RIGHT: right_goal}, 0.5)
            yield from arms.hold_position(1.0)
        else:
            yield from spreader.open_flap(final_yaw)
        yield from retract_gripper(arms)
        yield from arms.move_to({LEFT: Pose(HANG_POSITION, left_rotation)})
        return False  # an unfolded towel would have terminated the episode


def make_v1_policy() -> UnfoldPolicy:
    """Return `cloth-unfold-v1`."""
    return UnfoldPolicy(env_version=1)
