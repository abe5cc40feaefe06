"""Regenerate the shipped drapes. An interrupted run resumes. No drape is selected or dropped for its labels.

Usage: python tools/drape_bank.py OUTPUT_DIRECTORY, then copy its *.hdf5 files to touchgym/assets/drapes.
"""

import sys
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from touchgym.cluster.jobs import Job, map_jobs
from touchgym.envs.cloth.bank import SPLITS, save_bank
from touchgym.envs.cloth.drapes import Drape, get_shared_blender, make_drape
from touchgym.envs.cloth.settings import TOWELS
from touchgym.storage import formats

DRAPE_COUNTS = {"train": 200, "validation": 25, "test": 100}
FIRST_SEED = 1001  # far from the small seeds that users give to `touchgym cloth generate`


def get_cache_path(cache_directory: Path, job: Job) -> Path:
    return cache_directory / f"{job.run_seed}-{job.index}.json"


def load_cached_drape(cache_directory: Path, job: Job) -> Drape | None:
    path = get_cache_path(cache_directory, job)
    if not path.exists():
        return None
    fields = formats.read_json(path, formats.DRAPE)
    return Drape(np.array(fields["vertices"]), fields["rejects"])


def simulate_and_cache_drape(cache_directory: Path, domain: str, job: Job) -> Drape:
    drape = make_drape(TOWELS[domain], job.seed, "mujoco" if domain == "mujoco" else "blender")
    fields = {"vertices": drape.vertices.tolist(), "rejects": drape.rejects}
    formats.write_json(get_cache_path(cache_directory, job), formats.DRAPE, fields)
    return Drape(np.array(fields["vertices"]), drape.rejects)  # float64, like a cached one


def main(output_directory: Path) -> None:
    cache_directory = output_directory / "drapes"
    seeds = count(FIRST_SEED)
    for domain, towel in TOWELS.items():
        drapes_by_split = {}
        for split in SPLITS:
            drapes_by_split[split] = map_jobs(
                partial(simulate_and_cache_drape, cache_directory, domain),
                DRAPE_COUNTS[split],
                seed=next(seeds),
                stored=partial(load_cached_drape, cache_directory),
                description=f"{domain} {split}",
            )
        bank_path = output_directory / f"{domain}.hdf5"
        if not bank_path.exists():
            versions = {} if domain == "mujoco" else {"blender": get_shared_blender().get_version()}
            save_bank(bank_path, towel, drapes_by_split, versions)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
