"""Finding the files that users name, regardless of letter case, Unicode form and path separator."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


def normalize_filename(name: str) -> str:
    return normalize("NFKC", name).casefold()


def list_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the files with one of `suffixes` in natural order (2.png, 10.png), without hidden and lock files."""
    paths = [
        path
        for path in directory.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith((".", "~$")) and not path.is_dir()
    ]
    return sorted(paths, key=_get_natural_sort_key)


def _get_natural_sort_key(path: Path) -> tuple[list[str], str]:
    padded_parts = [f"{part:0>20}" for part in re.split(r"(\d+)", path.name)]
    return padded_parts, path.name


class FileResolver:
    """Resolves the paths in one table against `directory`. A suffix in `suffixes` may be omitted.

    A relative path may also start with the directory's own name. An absolute path from another computer resolves to
    its longest tail that exists in `directory`, provided that all such paths drop the same prefix.
    """

    def __init__(self, directory: Path, suffixes: Collection[str] = ()) -> None:
        self._directory = directory
        self._suffixes = suffixes
        self._indexes: dict[Path, dict[str, list[Path]]] = {}
        self._dropped_prefix: list[str] | None = None

    def find_path(self, name: str, location: str) -> Path | None:
        """Return the path that `name` refers to, or None. `location` prefixes the error if `name` is ambiguous."""
        if not name:
            raise ValueError(f"{location}: the file name is empty")
        name = name.replace("\\", "/")
        is_absolute = bool(PureWindowsPath(name).root)
        if is_absolute and Path(name).is_absolute() and Path(name).exists():
            return Path(name)
        parts = [part for part in name.split("/") if part not in ("", ".")]
        keys = list(map(normalize_filename, parts))
        for start in range(len(parts)):
            if start and not is_absolute and not self._is_directory_tail(keys[:start]):
                continue
            if path := self._find_relative_path(parts[start:], location):
                if is_absolute:
                    self._check_dropped_prefix(keys[:start], name, location)
                return path
        return None

    def resolve_path(self, name: str, location: str) -> Path:
        """As `find_path`, but raise ValueError if there is no such path."""
        if path := self.find_path(name, location):
            return path
        raise ValueError(f"{location}: {name!r} is not in {self._directory}")

    def _is_directory_tail(self, keys: list[str]) -> bool:
        return keys == [normalize_filename(part) for part in self._directory.absolute().parts[-len(keys) :]]

    def _check_dropped_prefix(self, prefix: list[str], name: str, location: str) -> None:
        if self._dropped_prefix not in (None, prefix):
            raise ValueError(
                f"{location}: {name!r} does not exist, and earlier rows name another directory; "
                f"write paths relative to {self._directory}"
            )
        self._dropped_prefix = prefix

    def _find_relative_path(self, parts: Sequence[str], location: str) -> Path | None:
        path = self._directory
        for part in parts:
            if part == "..":
                path /= part
                continue
            candidates = self._get_index(path).get(normalize_filename(part), [])
            candidates = [candidate for candidate in candidates if candidate.name == part] or candidates
            if not candidates:
                return None
            if len(candidates) > 1:
                names = " or ".join(sorted(candidate.name for candidate in candidates))
                raise ValueError(f"{location}: {part!r} is ambiguous; it matches {names} in {path}")
            path = candidates[0]
        return path

    def _get_index(self, directory: Path) -> dict[str, list[Path]]:
        """Return the entries of `directory` by normalized name, and by normalized stem."""
        if directory not in self._indexes:
            index = defaultdict(list)
            for path in directory.iterdir() if directory.is_dir() else ():
                index[normalize_filename(path.name)].append(path)
                if path.suffix.lower() in self._suffixes:
                    index[normalize_filename(path.stem)].append(path)
            self._indexes[directory] = index
        return self._indexes[directory]
