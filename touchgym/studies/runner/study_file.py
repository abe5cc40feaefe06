"""The schema of a study's TOML file."""

from dataclasses import field
from typing import Annotated, Any

from touchgym.config.classes import config_class
from touchgym.config.fields import After, Length, Pair, Range
from touchgym.studies.rollout.seeding import MAX_FIRST_SEED

TomlTable = dict[str, Any]


def _validate_distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError(f"{{key}} must be distinct, not {seeds}")
    return seeds


Seeds = Annotated[list[Annotated[int, Range(0)]], Length(1), After(_validate_distinct)]


@config_class("comparison")
class Comparison:
    """Cells whose learning curves share a chart.

    With `floor` and `ceiling`, the report also says when each cell recovers 90% of the gap between those two.
    Those and `baselines` are drawn as horizontal lines.
    """

    title: str
    cells: list[str] = field(default_factory=list)  # empty selects all cells except `reference_cells`
    floor: str | None = None
    ceiling: str | None = None
    baselines: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if (self.floor is None) != (self.ceiling is None):
            raise ValueError(f"comparison {self.title!r} needs both a floor and a ceiling, or neither")

    @property
    def reference_cells(self) -> list[str]:
        return [name for name in (self.floor, self.ceiling, *self.baselines) if name is not None]


@config_class("claim")
class Claim:
    """The hypothesis that the first cell of each pair has a higher success rate than the second."""

    title: str
    pairs: list[Annotated[tuple[str, str], Pair("better cell", "worse cell")]]
    lower_metric: str | None = None  # with it, the hypothesis is instead a lower mean of this per-episode metric


@config_class("quick")
class QuickOverrides:
    """The values that `--quick` overrides."""

    seeds: Seeds | None = None  # None selects the study's first seed
    settings: TomlTable = field(default_factory=dict)
    cells: dict[str, TomlTable] = field(default_factory=dict)


@config_class()
class CellMetadata:
    """The keys of a cell that are not part of its experiment's config."""

    run: str | None = None  # None selects the study's `run`
    uses: dict[str, str] = field(default_factory=dict)  # by config key: the cell whose directory is its value
    published: Annotated[float, Range(0, 1)] | None = None


@config_class()
class StudyFile:
    """The top-level keys."""

    extends: str | None = None  # the shipped study that this file adds to
    title: str = ""
    notes: list[str] = field(default_factory=list)
    run: str = "eval"
    seeds: Seeds = field(default_factory=lambda: [0])
    first_seed: Annotated[int, Range(0, MAX_FIRST_SEED)] = 0
    settings: TomlTable = field(default_factory=dict)
    grid: TomlTable = field(default_factory=dict)
    cells: dict[str, TomlTable] = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    quick: QuickOverrides = QuickOverrides()
