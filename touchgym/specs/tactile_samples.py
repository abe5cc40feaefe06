"""Labelled depth images of a GelSight on cloth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from touchgym.specs.cloth_gripper import EDGE_CLASSES, GRASP_CLASSES, PAD_SIZE

SATURATION_DEPTH = 0.4e-3  # m of indentation at which a depth image saturates
FRAME_COUNTS = {"edge": 1, "grasp": 5}  # input frames of each network
CLASSES_BY_NETWORK = {"edge": EDGE_CLASSES, "grasp": GRASP_CLASSES}
EDGE_CLASS_INDEX = GRASP_CLASSES.index("edge")


class Edge(NamedTuple):
    """The line x cos(angle) + y sin(angle) = offset, in metres right and down from the pad's centre.

    The fabric is where the left-hand side is less than `offset`. Without an edge, `offset` is the side of the pad at
    which the edge left the image.
    """

    kind: str  # one of `EDGE_CLASSES`
    offset: float
    angle: float

    @classmethod
    def from_line(cls, kind: str, offset: float, angle: float) -> "Edge":
        """Return an `Edge`, ignoring `offset` and `angle` unless `kind` is "edge"."""
        if kind == "edge":
            return cls(kind, offset, angle)
        half_width = PAD_SIZE[1] / 2
        return cls(kind, -half_width if kind == "no fabric" else half_width, 0.0)


@dataclass(frozen=True)
class TactileSamples:
    depth: np.ndarray  # (count, frames, height, width), as fractions of SATURATION_DEPTH
    classes: np.ndarray  # indices into `GRASP_CLASSES`
    edges: np.ndarray  # (count, 2): an `Edge`'s offset and angle; NaN where they are unknown

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: np.ndarray | slice) -> "TactileSamples":
        return TactileSamples(self.depth[rows], self.classes[rows], self.edges[rows])

    @classmethod
    def concatenate(cls, parts: Sequence["TactileSamples"]) -> "TactileSamples":
        return cls(
            depth=np.concatenate([part.depth for part in parts]),
            classes=np.concatenate([part.classes for part in parts]),
            edges=np.concatenate([part.edges for part in parts]),
        )


def get_pixel_coordinates(size: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's x and y, in metres right and down from the pad's centre, for `size` = (height, width)."""
    row_count, column_count = size
    row_centres = ((np.arange(row_count) + 0.5) / row_count - 0.5) * PAD_SIZE[0]
    column_centres = ((np.arange(column_count) + 0.5) / column_count - 0.5) * PAD_SIZE[1]
    x, y = np.meshgrid(column_centres, row_centres)
    return x, y
