"""Conversion of recordings in the USB paper's format to episode files."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from touchgym.cluster.jobs import Job, map_jobs
from touchgym.data.episodes import get_episode_path, save_episode
from touchgym.data.external.usb_recordings import read_recording
from touchgym.storage.hashing import hash_each_file
from touchgym.storage.run_directory import prepare_run_directory

RECORDING_FILENAME = re.compile(r"episode_(\d+)\.hdf5")


@dataclass(frozen=True)
class _Conversion:
    recording_path: Path
    episode_path: Path


def import_recordings(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    names: Mapping[str, str] | None = None,
    workers: int | None = None,
) -> list[Path]:
    """Write an episode for each episode_N.hdf5 in `source` or `source`/data, and return the new paths.

    `names` renames the recordings' cameras. The same call resumes an interrupted run.
    """
    directory = Path(source, "data") if Path(source, "data").is_dir() else Path(source)
    names = dict(names or {})
    conversions = _list_conversions(directory, Path(out))
    read_recording(conversions[0].recording_path, names)  # rejects a wrong layout or name before `out` is created
    config = {"imported": str(directory.resolve()), "names": names}
    input_hashes = hash_each_file([conversion.recording_path for conversion in conversions], directory)
    converted_names = [conversion.recording_path.name for conversion in conversions if conversion.episode_path.exists()]
    with prepare_run_directory(Path(out), config, input_hashes, converted_inputs=converted_names):
        return map_jobs(
            partial(_convert_recording, conversions, names),
            len(conversions),
            seed=0,
            workers=workers,
            stored=partial(_find_stored_episode, conversions),
            description="Recordings",
        )


def _list_conversions(directory: Path, output_directory: Path) -> list[_Conversion]:
    conversions = [
        _Conversion(path, get_episode_path(output_directory, int(match[1])))
        for path in sorted(directory.iterdir())
        if (match := RECORDING_FILENAME.fullmatch(path.name))
    ]
    if not conversions:
        raise ValueError(
            f"{directory} holds no episode_N.hdf5; pass the directory of processed recordings, not raw ones"
        )
    return conversions


def _find_stored_episode(conversions: Sequence[_Conversion], job: Job) -> Path | None:
    path = conversions[job.index].episode_path
    return path if path.exists() else None


def _convert_recording(conversions: Sequence[_Conversion], names: Mapping[str, str], job: Job) -> Path:
    conversion = conversions[job.index]
    save_episode(read_recording(conversion.recording_path, names), conversion.episode_path)
    return conversion.episode_path
