"""A grasp log: a directory with one small HDF5 file for each grasp, written as soon as its outcome is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from touchgym.storage import formats, hdf5

LOG_NAME = "grasps"  # of the log in a run directory


@dataclass(frozen=True)
class Grasp:
    depth: np.ndarray  # observed before the grasp
    reach_mask: np.ndarray
    pixel: tuple[int, int]  # row and column
    success: bool
    hang: int  # incremented each time the cloth is rehung
    turn: int  # the number of turns since then


def save_grasp(directory: Path, index: int, grasp: Grasp) -> None:
    with hdf5.create_file(directory / f"grasp_{index:06d}.hdf5", formats.GRASP) as file:
        file.attrs.update(pixel=grasp.pixel, success=grasp.success, hang=grasp.hang, turn=grasp.turn)
        hdf5.write_array(file, "depth", grasp.depth[None])
        hdf5.write_array(file, "reach_mask", grasp.reach_mask[None])


def find_grasp_log(path: Path) -> Path:
    """Return the log directory of the run directory `path`, or `path` itself if it is a log."""
    return path / LOG_NAME if (path / LOG_NAME).is_dir() else path


def list_grasp_paths(directory: Path) -> list[Path]:
    """Return the paths of the log's grasps, oldest first."""
    return sorted(directory.glob("grasp_" + "[0-9]" * 6 + ".hdf5"))


def get_next_grasp_index(directory: Path) -> int:
    """Return one more than the highest stored index, even if the user has removed earlier grasps."""
    return max((int(path.stem.removeprefix("grasp_")) + 1 for path in list_grasp_paths(directory)), default=0)


def load_grasps(folder: Path) -> Iterator[Grasp]:
    """Yield the grasps in a log directory, oldest first."""
    for path in list_grasp_paths(folder):
        with hdf5.open_file(path, formats.GRASP) as file:
            attributes = hdf5.read_attributes(file, formats.GRASP)
            row, column = attributes["pixel"].tolist()
            grasp = Grasp(
                depth=file["depth"][0],
                reach_mask=file["reach_mask"][0],
                pixel=(row, column),
                success=bool(attributes["success"]),
                hang=int(attributes["hang"]),
                turn=int(attributes["turn"]),
            )
        yield grasp
