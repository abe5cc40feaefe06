"""Exclusive access to an output path, across processes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def lock_output(output_path: Path, lock_path: Path) -> Iterator[None]:
    """Hold the lock file `lock_path`, or raise FileExistsError at once if another command is writing `output_path`.

    The operating system releases the lock of a killed process, so a leftover lock file blocks nothing.
    """
    import filelock  # imports asyncio, which `import touchgym` does not need

    lock = filelock.FileLock(lock_path, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise FileExistsError(
            f"{output_path} is locked by another running command; wait for it to finish, or choose another --out"
        ) from None
    try:
        yield
    finally:
        # Unlinking while locked is safe: filelock rejects a lock that it obtains on an unlinked file.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()
