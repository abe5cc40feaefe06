"""The towel of one episode of the two-arm tasks, and the distribution of varied towels."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from touchgym.envs.cloth.fabric import HEMS, Hem
from touchgym.envs.cloth.towel import Towel

LONG_EDGE_VERTEX_COUNT = 35

STIFFNESS_RANGE = (0.5, 2.0)  # of the bending stiffness, relative to the default towel's; log-uniform
MASS_RANGE = (0.3, 0.45)  # kg/m^2
HEM_SCALE_RANGE = (0.8, 1.2)  # of each hem's width and, independently, of its extra thickness
HEM_PLY_COUNT = 3  # a hem is folded twice
LOOP_PITCH_RANGE = (1.3e-3, 1.9e-3)  # m between the loops of the pile
PLEAT_SLOPE_RANGE = (0.0, 0.3)  # the steepest slope of the pleats
PLEAT_WAVELENGTH_RANGE = (0.16, 0.3)  # m
MAX_PLEAT_SKEW = 0.5  # rad between the pleats and v
BOW_SLOPE_RANGE = (0.0, 0.05)  # the largest angle in radians between an edge that runs along v and a straight line
BOW_WAVELENGTH_RANGE = (0.25, 0.5)  # m


class LongTowel(Towel):
    """A towel with `LONG_EDGE_VERTEX_COUNT` vertices along v at any aspect, so that observations keep their shape."""

    @property
    def grid_shape(self) -> tuple[int, int]:
        return self.mesh, LONG_EDGE_VERTEX_COUNT


@dataclass(frozen=True)
class Wave:
    """A plane wave over the towel's uvs."""

    amplitude: float = 0.0  # m
    wave_vector: tuple[float, float] = (0.0, 0.0)  # rad/m along u and v
    phase: float = 0.0

    def compute_offsets(self, uvs: np.ndarray) -> np.ndarray:
        """Return the displacement in metres at `uvs`, relative to that at uv (0, 0)."""
        return self.amplitude * (np.sin(uvs @ self.wave_vector + self.phase) - math.sin(self.phase))


@dataclass(frozen=True)
class TowelSample:
    towel: Towel
    hems: tuple[Hem, Hem]  # of the edges that run along u, then along v
    loop_pitch: float | None = None  # m between the loops of a terry pile; None is a faint plain weave
    pleats: Wave = Wave()  # the creases of the rest shape, normal to the towel
    bow: Wave = Wave()  # the rest shape's distortion along u, by which the edges along v are not straight
    has_stiff_hems: bool = False  # whether the hems' plies add to the membrane stiffness

    @cached_property
    def rest_vertices(self) -> np.ndarray:
        """The stress-free shape, with u along x and v along y."""
        uvs = self.towel.vertex_uvs
        u, v = uvs.T
        return np.column_stack([u + self.bow.compute_offsets(uvs), v, self.pleats.compute_offsets(uvs)])

    def compute_ply_counts(self) -> np.ndarray:
        """Return the mean number of plies in each face, which is over 1 in the cells that hold a hem."""
        towel = self.towel
        centroids = towel.vertex_uvs[towel.faces].mean(axis=1)
        is_on_border = np.minimum(centroids, towel.extent - centroids) < towel.cell_size
        u_hem, v_hem = self.hems
        hem_fractions = is_on_border @ np.array([v_hem.width, u_hem.width]) / towel.cell_size
        return 1 + (HEM_PLY_COUNT - 1) * hem_fractions


def make_nominal_towel(towel: Towel, hem_names: tuple[str, str]) -> TowelSample:
    return TowelSample(towel, (HEMS[hem_names[0]], HEMS[hem_names[1]]))


def sample_varied_towel(nominal: TowelSample, rng: np.random.Generator) -> TowelSample:
    """Return a towel of the size of `nominal`, with a sampled stiffness, mass, hems, pile and rest shape."""
    stiffness = math.exp(rng.uniform(*np.log(STIFFNESS_RANGE)))
    towel = replace(nominal.towel, stiffness=stiffness, mass=rng.uniform(*MASS_RANGE))
    u_hem, v_hem = (Hem(*(hem * rng.uniform(*HEM_SCALE_RANGE, 2)).tolist()) for hem in nominal.hems)
    loop_pitch = rng.uniform(*LOOP_PITCH_RANGE)
    pleat_direction = rng.uniform(-MAX_PLEAT_SKEW, MAX_PLEAT_SKEW)
    pleats = _sample_wave(PLEAT_SLOPE_RANGE, PLEAT_WAVELENGTH_RANGE, pleat_direction, rng)
    bow = _sample_wave(BOW_SLOPE_RANGE, BOW_WAVELENGTH_RANGE, math.pi / 2, rng)
    return TowelSample(towel, (u_hem, v_hem), loop_pitch, pleats, bow, has_stiff_hems=True)


def _sample_wave(
    slope_range: tuple[float, float], wavelength_range: tuple[float, float], direction: float, rng: np.random.Generator
) -> Wave:
    """`direction` is the wave vector's angle from u, in radians."""
    wavenumber = 2 * math.pi / rng.uniform(*wavelength_range)
    amplitude = rng.uniform(*slope_range) / wavenumber
    wave_vector = (wavenumber * math.cos(direction), wavenumber * math.sin(direction))
    return Wave(amplitude, wave_vector, rng.uniform(0, 2 * math.pi))
