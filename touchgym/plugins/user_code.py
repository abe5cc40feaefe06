"""Imports of `file.py:name` and `module:name`, which are repeated for each run so that edits take effect."""

import hashlib
import importlib
import importlib.util
import os
import re
import sys
import sysconfig
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import cloudpickle

from touchgym.config import validation

REFERENCE = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<name>\w+)")
_INSTALLED_DIRECTORIES = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1])


def is_user_path(path: Path) -> bool:
    """Return False for the standard library, for installed packages and for touchgym itself."""
    path = path.resolve()
    if {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(path.is_relative_to(directory) for directory in _INSTALLED_DIRECTORIES)


def get_user_search_path() -> list[Path]:
    """Return the directories of `sys.path` that hold the user's own modules."""
    return [Path(entry).resolve() for entry in sys.path if Path(entry).is_dir() and is_user_path(Path(entry))]


class _UncachedLoader(SourceFileLoader):
    """Ignores cached bytecode, which Python reuses after an edit that keeps the size and the second of the mtime."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _ImportScope(MetaPathFinder):
    """Marks the modules that are imported from `directories`, and unloads them when the outermost scope ends."""

    def __init__(self) -> None:
        self.directories: set[Path] = set()
        self.referenced_modules: list[ModuleType] = []
        self.recorded_files: set[Path] = set()
        self._added_entries: list[str] = []
        self._depth = 0
        self._lock = threading.Lock()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self.directories:
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        specs = (finder.find_spec(name, path, target) for finder in finders)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.origin is not None and type(spec.loader) is SourceFileLoader:
            origin = Path(spec.origin).resolve()
            if any(map(origin.is_relative_to, self.directories)) and is_user_path(origin):
                spec.loader = _UncachedLoader(name, spec.origin)
        return spec

    def add_directory(self, directory: Path) -> None:
        self.directories.add(directory)
        if str(directory) not in sys.path:
            sys.path.append(str(directory))
            self._added_entries.append(str(directory))
        importlib.invalidate_caches()

    def enter(self) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self.recorded_files.clear()
                sys.meta_path.insert(0, self)

    def exit(self) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                sys.meta_path.remove(self)
                self._unload_modules()
                self.recorded_files.clear()

    def _unload_modules(self) -> None:
        if not self.directories:
            return
        for name, module in list(sys.modules.items()):
            if isinstance(_get_module_attribute(module, "__loader__"), _UncachedLoader):
                with suppress(ValueError):
                    cloudpickle.unregister_pickle_by_value(module)
                del sys.modules[name]
                # `from package import module` would otherwise find the old module as an attribute.
                parent_name, _, child_name = name.rpartition(".")
                getattr(sys.modules.get(parent_name), "__dict__", {}).pop(child_name, None)
        sys.path[:] = [entry for entry in sys.path if entry not in self._added_entries]
        self._added_entries.clear()
        self.directories.clear()
        self.referenced_modules.clear()


_SCOPE = _ImportScope()


def _get_module_attribute(module: object, name: str) -> object:
    """Read `module.__dict__`, because a lazy module imports its contents on attribute access."""
    return getattr(module, "__dict__", {}).get(name)


@contextmanager
def user_import_scope(search_path: Iterable[Path] = ()) -> Iterator[None]:
    """Delimit one run. User modules that it imports, from `search_path` too, are imported anew by the next run."""
    _SCOPE.enter()
    try:
        for directory in search_path:
            _SCOPE.add_directory(directory)
        yield
    finally:
        _SCOPE.exit()


def record_source_files(paths: Iterable[Path]) -> None:
    """Add to `list_user_source_files` the sources of code that this run uses without importing it."""
    _SCOPE.recorded_files.update(filter(is_user_path, paths))


def list_user_source_files() -> list[Path]:
    """Return the files of the modules that this run's references name, and of all other loaded user modules."""
    if not _SCOPE.referenced_modules and not _SCOPE.recorded_files:
        return []
    filenames = [_get_module_attribute(module, "__file__") for module in _SCOPE.referenced_modules]
    paths = {Path(filename).resolve() for filename in filenames if isinstance(filename, str)}
    paths |= _SCOPE.recorded_files
    for name, module in list(sys.modules.items()):
        filename = _get_module_attribute(module, "__file__")
        if not isinstance(filename, str) or "site-packages" in filename or name in ("__main__", "__mp_main__"):
            continue
        if Path(filename).is_absolute() and is_user_path(Path(filename)):
            paths.add(Path(filename).resolve())
    return sorted(filter(Path.is_file, paths))


def import_user_module(source: str) -> ModuleType:
    """Import a module on `sys.path` or in the current directory, or a .py file, whose directory joins `sys.path`."""
    path = Path(source).expanduser().resolve() if source.endswith(".py") else None
    _SCOPE.add_directory(path.parent if path else Path.cwd())
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*Overriding environment")  # an earlier run registered it
            module = _import_file(path) if path else importlib.import_module(source)
    except (ImportError, SyntaxError) as error:
        raise ValueError(f"cannot import {source}: {error}") from None
    _SCOPE.referenced_modules.append(module)
    return module


def _import_file(path: Path) -> ModuleType:
    name = f"_touchgym_user_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    if name in sys.modules and sys.modules[name] in _SCOPE.referenced_modules:
        return sys.modules[name]
    loader = _UncachedLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    loader.exec_module(module)
    cloudpickle.register_pickle_by_value(module)  # no other process can import `name`
    return module


def import_reference(reference: str) -> object:
    """Return the callable or Stable-Baselines3 model that `file.py:name` or `module:name` refers to."""
    match = REFERENCE.fullmatch(reference)
    if match is None:
        raise ValueError(f"expected file.py:name or module:name, not {reference!r}")
    module = import_user_module(match["module"])
    if not hasattr(module, match["name"]):
        names = [name for name, value in vars(module).items() if callable(value) or hasattr(value, "predict")]
        validation.validate_choice(f"callable in {match['module']},", match["name"], names)
    value = getattr(module, match["name"])
    if not callable(value) and not hasattr(value, "predict"):
        raise ValueError(f"{reference} must be callable, not {value!r:.60}")
    return value
