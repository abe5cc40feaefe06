"""The initial states of the unfolding task: a crumpled towel, or one that is held as at the start of a later stage."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.envs.cloth.arms.initial_states import GRASP_INSET, GripperPoses, sample_rippled_vertices, settle_cloth
from touchgym.envs.cloth.arms.options import UnfoldOptions
from touchgym.envs.cloth.arms.physics import ClothPhysics
from touchgym.envs.cloth.drape_metrics import has_self_intersection
from touchgym.envs.cloth.pleats import sample_drape_start
from touchgym.envs.cloth.towel import Towel
from touchgym.errors import PhysicsDiverged
from touchgym.specs.cloth_gripper import MAX_WIDTH
from touchgym.specs.workcell_geometry import (
    DOWN,
    HANG_POSITION,
    HOME_POSITIONS,
    LEFT,
    LEFTWARD,
    RIGHT,
    RIGHTWARD,
    STANDBY_POSITIONS,
    TOWEL_SIDE,
)

CRUMPLED_BANK_PATH = Path(__file__).parents[3] / "assets" / "drapes" / "crumpled.npy"
MAX_CENTER_OFFSET = 0.03  # m from the origin to a crumpled towel's centroid, along x and y
CLOSED_WIDTH = 1.5e-3  # m
SLIDE_START_RANGE = (0.08, 0.15)  # m of edge between the grippers
HANGING_SETTLING_TIME = 1.0  # s
MAX_ATTEMPT_COUNT = 10


def initialize_unfolding(physics: ClothPhysics, options: UnfoldOptions, rng: np.random.Generator) -> None:
    if options.start != "pick":
        _initialize_stage(physics, options.start, rng)
    elif options.fast_physics:
        _place_stored_towel(physics, rng)
    else:
        drop_pleated_towel(physics, rng)


def _initialize_stage(physics: ClothPhysics, stage: str, rng: np.random.Generator) -> None:
    """Sample starts until the towel stays in the grippers. A tightly pleated corner can slip out as they close."""
    for _ in range(MAX_ATTEMPT_COUNT):
        _INITIALIZERS_BY_STAGE[stage](physics, rng)
        is_closed = physics.widths < MAX_WIDTH / 2
        if not np.isnan([physics.get_grasp_uv(arm) for arm in np.flatnonzero(is_closed).tolist()]).any():
            return
    raise PhysicsDiverged(f"the towel slipped out of the grippers in {MAX_ATTEMPT_COUNT} starts of stage {stage!r}")


def drop_pleated_towel(physics: ClothPhysics, rng: np.random.Generator) -> None:
    """Drop a pleated towel on the floor, tilted by up to 50 degrees from hanging."""
    tilt = rng.uniform(0, 0.9)
    yaw = rng.uniform(0, 2 * np.pi)
    vertices = Rotation.from_euler("xz", (tilt, yaw)).apply(_sample_pleated_vertices(physics.towel, rng))
    vertices[:, 2] -= vertices[:, 2].min() - 0.005
    _lay_towel(physics, vertices, rng, settling_time=2.5)


def _sample_pleated_vertices(towel: Towel, rng: np.random.Generator) -> np.ndarray:
    """Return a pleated towel that does not intersect itself. IPC would keep an intersection for the whole episode."""
    while True:
        vertices = sample_drape_start(towel, rng).vertices
        if not has_self_intersection(towel, vertices):
            return vertices


def _place_stored_towel(physics: ClothPhysics, rng: np.random.Generator) -> None:
    """Lay a stored result of `drop_pleated_towel`, scaled to this towel and at a random yaw."""
    bank = _load_crumpled_bank()
    vertices = bank[rng.integers(len(bank))] * physics.towel.size / TOWEL_SIDE
    vertices[:, 2] += bank[..., 2].min() - vertices[:, 2].min()
    yaw = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
    _lay_towel(physics, yaw.apply(vertices), rng, settling_time=0.1)


@cache
def _load_crumpled_bank() -> np.ndarray:
    """Return the vertices (count, 225, 3) that `tools/crumpled_bank.py` wrote."""
    return np.load(CRUMPLED_BANK_PATH).astype(float)


def _lay_towel(physics: ClothPhysics, vertices: np.ndarray, rng: np.random.Generator, settling_time: float) -> None:
    vertices[:, :2] -= vertices.mean(axis=0)[:2] + rng.uniform(-MAX_CENTER_OFFSET, MAX_CENTER_OFFSET, 2)
    widths = np.full(2, MAX_WIDTH)
    physics.reset(vertices, HOME_POSITIONS, np.array([DOWN, DOWN]), widths)
    settle_cloth(physics, settling_time, widths, clamped=(False, False))


def _hang_from_edge(physics: ClothPhysics, rng: np.random.Generator) -> None:
    """The right gripper holds a random point of an edge."""
    inward, normal, along = sample_rippled_vertices(physics.sample, rng).T
    held_offset = rng.uniform(0.2, 0.8) * physics.towel.size
    yaw = Rotation.from_euler("z", rng.uniform(-1.5, 1.5))
    vertices = HANG_POSITION + yaw.apply(np.column_stack([along + held_offset, normal, -inward]))
    positions = np.array([STANDBY_POSITIONS[LEFT], HANG_POSITION])
    _hold_towel(
        physics, vertices, GripperPoses(positions, np.array([RIGHTWARD, yaw.as_matrix() @ DOWN])), (False, True)
    )


def _hang_from_corner(physics: ClothPhysics, rng: np.random.Generator) -> None:
    """The left gripper holds a corner of a pleated towel, at a random yaw of its wrist."""
    row_length = physics.towel.grid_shape[1]
    vertices = _sample_pleated_vertices(physics.towel, rng)
    vertices -= vertices[[0, 1, row_length]].mean(axis=0)
    x, y, _ = vertices[1] - vertices[row_length]
    alignment = Rotation.from_euler("z", rng.choice([0, np.pi]) - np.arctan2(y, x))
    poses = GripperPoses(np.array([HANG_POSITION, STANDBY_POSITIONS[RIGHT]]), np.array([DOWN, LEFTWARD]))
    _hold_towel(physics, HANG_POSITION + alignment.apply(vertices), poses, (True, False))


def _hold_corner_and_edge(physics: ClothPhysics, rng: np.random.Generator) -> None:
    _hold_side_edge(physics, rng.uniform(*SLIDE_START_RANGE), rng)


def _hold_two_corners(physics: ClothPhysics, rng: np.random.Generator) -> None:
    _hold_side_edge(physics, physics.towel.size - 3 * GRASP_INSET, rng)


def _hold_side_edge(physics: ClothPhysics, span: float, rng: np.random.Generator) -> None:
    """The left gripper holds a corner, and the right one holds the edge `span` metres below it."""
    towel_frame = LEFTWARD @ Rotation.from_euler("y", rng.uniform(0.15, 0.45)).as_matrix()
    vertices = HANG_POSITION + sample_rippled_vertices(physics.sample, rng) @ towel_frame.T
    edge = vertices[: physics.towel.grid_shape[1]]
    edge_vs = physics.towel.vertex_uvs[: len(edge), 1]
    edge_point = np.array([np.interp(span + GRASP_INSET, edge_vs, coordinates) for coordinates in edge.T])
    positions = np.array([HANG_POSITION, edge_point + GRASP_INSET * LEFTWARD[:, 0]])
    _hold_towel(physics, vertices, GripperPoses(positions, np.array([DOWN, LEFTWARD])), (True, True))


def _hold_towel(physics: ClothPhysics, vertices: np.ndarray, poses: GripperPoses, clamped: tuple[bool, bool]) -> None:
    widths = np.where(clamped, CLOSED_WIDTH, MAX_WIDTH)
    physics.reset(vertices, poses.positions, poses.rotations, widths)
    settle_cloth(physics, HANGING_SETTLING_TIME, widths, clamped)


_INITIALIZERS_BY_STAGE: dict[str, Callable[[ClothPhysics, np.random.Generator], None]] = {
    "corner": _hang_from_edge,
    "edge": _hang_from_corner,
    "slide": _hold_corner_and_edge,
    "unfold": _hold_two_corners,
}
