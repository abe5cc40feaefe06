"""A study cell's directory: its result, and the hashes of the inputs that produced that result."""

import hashlib
import logging
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from touchgym.storage import formats
from touchgym.storage.dependencies import FILE_PREFIX, rehash_recorded_files
from touchgym.storage.hashing import hash_files
from touchgym.storage.migrations import Fields
from touchgym.storage.run_directory import diff_configs
from touchgym.studies.runner.cell_configs import CellConfig
from touchgym.studies.runner.experiments import Result, get_experiment
from touchgym.studies.runner.study_config import Cell

logger = logging.getLogger(__name__)

RESULT_NAME = "result.json"
INPUTS_NAME = ".inputs.json"  # hidden, because training refuses a directory that holds other files
# The fields of `Result` that have another key in the stored format.
STORED_KEY_BY_FIELD = {
    "scores": "shares",
    "metrics": "figures",
    "learning_curve": "curve",
    "curve_x_key": "along",
    "image_filename": "picture",
}
UNVERIFIED_NOTE = (
    "Its result was stored without content hashes, so it cannot be checked against the files that it used. If they "
    "changed, delete its directory and run the study again."
)


@dataclass(frozen=True)
class RecordedInputs:
    input_hashes: dict[str, str]
    working_directory: str  # of the relative paths in `input_hashes`


@dataclass(frozen=True)
class CellRun:
    """One cell with one seed."""

    study_directory: Path
    cell: Cell
    seed: int

    @property
    def relative_directory(self) -> Path:
        """A filesystem-safe path that is unique to the cell's name and the seed."""
        words = "-".join(re.findall(r"[a-z0-9]+", self.cell.name.lower()))[:40]
        digest = hashlib.sha256(self.cell.name.encode()).hexdigest()[:8]
        return Path("cells", f"{words}-{digest}", f"seed-{self.seed}")

    @property
    def directory(self) -> Path:
        return self.study_directory / self.relative_directory

    @property
    def stored_config(self) -> dict[str, object]:
        return {"run": self.cell.run, **asdict(self.cell.config), "seed": self.seed, "first_seed": self.cell.first_seed}

    @property
    def upstream_runs(self) -> dict[str, "CellRun"]:
        """The runs whose directories this one uses, by config key."""
        return {
            key: CellRun(self.study_directory, cell, self.seed if cell.depends_on_seed else 0)
            for key, cell in self.cell.uses.items()
        }

    def resolve_config(self) -> CellConfig:
        directories = {key: str(run.directory) for key, run in self.upstream_runs.items()}
        return get_experiment(self.cell.run).override_config(self.cell.config, directories)

    def hash_named_inputs(self) -> dict[str, str]:
        """Hash the inputs that are known before the cell runs. Those that it opens are recorded while it runs."""
        hashes = get_experiment(self.cell.run).hash_inputs(self.resolve_config())
        for key, run in self.upstream_runs.items():
            # TensorBoard may still be flushing its events after the result is stored.
            paths = [path for path in run.directory.rglob("[!.]*") if path.is_file() and "tfevents" not in path.name]
            hashes[key] = hash_files(paths, run.directory)
        return hashes

    def check_config(self) -> None:
        """Raise FileExistsError if the cell has finished with another config."""
        if not (self.directory / RESULT_NAME).exists():
            return
        stored_config = {"first_seed": 0} | self._read_result_fields()["config"]
        if differences := diff_configs(stored_config, self.stored_config):
            raise FileExistsError(
                f"{self.study_directory} holds cell {self.cell.name!r} with another config ({differences}); rename the "
                "cell, or choose another --out"
            )

    def load_result(self) -> Result | str | None:
        """Return the stored result if its inputs are unchanged, None if the cell must run, or an error message."""
        if not (self.directory / RESULT_NAME).exists():
            return None
        fields = self._read_result_fields()
        result = _decode_result(fields["result"])
        try:
            named_hashes = self.hash_named_inputs()
        except (ValueError, OSError) as error:
            return self._describe_unreadable_inputs(str(error))
        if fields["input_hashes"] is not None:
            recorded = RecordedInputs(fields["input_hashes"], fields["working_directory"])
        else:
            if not (self.directory / INPUTS_NAME).exists():
                if self._must_rerun_unverified_result():
                    return None
                self.write_inputs(named_hashes)  # later changes can then be detected
            recorded = self._read_inputs()
            if named_hashes.keys() - self.cell.uses.keys():
                result.notes.append(UNVERIFIED_NOTE)
        changes = _find_changed_inputs(recorded, named_hashes)
        if changes and all(name.startswith(FILE_PREFIX) and not digest for name, digest in changes.items()):
            return self._describe_unreadable_inputs(f"missing {', '.join(changes)}")
        return None if changes else result

    def _must_rerun_unverified_result(self) -> bool:
        """An evaluation of the user's files is cheap to repeat. Training is kept, unless an upstream cell reran."""
        if any(run._read_result_fields()["input_hashes"] is not None for run in self.upstream_runs.values()):
            return True
        settings = {key: value for key, value in asdict(self.cell.config).items() if key not in self.cell.uses}
        return not get_experiment(self.cell.run).depends_on_seed and _names_user_files(settings)

    def _describe_unreadable_inputs(self, cause: str) -> str:
        return f"its stored result cannot be checked ({cause}); restore its inputs, or delete {self.directory}"

    def prepare_directory(self, named_hashes: Mapping[str, str]) -> None:
        """Create the directory. One that holds outputs of other inputs is first renamed, so that none is reused."""
        changes = {}
        if (self.directory / INPUTS_NAME).exists():
            changes = _find_changed_inputs(self._read_inputs(), named_hashes)
        has_outputs = any(self.directory.glob("[!.]*"))
        if (self.directory / RESULT_NAME).exists() or (changes and has_outputs):
            backups = (self.directory.with_name(f"{self.directory.name}.superseded-{index}") for index in count(1))
            backup = next(path for path in backups if not path.exists())
            self.directory.rename(backup)
            cause = f"{', '.join(list(changes)[:5])} changed" if changes else "its inputs were not recorded"
            logger.warning("cell %r runs again, because %s; its old files are in %s", self.cell.name, cause, backup)
        self.directory.mkdir(parents=True, exist_ok=True)

    def write_inputs(self, input_hashes: Mapping[str, str]) -> None:
        fields = asdict(RecordedInputs(dict(input_hashes), str(Path.cwd())))
        formats.write_json(self.directory / INPUTS_NAME, formats.RUN, fields, overwrite=True)

    def write_result(self, result: Result, input_hashes: Mapping[str, str]) -> None:
        inputs = asdict(RecordedInputs(dict(input_hashes), str(Path.cwd())))
        fields = {"config": self.stored_config, "result": _encode_result(result), **inputs}
        formats.write_json(self.directory / RESULT_NAME, formats.STUDY_RESULT, fields)

    def _read_inputs(self) -> RecordedInputs:
        fields = formats.read_json(self.directory / INPUTS_NAME, formats.RUN)
        return RecordedInputs(fields["input_hashes"], fields["working_directory"])

    def _read_result_fields(self) -> Fields:
        return formats.read_json(self.directory / RESULT_NAME, formats.STUDY_RESULT)


def _encode_result(result: Result) -> Fields:
    return {STORED_KEY_BY_FIELD.get(name, name): value for name, value in asdict(result).items()}


def _decode_result(stored_fields: Fields) -> Result:
    field_by_stored_key = {key: name for name, key in STORED_KEY_BY_FIELD.items()}
    return Result(**{field_by_stored_key.get(key, key): value for key, value in stored_fields.items()})


def _find_changed_inputs(recorded: RecordedInputs, named_hashes: Mapping[str, str]) -> dict[str, str]:
    """Return the current hash of each input that differs from its recorded one. A missing input's hash is empty."""
    old_hashes = recorded.input_hashes
    new_hashes = rehash_recorded_files(old_hashes, Path(recorded.working_directory)) | dict(named_hashes)
    names = old_hashes | new_hashes
    return {name: new_hashes.get(name, "") for name in names if old_hashes.get(name) != new_hashes.get(name)}


def _names_user_files(setting: object) -> bool:
    if isinstance(setting, dict):
        return any(map(_names_user_files, setting.values()))
    return isinstance(setting, str) and bool(setting) and (":" in setting or Path(setting).expanduser().exists())
