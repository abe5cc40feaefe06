"""The shipped drapes. Only vertices are stored; views and labels are computed on demand."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from touchgym.config import validation
from touchgym.envs.cloth.settings import TOWELS
from touchgym.envs.cloth.towel import Towel
from touchgym.storage import formats, hdf5
from touchgym.storage.versions import get_package_versions

if TYPE_CHECKING:
    from touchgym.envs.cloth.drapes import Drape

SPLITS = ("train", "validation", "test")
QUANTIZATION_STEP = 2e-5  # m per unit of the stored int16
BANK_DIRECTORY = Path(__file__).parents[2] / "assets" / "drapes"


def save_bank(path: Path, towel: Towel, splits: Mapping[str, Sequence["Drape"]], versions: dict[str, str]) -> None:
    """Write each split's quantised vertices and its total rejects. `versions` has those of the simulator."""
    with hdf5.create_file(path, formats.DRAPE_BANK, get_package_versions() | versions) as file:
        file.attrs["towel"] = json.dumps(asdict(towel))
        for split, drapes in splits.items():
            vertices = np.array([drape.vertices for drape in drapes])
            quantized = np.rint(vertices / QUANTIZATION_STEP).astype(np.int16)
            dataset = file.create_dataset(
                split, data=quantized, chunks=quantized.shape, shuffle=True, compression="gzip"
            )
            rejects = sum((Counter(drape.rejects) for drape in drapes), Counter())
            dataset.attrs["rejects"] = json.dumps(rejects)


@cache
def load_bank(domain: str, split: str) -> np.ndarray:
    """Return the read-only vertices (drapes, vertices, 3), in metres, of `TOWELS[domain]`."""
    validation.validate_choice("domain", domain, TOWELS)
    validation.validate_choice("split", split, SPLITS)
    with hdf5.open_file(BANK_DIRECTORY / f"{domain}.hdf5", formats.DRAPE_BANK) as file:
        drapes = file[split][()] * QUANTIZATION_STEP
    drapes.flags.writeable = False
    return drapes
