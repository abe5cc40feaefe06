"""The dynamics of BeadSight's beads: one layer of soft discs in water, with collisions and plastic displacement."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from touchgym.render.kernels import compile_kernel
from touchgym.tactile.calibration import BeadSightCalibration
from touchgym.tactile.variation import BeadDrift

RELAXATIONS_PER_FRAME = 4
# These three apply in each relaxation.
SLOPE_MOBILITY = 1.6e-3  # m of motion for each unit of the sac's slope
SHEAR_MOBILITY = 2e-5  # m of motion for each newton of shear on the film
RESTORING_FRACTION = 0.12  # of the distance to the rest position
# These three apply in each frame.
CREEP_FRACTION = 0.02  # of the displacement, which becomes permanent
BASE_NOISE = 2e-5  # m rms
MOTION_NOISE_FRACTION = 0.25  # rms noise, as a fraction of the bead's previous displacement


class BeadPacking(NamedTuple):
    """The beads' initial (x, y) positions and radii, in metres."""

    position: np.ndarray
    radius: np.ndarray


@dataclass
class BeadState:
    """Positions are (x, y) in metres from the centre of the sac."""

    position: np.ndarray
    rest_position: np.ndarray
    last_displacement: np.ndarray  # the distance moved in the previous frame
    radius: np.ndarray
    rng: np.random.Generator


def compute_packing(calibration: BeadSightCalibration, drift: BeadDrift) -> BeadPacking:
    """Return the packing that all episodes share: the calibrated one, perturbed by `drift.sensor`."""
    width = calibration.width
    rng = np.random.default_rng(calibration.packing)
    radius = calibration.bead_radius * rng.uniform(0.9, 1.1, calibration.beads)
    position = rng.uniform(-0.5, 0.5, (calibration.beads, 2)) * width
    _resolve_overlaps(position, radius, width, 100)
    drift_rng = np.random.default_rng([1, drift.seed])
    return BeadPacking(_perturb_positions(BeadPacking(position, radius), width, drift.sensor, drift_rng), radius)


def initialize_beads(packing: BeadPacking, width: float, drift: BeadDrift, seed: int) -> BeadState:
    """Return an episode's initial state: `packing`, perturbed by `drift.episode`."""
    rng = np.random.default_rng(seed)
    position = _perturb_positions(packing, width, drift.episode, rng)
    return BeadState(position, position.copy(), np.zeros(len(position)), packing.radius, rng)


def step_beads(
    beads: BeadState, depth: np.ndarray, width: float, shear: tuple[float, float], twist: float
) -> np.ndarray:
    """Advance `beads` by one frame under the sac's `depth` map and its load. Return the depth at each bead."""
    previous_position = beads.position.copy()
    noise_scale = BASE_NOISE + MOTION_NOISE_FRACTION * beads.last_displacement
    beads.position += beads.rng.normal(size=beads.position.shape) * noise_scale[:, None]
    bead_depths = np.empty(len(beads.position))
    for _ in range(RELAXATIONS_PER_FRAME):
        _relax_beads(beads.position, beads.rest_position, depth, width, shear, twist, bead_depths)
        _resolve_overlaps(beads.position, beads.radius, width, 1)
    beads.last_displacement = np.hypot(*(beads.position - previous_position).T)
    beads.rest_position += CREEP_FRACTION * (beads.position - beads.rest_position)
    return bead_depths


def _perturb_positions(packing: BeadPacking, width: float, rms: float, rng: np.random.Generator) -> np.ndarray:
    """Return new positions, offset by `rms` metres. The draws from `rng` do not depend on `rms`."""
    offsets = rng.normal(0, rms / np.sqrt(2), packing.position.shape)
    if not rms:
        return packing.position.copy()
    position = packing.position + offsets
    _resolve_overlaps(position, packing.radius, width, 30)
    return position


@compile_kernel
def _resolve_overlaps(position: np.ndarray, radius: np.ndarray, width: float, iteration_count: int) -> None:
    """Push overlapping beads apart in place, and clamp all of them to the sac."""
    for _ in range(iteration_count):
        for i in range(len(position)):
            for j in range(i):
                dx, dy = position[i, 0] - position[j, 0], position[i, 1] - position[j, 1]
                if dx * dx + dy * dy < (radius[i] + radius[j]) ** 2:
                    dx += 1e-9  # separates coincident beads
                    fraction = 0.4 * ((radius[i] + radius[j]) / np.sqrt(dx * dx + dy * dy) - 1)
                    position[i, 0], position[i, 1] = position[i, 0] + fraction * dx, position[i, 1] + fraction * dy
                    position[j, 0], position[j, 1] = position[j, 0] - fraction * dx, position[j, 1] - fraction * dy
        for i in range(len(position)):
            for axis in range(2):
                position[i, axis] = max(min(position[i, axis], width / 2 - radius[i]), radius[i] - width / 2)


@compile_kernel
def _relax_beads(
    position: np.ndarray,
    rest_position: np.ndarray,
    depth: np.ndarray,
    width: float,
    shear: tuple[float, float],
    twist: float,
    bead_depths: np.ndarray,
) -> None:
    """Move each bead down the gradient of `depth`, along the film's shear, and toward its rest position."""
    cell_count = len(depth)
    total_depth = 1e-12
    moment_x = 0.0
    moment_y = 0.0
    max_depth = 1e-12
    for row in range(cell_count):
        for column in range(cell_count):
            total_depth += depth[row, column]
            max_depth = max(max_depth, depth[row, column])
            moment_x += depth[row, column] * column
            moment_y += depth[row, column] * row
    lever_arm = width / 5  # converts the twist to a shear at a typical radius
    for i in range(len(position)):
        column = max(min(int((position[i, 0] / width + 0.5) * cell_count), cell_count - 2), 1)
        row = max(min(int((position[i, 1] / width + 0.5) * cell_count), cell_count - 2), 1)
        bead_depths[i] = depth[row, column]
        slope = depth[row, column + 1] - depth[row, column - 1], depth[row + 1, column] - depth[row - 1, column]
        shear_per_cell = twist / lever_arm**2 * width / cell_count
        local_shear = (
            shear[0] - shear_per_cell * (row - moment_y / total_depth),
            shear[1] + shear_per_cell * (column - moment_x / total_depth),
        )
        for axis in range(2):
            position[i, axis] += (
                SHEAR_MOBILITY * local_shear[axis] * bead_depths[i] / max_depth
                - SLOPE_MOBILITY * slope[axis] * cell_count / (2 * width)
                + RESTORING_FRACTION * (rest_position[i, axis] - position[i, axis])
            )
