"""SHA-256 hashes of a run's inputs. They depend on contents, never on modification times or absolute paths."""

import hashlib
import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

READER_THREAD_COUNT = 4  # hashlib releases the GIL


def hash_file(path: str | os.PathLike[str]) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_arrays(arrays: Iterable[np.ndarray]) -> str:
    """Return one hash of the dtypes, shapes and values of `arrays`, in order."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def hash_each_file(paths: Iterable[Path], root: Path) -> dict[str, str]:
    """Return the hash of each of `paths`, keyed by its path relative to `root`."""
    paths = sorted(paths)
    names = [path.relative_to(root).as_posix() for path in paths]
    with ThreadPoolExecutor(READER_THREAD_COUNT) as executor:
        return dict(zip(names, executor.map(hash_file, paths), strict=True))


def hash_files(paths: Iterable[Path], root: Path) -> str:
    """Return one hash of the contents of `paths` and of their paths relative to `root`, in any order."""
    return hash_json(hash_each_file(paths, root))


def hash_directory(directory: str | os.PathLike[str], pattern: str = "**/*") -> str:
    """Return one hash of the files in `directory` that match the glob `pattern`. Hidden paths are ignored."""
    root = Path(directory)
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is not a directory")
    paths = [path for path in root.glob(pattern) if path.is_file() and not _is_hidden(path.relative_to(root))]
    return hash_files(paths, root)


def _is_hidden(relative_path: Path) -> bool:
    return any(part.startswith(".") for part in relative_path.parts)
