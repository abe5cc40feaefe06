"""The keyword arguments of `touchgym/ClothSlide` and `touchgym/ClothUnfold`.

The defaults are those of v0. `envs/registration.py` has the values that make v1.
"""

from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import numpy as np

from touchgym.config.classes import config_class
from touchgym.config.fields import Choice, ImageSize, Interval, Parse, Range
from touchgym.envs.cloth.arms.towel_samples import (
    LongTowel,
    TowelSample,
    make_nominal_towel,
    sample_varied_towel,
)
from touchgym.envs.cloth.fabric import DEFAULT_HEMS, HEMS
from touchgym.envs.cloth.towel import Towel
from touchgym.envs.randomization import Randomization
from touchgym.specs.cloth_gripper import SLIDING_WIDTHS, UNFOLDING_STAGES

MESH_RESOLUTION = 15  # vertices along the shorter side
DEFAULT_COVERAGE_RANGES = {"vertical": (0.25, 0.75), "horizontal": (0.5, 0.5)}
# The shorter side of a varied towel, in metres.
UNFOLDING_SIZE_RANGE = (0.25, 0.33)
SLIDING_SIZE_RANGES = {"vertical": (0.19, 0.45), "horizontal": (0.3, 0.34)}
HORIZONTAL_LENGTH_RANGE = (0.45, 0.68)  # m of the edge of a varied towel


@config_class()
class ArmsOptions:
    tactile_size: ImageSize = (90, 120)
    tactile_field: bool = False
    randomize: Annotated[str | Randomization, Parse(Randomization.normalize_option)] = "none"
    privileged: bool = False
    varied_towels: bool = False
    fast_physics: bool = False
    substeps: Annotated[int, Range(1, 16)] = 4

    @property
    def towel(self) -> Towel:
        """The nominal towel, whose mesh is that of the `privileged` observation."""
        return Towel(mesh=MESH_RESOLUTION)

    @property
    def size_range(self) -> tuple[float, float]:
        """The range of the towel's shorter side, in metres."""
        return self._varied_size_range if self.varied_towels else (self.towel.size, self.towel.size)

    @property
    def _varied_size_range(self) -> tuple[float, float]:
        return UNFOLDING_SIZE_RANGE

    def sample_towel(self, rng: np.random.Generator) -> TowelSample:
        towel = self._sample_dimensions(rng)
        nominal = make_nominal_towel(towel, self._sample_hem_names(rng))
        return sample_varied_towel(nominal, rng) if self.varied_towels else nominal

    def as_kwargs(self) -> dict[str, Any]:
        """Return JSON-serialisable keyword arguments for `gym.make`."""
        return asdict(self)

    def _sample_dimensions(self, rng: np.random.Generator) -> Towel:
        return replace(self.towel, size=rng.uniform(*self.size_range))

    def _sample_hem_names(self, rng: np.random.Generator) -> tuple[str, str]:
        """Return the hems of the edges that run along u, then along v."""
        return DEFAULT_HEMS


@config_class()
class UnfoldOptions(ArmsOptions):
    min_open_fraction: Annotated[float, Range(0, 1)] = 0.0
    reward: Literal["sparse", "dense"] = "sparse"
    start: Annotated[str, Choice(UNFOLDING_STAGES)] = "pick"


@config_class()
class SlideOptions(ArmsOptions):
    direction: Annotated[str, Choice(SLIDING_WIDTHS)] = "vertical"
    hem: Annotated[str, Choice((*HEMS, "random"))] = "thin"
    coverage: Annotated[tuple[float, float], Interval(0.1, 1)] | None = None

    @property
    def towel(self) -> Towel:
        """The edge that the gripper follows runs along v."""
        return Towel(mesh=MESH_RESOLUTION, aspect=1 if self.direction == "vertical" else 34 / 14)

    @property
    def ends_at_corner(self) -> bool:
        """Whether a slide must stop at the next corner. The nominal horizontal towel is longer than the workspace."""
        return self.direction == "vertical" or self.varied_towels

    @property
    def _varied_size_range(self) -> tuple[float, float]:
        return SLIDING_SIZE_RANGES[self.direction]

    def _sample_dimensions(self, rng: np.random.Generator) -> Towel:
        towel = super()._sample_dimensions(rng)
        if self.direction == "vertical":
            return towel
        aspect = rng.uniform(*HORIZONTAL_LENGTH_RANGE) / towel.size if self.varied_towels else towel.aspect
        return LongTowel(towel.size, aspect, mesh=towel.mesh)

    def _sample_hem_names(self, rng: np.random.Generator) -> tuple[str, str]:
        random_hem = list(HEMS)[rng.integers(len(HEMS))]  # always drawn, so that `hem` changes no other sample
        hem = random_hem if self.hem == "random" else self.hem
        other_hem = "thick" if hem == "thin" else "thin"
        return other_hem, hem
