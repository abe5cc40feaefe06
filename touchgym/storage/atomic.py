"""Files and directories that appear complete or not at all, and never replace a user's data."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np

from touchgym.storage.locking import lock_output

PARTIAL_PREFIX = ".partial-"


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise FileExistsError(f"{path} already exists and is never overwritten; move it, or choose another --out")


@contextmanager
def write_atomically(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write, which becomes `path` after the block ends and the bytes are on disk.

    `overwrite=True` is only for a file that a run derives from its other files.
    """
    if not overwrite:
        refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = _make_partial_path(path)
    try:
        yield partial_path
        with partial_path.open("rb+") as file:
            os.fsync(file.fileno())
        if overwrite:
            partial_path.replace(path)
        else:
            _publish_new_file(partial_path, path)
    except OSError as error:
        if error.errno:
            error.filename = str(path)
        raise
    finally:
        partial_path.unlink(missing_ok=True)


def _publish_new_file(partial_path: Path, path: Path) -> None:
    """Unlike a rename, a hard link fails if another process created `path` first."""
    try:
        path.hardlink_to(partial_path)
    except OSError:  # `path` exists, or the file system has no hard links
        refuse_existing(path)
        partial_path.replace(path)


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden directory to fill, which becomes `path` after the block ends. `path` may exist if it is empty."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with lock_output(path, path.with_name(f".{path.name}.lock")):
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise FileExistsError(f"{path} already exists and is never overwritten; choose a new or empty --out")
        for leftover in path.parent.glob(f"{PARTIAL_PREFIX}*-{glob.escape(path.name)}"):
            target_name = leftover.name.removeprefix(PARTIAL_PREFIX).partition("-")[2]
            if target_name == path.name:
                remove_partial_path(leftover)
        partial_path = _make_partial_path(path)
        partial_path.mkdir()
        try:
            yield partial_path
            partial_path.rename(path)
        finally:
            remove_partial_path(partial_path)


def _make_partial_path(path: Path) -> Path:
    """A random token, because process ids repeat across containers and across hosts that share a disk."""
    return path.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(4)}-{path.name}")


def remove_partial_path(path: Path) -> None:
    """Delete the temporary file or directory of an interrupted write."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def write_png(path: Path, image: np.ndarray) -> None:
    """Write the RGB array `image` as a new PNG file."""
    import imageio.v3 as iio

    with write_atomically(path) as partial_path:
        iio.imwrite(partial_path, image, extension=".png")


@contextmanager
def reserve_numbered_directory(stem: str | os.PathLike[str]) -> Iterator[Path]:
    """Create and yield the first of `stem`-1, `stem`-2, ... that does not exist. Concurrent callers get distinct ones.

    The directory is removed again if the block leaves it empty.
    """
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        directory = Path(f"{stem}-{number}")
        with suppress(FileExistsError):
            directory.mkdir()
            break
    try:
        yield directory
    finally:
        with suppress(OSError):
            directory.rmdir()


def write_numbered_file(stem: str | os.PathLike[str], content: bytes) -> Path:
    """Write `content` to the first of `stem`-1, `stem`-2, ... that does not exist, and return that path."""
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        path = Path(f"{stem}-{number}")
        with suppress(FileExistsError):
            with write_atomically(path) as partial_path:
                partial_path.write_bytes(content)
            break
    return path
