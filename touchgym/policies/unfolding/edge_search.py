"""The stages that grasp an edge of a towel hanging by one corner, and slide the right gripper to the next corner."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from touchgym.data.grasp_actions import TURN_COUNT
from touchgym.policies.affordance.turning import Scorer
from touchgym.policies.loading import load_policy
from touchgym.policies.sliding import vertical
from touchgym.policies.sliding.perception import EdgeEstimator, Observation, make_edge_estimator
from touchgym.policies.unfolding import depth_features
from touchgym.policies.unfolding.holding import RIGHT_STANDBY_POSE
from touchgym.policies.unfolding.motions import CLAMP_WIDTH, Z_AXIS, Actions, ArmCommander, Pose, Stage, apply_yaw
from touchgym.policies.unfolding.spreading import sense_pull_direction
from touchgym.specs.cloth_gripper import ARM_ANGULAR_SPEED, CLOSING_WIDTHS, CONTROL_PERIOD, MAX_WIDTH
from touchgym.specs.workcell_geometry import HANG_POSITION, LEFT, LEFTWARD, RIGHT


class SearchView(NamedTuple):
    yaw: float  # rad, of the holding wrist
    min_score: float  # of a peak that is grasped


# After `grasp_corner`, a straight edge usually faces the left arm. A turning towel curls, so these are at rest.
LIKELY_YAWS = (2.3, 3.05, 3.8)
MIN_LIKELY_SCORE = 0.5
# One turn out and one back, so that the wrist stays in its range.
SEARCH_YAWS = np.linspace(0, 2 * np.pi, TURN_COUNT + 1)
SEARCH_VIEWS = [SearchView(yaw, 0.6) for yaw in SEARCH_YAWS] + [SearchView(yaw, 0.25) for yaw in SEARCH_YAWS[::-1]]
SEARCH_ANGULAR_SPEED = 0.6 * ARM_ANGULAR_SPEED  # at a higher speed, the towel swings outward
MAX_APPROACH_YAW = 0.5  # rad; beyond it, the UR5's wrist nears a singularity
MAX_REGRASP_COUNT = 3
REGRASP_TOLERANCE = 2.5e-3  # m of edge offset
REGRASP_WIDTH = 0.008  # m
MAX_NO_FABRIC_STEPS = 3  # consecutive ones, after which the edge is lost
# Distances between the grippers, as fractions of the towel's estimated side.
MIN_CORNER_SPAN = 0.7  # below it, a corner detection is ignored
MAX_SLIDE_SPAN = 0.91  # beyond it, the corner could slip out before it is detected


@dataclass(frozen=True)
class SearchTuning:
    turn_lag: float  # rad by which a turning towel lags the wrist
    standoff: float  # m short of the grasp point, because closing pushes a slanted edge toward the palm
    sliding_width: float  # m, commanded
    slide: vertical.Tuning


# By env version. In v0 a firmer grip pushes a curling edge out, whereas v1's softer pads need it to keep the edge.
TUNINGS = (SearchTuning(0.0, 0.0, 1.5e-3, vertical.TUNINGS[0]), SearchTuning(0.4, 4e-3, 0.6e-3, vertical.TUNINGS[1]))


@dataclass(frozen=True)
class PerceptionModels:
    score_affordance: Scorer
    classify_grasp: Callable[[Sequence[Observation]], str]  # from the five observations of a closing gripper
    estimate_edge: EdgeEstimator
    detect_corner: Callable[[Observation], bool] | None = None  # replaces `vertical.CornerDetector`
    env_version: int = 0
    get_pull_direction: Callable[[Observation], int] = sense_pull_direction

    @classmethod
    def load_shipped(cls, env_version: int = 0) -> "PerceptionModels":
        from touchgym.policies.touch.perception import Perception  # needs torch

        classifier = Perception("grasp")
        estimate_edge = make_edge_estimator(None, has_pile=env_version > 0)

        def classify_grasp(observations: Sequence[Observation]) -> str:
            if env_version > 0:  # the classifier is trained on smooth cloth, and reads one layer of pile as a fold
                return estimate_edge(observations[-1]).kind
            return classifier.classify_grasp(np.stack([obs["tactile_field"][..., 0] for obs in observations]))

        scorer = load_policy("cloth-affordance").scorer
        return cls(scorer, classify_grasp, estimate_edge, env_version=env_version)


class EdgeSearch:
    """The search of one hanging towel. After a failed slide, `grasp_edge` continues from the next view."""

    def __init__(self, arms: ArmCommander, perception: PerceptionModels, regrasp: bool) -> None:
        self._arms = arms
        self._perception = perception
        self._should_regrasp = regrasp
        self._tuning = TUNINGS[perception.env_version]
        self._side = depth_features.estimate_side(arms.cloth_points)
        self.yaw = 0.0  # rad, of the left wrist
        self._remaining_likely_yaws = iter(LIKELY_YAWS)
        self._remaining_views = iter(SEARCH_VIEWS)
        self._grasp_class = ""  # of the latest grasp, before any regrasp

    def grasp_edge(self) -> Stage:
        """Rotate the towel until the affordance has passed a sufficient peak, grasp there, and confirm by touch."""
        for yaw in self._remaining_likely_yaws:
            if (yield from self._grasp_at_yaw(yaw, MIN_LIKELY_SCORE)):
                return True
        peak_score = 0.0
        peak_yaw = self.yaw
        for view in self._remaining_views:
            yield from self._rotate_towel_to(view.yaw)
            score = self._find_best_grasp().score
            if peak_score < view.min_score or score > peak_score:
                peak_score = score
                peak_yaw = view.yaw
                continue
            peak_score = 0.0
            still_yaw = peak_yaw - np.sign(view.yaw - peak_yaw) * self._tuning.turn_lag
            if (yield from self._grasp_at_yaw(still_yaw, view.min_score / 2)):
                return True
        return False

    def slide_to_corner(self) -> Stage:
        """Follow the edge and clamp the corner. If the edge is lost, retract the gripper."""
        arms = self._arms
        arms.widths[RIGHT] = self._tuning.sliding_width
        detect_corner = self._perception.detect_corner or vertical.CornerDetector(self._tuning.slide)
        velocities = np.zeros((2, 6))
        no_fabric_step_count = 0
        while no_fabric_step_count <= MAX_NO_FABRIC_STEPS:
            edge = self._perception.estimate_edge(arms.obs)
            pose = arms.get_pose(RIGHT)
            if edge.kind == "no fabric":
                no_fabric_step_count += 1
            else:
                no_fabric_step_count = 0
                is_at_corner = detect_corner(arms.obs) or self._grasp_class == "corner"
                # A stiff towel can hang with its far corner raised, until the slide straightens it.
                self._side = max(self._side, depth_features.estimate_side(arms.cloth_points))
                span = np.linalg.norm(pose.position - HANG_POSITION)
                if span > self._side * (MIN_CORNER_SPAN if is_at_corner else MAX_SLIDE_SPAN):
                    yield from arms.set_grip(RIGHT, CLAMP_WIDTH, 0.4)
                    return True
            velocity = vertical.compute_edge_velocities(edge, np.arcsin(pose.rotation[2, 0]), self._tuning.slide.speed)
            closing_axis = pose.rotation[:, 1]
            velocities[RIGHT, :3] = velocity.inward * np.cross(closing_axis, Z_AXIS) - velocity.along * Z_AXIS
            velocities[RIGHT, 3:] = -velocity.angular * closing_axis
            yield arms.make_action(velocities)
        yield from retract_gripper(arms)
        return False

    def release_edge(self) -> Actions:
        """Open and retract the right gripper, and rotate the left wrist back to its initial yaw."""
        if self._arms.widths[RIGHT] != MAX_WIDTH:
            yield from retract_gripper(self._arms)
        yield from self._rotate_towel_to(0.0, ARM_ANGULAR_SPEED)

    def _grasp_at_yaw(self, yaw: float, min_score: float) -> Stage:
        yield from self._rotate_towel_to(yaw)
        yield from self._arms.wait_until_still()
        grasp = self._find_best_grasp()
        return grasp.score >= min_score and (yield from self._attempt_grasp(grasp))

    def _rotate_towel_to(self, yaw: float, max_speed: float = SEARCH_ANGULAR_SPEED) -> Actions:
        while abs(yaw - self.yaw) > 1e-6:
            yaw_rate = np.clip((yaw - self.yaw) / CONTROL_PERIOD, -max_speed, max_speed)
            self.yaw += yaw_rate * CONTROL_PERIOD
            velocities = np.zeros((2, 6))
            velocities[LEFT] = yaw_rate * np.array([0, 0, 0, *Z_AXIS])
            yield self._arms.make_action(velocities)

    def _find_best_grasp(self) -> depth_features.EdgeGrasp:
        depth = self._arms.obs["depth"][depth_features.AFFORDANCE_CROP]
        reach_mask = self._arms.obs["reach_mask"][depth_features.AFFORDANCE_CROP]
        affordance = self._perception.score_affordance(depth, reach_mask > 0) * reach_mask
        return depth_features.find_edge_grasp(depth, affordance)

    def _attempt_grasp(self, grasp: depth_features.EdgeGrasp) -> Stage:
        goal = make_grasp_pose(grasp.position, grasp.yaw).offset_forward(-self._tuning.standoff)
        observations = yield from close_gripper_at(self._arms, goal, self._tuning.sliding_width)
        grasp_class = self._perception.classify_grasp(observations)
        self._grasp_class = grasp_class
        if self._should_regrasp and grasp_class in ("edge", "all fabric"):
            grasp_class = yield from self._regrasp()
        if grasp_class in ("edge", "corner"):
            return True
        yield from retract_gripper(self._arms)
        return False

    def _regrasp(self) -> Generator[np.ndarray, None, str]:
        """Loosen the grip and move until the edge is at the sliding controller's target. Return the edge's class."""
        arms = self._arms
        for _ in range(MAX_REGRASP_COUNT):
            offset_error = vertical.TARGET_OFFSET - self._perception.estimate_edge(arms.obs).offset
            if abs(offset_error) < REGRASP_TOLERANCE:
                break
            yield from arms.set_grip(RIGHT, REGRASP_WIDTH, 0.2)
            yield from arms.move_to({RIGHT: arms.get_pose(RIGHT).offset_forward(offset_error)})
            yield from arms.set_grip(RIGHT, self._tuning.sliding_width, 0.3)
        return self._perception.estimate_edge(arms.obs).kind


def make_grasp_pose(point: np.ndarray, yaw: float) -> Pose:
    """Return the right gripper's pose at `point`, with a yaw as near to `yaw` as the arm allows."""
    return Pose(point, apply_yaw(LEFTWARD, np.clip(yaw, -MAX_APPROACH_YAW, _get_max_yaw(point))))


def make_retreat_pose(pose: Pose) -> Pose:
    """Return the right gripper's pose 50 mm back from `pose`, with less yaw if a slide has made that necessary."""
    yaw = np.arctan2(-pose.rotation[1, 0], -pose.rotation[0, 0])
    excess_yaw = max(yaw - _get_max_yaw(pose.position), 0.0)
    return Pose(pose.offset_forward(-0.05).position, apply_yaw(pose.rotation, -excess_yaw))


def _get_max_yaw(point: np.ndarray) -> float:
    """A positive yaw turns the flange toward the forearm, which is nearer at low points toward +x and +y."""
    forearm_proximity = (point - HANG_POSITION) @ (1.0, 0.5, -0.5)  # m; fitted to the arm's collision model
    return float(np.interp(forearm_proximity, (0.1, 0.16, 0.26), (MAX_APPROACH_YAW, 0.28, 0.0)))


def close_gripper_at(
    arms: ArmCommander, goal: Pose, final_width: float = TUNINGS[0].sliding_width
) -> Generator[np.ndarray, None, list[Observation]]:
    """Move the right gripper to `goal` and close it to `final_width`. Return an observation per closing width."""
    yield from arms.move_to({RIGHT: goal.offset_forward(-0.06)})
    yield from arms.move_to({RIGHT: goal}, 0.4)
    yield from arms.set_grip(RIGHT, CLOSING_WIDTHS[0], 0.5)
    observations = []
    for width in CLOSING_WIDTHS:
        yield from arms.set_grip(RIGHT, width, 4 * CONTROL_PERIOD)
        observations.append(arms.obs)
    yield from arms.set_grip(RIGHT, final_width, 4 * CONTROL_PERIOD)
    return observations


def retract_gripper(arms: ArmCommander) -> Actions:
    """Open the right gripper and move it to its standby pose."""
    yield from arms.set_grip(RIGHT, MAX_WIDTH, 0.4)
    yield from arms.move_to({RIGHT: make_retreat_pose(arms.get_pose(RIGHT))})
    yield from arms.move_to({RIGHT: RIGHT_STANDBY_POSE})
