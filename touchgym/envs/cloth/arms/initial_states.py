"""The initial states of the sliding task, and the steps that the unfolding task shares with it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.envs.cloth.arms.backend import Command
from touchgym.envs.cloth.arms.options import DEFAULT_COVERAGE_RANGES, SlideOptions
from touchgym.envs.cloth.arms.physics import ClothPhysics
from touchgym.envs.cloth.arms.towel_samples import TowelSample
from touchgym.specs.cloth_gripper import CONTROL_PERIOD, SLIDING_WIDTHS, compute_coverage_offset
from touchgym.specs.workcell_geometry import DOWN, HANG_POSITION, LEFT, SLIDE_FRAMES

SEPARATION_RANGES = {"vertical": (0.07, 0.1), "horizontal": (0.12, 0.133)}  # m of edge between the grippers
# The angle in radians, in the pad's plane, between the edge and the direction of sliding.
TILT_RANGES = {"vertical": (0.15, 0.45), "horizontal": (0.0, 0.0)}
VARIED_TILT_RANGES = {"vertical": (0.0, 0.6), "horizontal": (-0.15, 0.15)}
# The timestep scale of each period in which fast physics settles a towel: clamped, and then in the sliding grip.
CLAMPED_TIMESTEP_SCALES = {"vertical": (1,) * 12 + (2,) * 3, "horizontal": (1, 3, 3)}
SLIDING_TIMESTEP_SCALES = (3, 2, 1)
GRASP_INSET = 0.005  # m from each edge to the center of the left gripper's pads
HIGH_HANG_POSITION = np.array([-0.05, 0.0, 0.63])  # from which the right arm reaches the largest towel's corner
HORIZONTAL_HOLD_POSITION = np.array([-0.28, -0.06, 0.1])  # of the left gripper, when sliding horizontally


class GripperPoses(NamedTuple):
    positions: np.ndarray  # (2, 3)
    rotations: np.ndarray  # (2, 3, 3)


def get_sliding_poses(options: SlideOptions) -> GripperPoses:
    """Return the grippers' poses at the mean initial state."""
    direction = options.direction
    is_vertical = direction == "vertical"
    slide_frame = SLIDE_FRAMES[direction]
    towel_frame = _compute_towel_frame(direction, float(np.mean(TILT_RANGES[direction])))
    hang_position = HIGH_HANG_POSITION if options.varied_towels else HANG_POSITION
    left_position = hang_position if is_vertical else HORIZONTAL_HOLD_POSITION
    right_position = left_position + towel_frame @ (-GRASP_INSET, 0, -np.mean(SEPARATION_RANGES[direction]))
    left_rotation = DOWN if is_vertical else slide_frame
    return GripperPoses(np.array([left_position, right_position]), np.array([left_rotation, slide_frame]))


def initialize_sliding(physics: ClothPhysics, options: SlideOptions, rng: np.random.Generator) -> None:
    """Clamp a flat towel in both grippers until it settles, then open the right gripper to its sliding width."""
    direction = options.direction
    if options.varied_towels:
        tilt = rng.uniform(*VARIED_TILT_RANGES[direction])
    else:
        tilt = rng.uniform(*TILT_RANGES[direction])
    towel_frame = _compute_towel_frame(direction, tilt)
    local_vertices = sample_rippled_vertices(physics.sample, rng)
    coverage = rng.uniform(*(options.coverage or DEFAULT_COVERAGE_RANGES[direction]))
    separation = rng.uniform(*SEPARATION_RANGES[direction])

    mean_poses = get_sliding_poses(options)
    left_position = mean_poses.positions[LEFT]
    edge_bow = physics.sample.bow.compute_offsets(np.array([0, separation + GRASP_INSET]))
    edge_point = left_position + towel_frame @ (edge_bow - GRASP_INSET, 0, -separation)
    right_position = edge_point + compute_coverage_offset(coverage) * SLIDE_FRAMES[direction][:, 0]
    vertices = left_position + local_vertices @ towel_frame.T
    vertices[:, 2] = np.maximum(vertices[:, 2], 0.002)
    physics.reset(vertices, np.array([left_position, right_position]), mean_poses.rotations, np.full(2, 1.5e-3))
    widths = np.full(2, SLIDING_WIDTHS[direction])
    if options.fast_physics:
        for is_clamped, scales in ((True, CLAMPED_TIMESTEP_SCALES[direction]), (False, SLIDING_TIMESTEP_SCALES)):
            for scale in scales:
                physics.step_period(Command(np.zeros((2, 6)), widths, (True, is_clamped)), scale)
    else:
        settle_cloth(physics, 1.0, widths, clamped=(True, True))
        settle_cloth(physics, 0.2, widths, clamped=(True, False))


def _compute_towel_frame(direction: str, tilt: float) -> np.ndarray:
    """Return the rotation of the flat towel, whose edge is `tilt` radians from the direction of sliding."""
    return SLIDE_FRAMES[direction] @ Rotation.from_euler("y", tilt).as_matrix()


def sample_rippled_vertices(sample: TowelSample, rng: np.random.Generator) -> np.ndarray:
    """Return vertices in the towel frame, from the left gripper, with a ripple that fades out near the held edge."""
    u, v = sample.towel.vertex_uvs.T
    rest_x, _, rest_z = sample.rest_vertices.T
    row_count, column_count = sample.towel.grid_shape
    edge_z = np.tile(rest_z[:column_count], row_count)  # the held edge starts in the pads' plane
    amplitude = rng.normal(0, 0.012)
    u_wavenumber = rng.uniform(15, 30)
    phase = rng.uniform(0, 7)
    v_wavenumber = rng.uniform(0, 9)
    ripple = amplitude * np.sin(u_wavenumber * u + phase + v_wavenumber * v)
    envelope = np.clip(u / 0.1 - 0.4, 0, 1)
    return np.column_stack([rest_x - GRASP_INSET, rest_z - edge_z + ripple * envelope, GRASP_INSET - v])


def settle_cloth(physics: ClothPhysics, duration: float, widths: np.ndarray, clamped: tuple[bool, bool]) -> None:
    """Simulate `duration` seconds with both grippers stationary."""
    for _ in range(round(duration / CONTROL_PERIOD)):
        physics.step_period(Command(np.zeros((2, 6)), widths, clamped))
