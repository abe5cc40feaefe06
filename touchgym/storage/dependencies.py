"""Records which of the user's files a run reads, so that its stored result can later be checked against them."""

import ast
import linecache
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from touchgym.errors import InputChangedError
from touchgym.plugins.user_code import is_user_path, list_user_source_files
from touchgym.storage.hashing import hash_file

FILE_PREFIX = "file "  # marks the keys of `input_hashes` that are paths
# Native libraries open these formats without an audit event, so they are found by name in the user's source.
NATIVE_SUFFIXES = (".safetensors", ".h5", ".hdf5", ".onnx", ".pt", ".pth", ".xml", ".png", ".jpg")
# Below these directories are system files and libraries' caches.
IGNORED_DIRECTORIES = ("/proc", "/sys", "/etc", "/usr/share", "/usr/lib", "~/.cache", "~/.config")
CACHE_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "HF_HOME", "TORCH_HOME", "MPLCONFIGDIR")
IGNORED_SUFFIXES = (".pyc", ".nbi", ".nbc")


class DependencyRecorder:
    """Hashes each file when it is first opened, which is closest in time to the contents that the run reads."""

    def __init__(self, excluded_directory: Path | None) -> None:
        directories = [*IGNORED_DIRECTORIES, *filter(None, map(os.environ.get, CACHE_VARIABLES))]
        ignored = [Path(os.path.expanduser(directory)).resolve() for directory in directories]  # noqa: PTH111
        # An ignored directory never hides the project that it contains.
        ignored = [directory for directory in ignored if not Path.cwd().is_relative_to(directory)]
        self._excluded_directories = [*ignored, excluded_directory.resolve()] if excluded_directory else ignored
        self._visited_paths: set[str] = set()
        self._written_paths: set[Path] = set()
        self._hashes: dict[Path, str] = {}

    def record_read(self, filename: str) -> None:
        if filename in self._visited_paths or filename.endswith(IGNORED_SUFFIXES):
            return
        if "site-packages" in filename or ".egg-info" in filename:
            return
        self._visited_paths.add(filename)  # first, because `hash_file` raises an audit event for the same path
        path = Path(os.path.abspath(filename))  # noqa: PTH100  (a symlink stays one, so that retargeting it is detected)
        is_excluded = any(map(path.resolve().is_relative_to, self._excluded_directories))
        if path not in self._hashes and not is_excluded and path.is_file() and is_user_path(path):
            self._visited_paths.add(str(path))
            self._hashes[path] = hash_file(path)

    def record_write(self, filename: str) -> None:
        self._written_paths.add(Path(os.path.abspath(filename)))  # noqa: PTH100

    @contextmanager
    def pause(self) -> Iterator[None]:
        _ACTIVE_RECORDERS.remove(self)
        try:
            yield
        finally:
            _ACTIVE_RECORDERS.append(self)

    def get_hashes(self) -> dict[str, str]:
        """Return the hashes of the files that were read and not written. Call it inside the run's import scope."""
        for source_path in list_user_source_files():
            self._hashes.setdefault(source_path, hash_file(source_path))
            for path in _find_native_files(source_path):
                self.record_read(str(path))
        inputs = {path: digest for path, digest in self._hashes.items() if path not in self._written_paths}
        return {_format_key(path): digest for path, digest in sorted(inputs.items()) if path.exists()}


_ACTIVE_RECORDERS: list[DependencyRecorder] = []


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _ACTIVE_RECORDERS:
        return
    filename, _, flags = arguments
    if isinstance(filename, int) or _is_source_lookup():
        return
    for recorder in list(_ACTIVE_RECORDERS):
        if flags & (os.O_WRONLY | os.O_RDWR):
            recorder.record_write(os.fsdecode(filename))
        else:
            with suppress(OSError):  # the audited call reports it
                recorder.record_read(os.fsdecode(filename))


def _is_source_lookup() -> bool:
    """Return whether `linecache` is opening a caller's source, as it does once for a warning or `inspect.stack`."""
    return any(frame.f_code is linecache.updatecache.__code__ for frame, _ in traceback.walk_stack(sys._getframe()))


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_on_audit_event)


@contextmanager
def record_dependencies(excluded_directory: Path | None = None) -> Iterator[DependencyRecorder]:
    """Record the files that this process opens in the block, except those in `excluded_directory`."""
    _install_audit_hook()
    recorder = DependencyRecorder(excluded_directory)
    _ACTIVE_RECORDERS.append(recorder)
    try:
        yield recorder
    finally:
        _ACTIVE_RECORDERS.remove(recorder)


def rehash_recorded_files(hashes: Mapping[str, str], working_directory: Path) -> dict[str, str]:
    """Return the current hash of each file in `hashes`, recorded in `working_directory`; "" if it is missing.

    In another directory, a relative path may mean the original file or its copy. A change to either one counts.
    """
    current_hashes = {}
    for key, recorded_hash in hashes.items():
        if key.startswith(FILE_PREFIX):
            paths = {directory / key.removeprefix(FILE_PREFIX) for directory in (working_directory, Path.cwd())}
            digests = {hash_file(path) for path in paths if path.is_file()}
            changed_digests = digests - {recorded_hash}
            current_hashes[key] = min(changed_digests or digests, default="")
    return current_hashes


def verify_recorded_files(hashes: Mapping[str, str]) -> None:
    """Raise InputChangedError unless every file in `hashes` still has its recorded contents."""
    changed_keys = [key for key, digest in rehash_recorded_files(hashes, Path.cwd()).items() if digest != hashes[key]]
    if changed_keys:
        raise InputChangedError(f"{', '.join(changed_keys)} changed after the run started")


def _format_key(path: Path) -> str:
    """Paths below the current directory are relative, so that a copied project is checked against its own files."""
    is_local = path.is_relative_to(Path.cwd())
    return FILE_PREFIX + (path.relative_to(Path.cwd()) if is_local else path).as_posix()


def _find_native_files(source_path: Path) -> Iterator[Path]:
    if source_path.suffix != ".py":
        return
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source_path.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.endswith(NATIVE_SUFFIXES):
                candidates = (Path(node.value), source_path.parent / node.value)
                yield from filter(os.path.isfile, candidates)
