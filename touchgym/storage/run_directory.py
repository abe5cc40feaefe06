"""A run directory belongs to one run, which is identified by its config and the contents of its inputs."""

import json
import logging
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from touchgym.storage import formats
from touchgym.storage.atomic import PARTIAL_PREFIX, remove_partial_path
from touchgym.storage.locking import lock_output
from touchgym.storage.migrations import Fields

logger = logging.getLogger(__name__)

MANIFEST_NAME = "run.json"
LOCK_NAME = ".run.lock"
MAX_LISTED_INPUTS = 5


@dataclass(frozen=True)
class RunManifest:
    """The contents of run.json."""

    config: Fields
    input_hashes: dict[str, str] | None  # None in a version 1 file
    inputs_verified: bool  # False if the run produced results before `input_hashes` was recorded


def read_run_manifest(directory: Path) -> RunManifest:
    path = directory / MANIFEST_NAME
    config = formats.read_json(path, formats.RUN)
    if not isinstance(config.get("input_hashes", ()), dict | None) or "inputs_verified" not in config:
        raise ValueError(f"{path} is damaged: it needs input_hashes, as a JSON object, and inputs_verified")
    input_hashes = config.pop("input_hashes")
    inputs_verified = config.pop("inputs_verified")
    return RunManifest(config, input_hashes, inputs_verified)


def _write_run_manifest(directory: Path, manifest: RunManifest) -> None:
    fields = manifest.config | {"input_hashes": manifest.input_hashes, "inputs_verified": manifest.inputs_verified}
    formats.write_json(directory / MANIFEST_NAME, formats.RUN, fields, overwrite=True)


@contextmanager
def prepare_run_directory(
    directory: Path,
    config: Mapping[str, object],
    input_hashes: Mapping[str, str] | None = None,
    *,
    converted_inputs: Collection[str] | None = None,
) -> Iterator[RunManifest]:
    """Create `directory` for this run or verify that it holds this run, and lock it until the block ends.

    `input_hashes` maps a name for each input, which errors show, to a hash from `touchgym.storage.hashing`.
    A run that converts each input separately gives `converted_inputs`, the names of those that already have an output.
    Only they must be unchanged, so that other inputs can be added or repaired.
    Raise FileExistsError if `directory` is locked, or holds another config, other inputs or unrelated files.
    """
    if directory.exists() and not directory.is_dir():
        raise FileExistsError(f"{directory} is a file; --out must be a directory")
    directory.mkdir(parents=True, exist_ok=True)
    input_hashes = dict(input_hashes or {})
    with lock_output(directory, directory / LOCK_NAME):
        has_results = any(path.name != MANIFEST_NAME for path in directory.glob("[!.]*"))
        stored = read_run_manifest(directory) if (directory / MANIFEST_NAME).exists() else None
        if stored is None and has_results:
            raise FileExistsError(f"{directory} already holds other files; choose a new or empty --out")
        if stored is not None and (differences := diff_configs(stored.config, config)):
            raise FileExistsError(f"{directory} holds a different run ({differences}); choose another --out")
        if stored is not None and has_results:
            manifest = _verify_inputs(directory, stored, input_hashes, converted_inputs)
        else:
            manifest = RunManifest(dict(config), input_hashes, inputs_verified=True)
        if manifest != stored:
            _write_run_manifest(directory, manifest)
        _remove_partial_paths(directory)
        yield manifest


def _verify_inputs(
    directory: Path, stored: RunManifest, input_hashes: dict[str, str], converted_inputs: Collection[str] | None
) -> RunManifest:
    """Return the manifest with which the run continues. Raise FileExistsError if its results are stale."""
    if not input_hashes and not stored.input_hashes:
        return RunManifest(stored.config, {}, inputs_verified=True)
    stored_hashes = input_hashes if stored.input_hashes is None else stored.input_hashes
    if converted_inputs is None:
        differences = diff_input_hashes(stored_hashes, input_hashes)
    else:
        converted_hashes = {name: stored_hashes[name] for name in converted_inputs if name in stored_hashes}
        differences = diff_input_hashes(input_hashes | converted_hashes, input_hashes)
    if differences:
        raise FileExistsError(f"{directory} holds a run on different inputs ({differences}); choose another --out")
    if input_hashes and not stored.inputs_verified:
        logger.warning(
            "%s was started without content hashes, so its existing results cannot be checked against the current "
            "%s; if those inputs changed, choose another --out",
            directory,
            _format_names(list(input_hashes)),
        )
    return RunManifest(stored.config, stored_hashes | input_hashes, stored.inputs_verified)


def _remove_partial_paths(directory: Path) -> None:
    """Clean `directory` recursively, except for nested run directories, which have their own locks."""
    with os.scandir(directory) as iterator:
        entries = list(iterator)
    for entry in entries:
        if entry.name.startswith(PARTIAL_PREFIX):
            remove_partial_path(Path(entry))
        elif entry.is_dir(follow_symlinks=False) and not Path(entry, MANIFEST_NAME).exists():
            _remove_partial_paths(Path(entry))


def diff_input_hashes(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Name the inputs whose contents differ; return an empty string if none do."""
    changed_names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return f"the contents of {_format_names(changed_names)} changed" if changed_names else ""


def _format_names(names: list[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_INPUTS
    return ", ".join(names[:MAX_LISTED_INPUTS]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def diff_configs(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    """Describe how two configs differ as JSON; return an empty string if they are equal."""
    old_json = json.loads(json.dumps(old))
    new_json = json.loads(json.dumps(new))
    return "; ".join(_iterate_differences((), old_json, new_json))


def _iterate_differences(key_path: tuple[str, ...], old: object, new: object) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _iterate_differences((*key_path, key), old.get(key), new.get(key))
    elif old != new:
        yield f"{'.'.join(key_path)} was {old!r:.60}, now {new!r:.60}"
