"""The gel depth of a gripper that closes on static cloth, and its ground-truth labels, computed from geometry."""

import math

import numpy as np
from numpy.typing import ArrayLike

from touchgym.envs.cloth.fabric import Pinch
from touchgym.specs.cloth_gripper import CLOSING_WIDTHS, FINGER_STIFFNESS, FORCE_LIMIT, GEL_PROTRUSION, PAD_SIZE
from touchgym.specs.tactile_samples import Edge, get_pixel_coordinates
from touchgym.tactile import gel
from touchgym.tactile.calibration import GelSightCalibration
from touchgym.tactile.contact import Contact, compute_indentation

TACTILE_SIZE = (90, 120)
MIN_AREA_FRACTION = 0.06  # of the pad; a smaller area of cloth, of bare gel or of a second layer is ignored
# A moving gripper stops this many metres short of a labelled point. Closing flattens a slanted edge, which pushes it
# several millimetres toward the palm, and from the point itself past the end of the pads.
GRASP_STANDOFF = 6e-3
CORNER_TOLERANCE = 1.5e-3  # m


def simulate_gel_depth(
    pinch: Pinch, normal_force: float, calibration: GelSightCalibration, rng: np.random.Generator
) -> np.ndarray:
    """Return the gel's depth map in metres, under `normal_force` newtons."""
    contact = Contact(pinch.compute_gap_map(rng), normal_force)
    indentation = compute_indentation(contact, math.prod(PAD_SIZE), calibration.stiffness, calibration.max_depth)
    return gel.compute_surface_depth(indentation, calibration)


def compute_squeeze_forces(pinch: Pinch, widths: ArrayLike, stiffness_scale: float = 1.0) -> np.ndarray:
    """Return the fingers' normal force in newtons at each of the commanded `widths`, in metres."""
    compressions = pinch.stack_thickness + GEL_PROTRUSION - np.asarray(widths)
    return np.clip(stiffness_scale * FINGER_STIFFNESS / 2 * compressions, 0, FORCE_LIMIT)


def simulate_closing(
    pinch: Pinch, calibration: GelSightCalibration, rng: np.random.Generator, stiffness_scale: float = 1.0
) -> np.ndarray:
    """Return the gel's depth map at each of `CLOSING_WIDTHS`."""
    forces = compute_squeeze_forces(pinch, CLOSING_WIDTHS, stiffness_scale)
    return np.stack([simulate_gel_depth(pinch, force, calibration, rng) for force in forces])


def classify_pinch(pinch: Pinch, extent: tuple[float, float]) -> str:
    """Return one of `GRASP_CLASSES`, for a towel whose sides are `extent` metres."""
    is_covered = pinch.layers > 0
    coverage = is_covered.mean()
    if coverage < MIN_AREA_FRACTION:
        return "no fabric"
    if (pinch.layers > 1).mean() > MIN_AREA_FRACTION:
        return "fold"
    uvs = pinch.uv_map[is_covered]
    corner_distances = np.minimum(uvs, extent - uvs).max(axis=1)
    if corner_distances.min() < CORNER_TOLERANCE:
        return "corner"
    return "edge" if coverage < 1 - MIN_AREA_FRACTION else "all fabric"


def compute_edge_pose(pinch: Pinch, extent: tuple[float, float]) -> Edge:
    """Return the nearest edge of the nearest layer, by fitting a plane to each pixel's distance from that edge."""
    is_covered = pinch.layers > 0
    coverage = is_covered.mean()
    if coverage < MIN_AREA_FRACTION:
        return Edge.from_line("no fabric", 0, 0)
    if coverage >= 1 - MIN_AREA_FRACTION:
        return Edge.from_line("all fabric", 0, 0)
    uvs = pinch.uv_map[is_covered]
    edge_distances = np.hstack([uvs, extent - uvs])
    nearest_edge_distances = edge_distances[:, edge_distances.mean(axis=0).argmin()]
    x, y = get_pixel_coordinates(is_covered.shape)
    design_matrix = np.column_stack([np.ones(len(uvs)), -x[is_covered], -y[is_covered]])
    offset, normal_x, normal_y = np.linalg.lstsq(design_matrix, nearest_edge_distances, rcond=None)[0]
    return Edge("edge", offset / math.hypot(normal_x, normal_y), math.atan2(normal_y, normal_x))
