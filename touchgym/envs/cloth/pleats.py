"""The initial state and the result of a drape simulation.

A flat towel relaxes to one or two shapes from any initial state, so each drape gets random pleats as its rest shape.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from touchgym.envs.cloth.towel import Towel

MAX_PIN_DISTANCE = 0.03  # m from the corner
APEX_DISTANCE = 0.015  # m outside the corner
INTEGRATION_STEP_COUNT = 200
CURL_PROBABILITY = 0.3  # for each of the two upper edges
CURL_WIDTH = 0.16  # rad about the apex


@dataclass(frozen=True)
class DrapeStart:
    vertices: np.ndarray  # the rest shape
    pinned_index: int  # of the held vertex, which is at the origin
    bending: float  # stiffness, relative to the default towel's
    shear: float  # stiffness, relative to the default towel's


@dataclass(frozen=True)
class DrapeResult:
    vertices: np.ndarray
    is_at_rest: bool


def sample_drape_start(towel: Towel, rng: np.random.Generator) -> DrapeStart:
    """Return a cone, which cloth forms without stretching, with a wavy cross-section that may curl at its ends."""
    angles = np.linspace(0, np.pi / 2, INTEGRATION_STEP_COUNT + 1)
    rulings = _integrate_rulings(angles, _sample_curvature(angles, rng))
    x, y = (towel.vertex_uvs + APEX_DISTANCE / np.sqrt(2)).T
    vertex_angles = np.arctan2(y, x)
    directions = np.column_stack([np.interp(vertex_angles, angles, component) for component in rulings.T])
    vertices = np.hypot(x, y)[:, None] * directions

    pinned_index = int(rng.choice(np.flatnonzero(np.hypot(*towel.vertex_uvs.T) <= MAX_PIN_DISTANCE)))
    vertices -= vertices[pinned_index]
    yaw = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
    centroid_to_down = Rotation.align_vectors([0, 0, -1], vertices.mean(axis=0))[0]
    bending = towel.stiffness * 2 ** rng.uniform(-1, 1)
    shear = 2 ** rng.uniform(-1, 1)
    return DrapeStart((yaw * centroid_to_down).apply(vertices), pinned_index, bending, shear)


def _sample_curvature(angles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the geodesic curvature of the cone's cross-section at `angles`, in radians from one upper edge."""
    harmonics = np.arange(2, 7)[:, None]
    mean_curvature = rng.normal(0, 1.5)
    amplitudes = rng.normal(0, 3, 5)
    phases = rng.uniform(0, 7, (5, 1))
    curvature = mean_curvature + amplitudes @ np.cos(2 * harmonics * angles + phases)
    for edge_angles in (angles, angles[::-1]):
        is_curled = rng.random() < CURL_PROBABILITY
        peak_curvature = rng.choice([-1, 1]) * rng.uniform(10, 20)
        if is_curled:
            curvature += peak_curvature * np.exp(-((edge_angles / CURL_WIDTH) ** 2))
    return curvature


def _integrate_rulings(angles: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """Return the unit direction (n, 3) of the cone's ruling at each of the evenly spaced `angles`."""
    # The rulings trace a curve on the unit sphere. Its frame is the ruling, the tangent and the cone's normal.
    angular_rates = np.column_stack([curvature, np.zeros_like(angles), np.ones_like(angles)])
    frames = [np.eye(3)]
    for increment in Rotation.from_rotvec(angular_rates[:-1] * angles[1]).as_matrix():
        frames.append(frames[-1] @ increment)
    return np.array(frames)[:, :, 0]
