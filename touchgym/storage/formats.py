"""Every stored format with its migrations, and the reader and writer of the JSON formats. See docs/formats.md."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from touchgym.storage import checkpoint_migrations
from touchgym.storage.atomic import write_atomically
from touchgym.storage.config_changes import CONFIG_CHANGES
from touchgym.storage.env_arguments import validate_env_arguments
from touchgym.storage.migrations import Fields, Migration
from touchgym.storage.versions import get_package_versions

MAX_JSON_BYTES = 2**24
HEADER_KEYS = ("format", "format_version", "versions")


@dataclass(frozen=True)
class FileFormat:
    """`migrations[k]` converts version k + 1 to version k + 2, so appending a migration makes a new version."""

    name: str
    migrations: tuple[Migration, ...] = ()
    is_only_compared: bool = False  # no env is made from its fields, so it may record a real robot's lab file

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def make_header(self) -> Fields:
        return {"format": f"touchgym/{self.name}", "format_version": self.version, "versions": get_package_versions()}

    def get_pending_migrations(self, path: Path, header: object) -> tuple[Migration, ...]:
        """Return the migrations that the file at `path` needs. Raise ValueError for a foreign or newer `header`."""
        if not isinstance(header, Mapping) or str(header.get("format")) != f"touchgym/{self.name}":
            raise ValueError(f"{path} is not a touchgym {self.name} file")
        version_text = str(header.get("format_version"))
        if not version_text.isdecimal() or int(version_text) < 1:
            raise ValueError(f"{path} is damaged: format_version must be a positive integer, not {version_text:.40}")
        if int(version_text) > self.version:
            raise ValueError(
                f"{path} has format version {version_text}, and this touchgym reads versions up to {self.version}; "
                "upgrade touchgym"
            )
        return self.migrations[int(version_text) - 1 :]

    def migrate_fields(self, path: Path, stored_fields: Fields) -> Fields:
        """Convert a file's decoded fields, header included, to the current version. Every reader calls this.

        Raise ValueError if they name an env in a way that would select hardware or import code.
        """
        for migration in self.get_pending_migrations(path, stored_fields):
            for change_fields in migration.field_changes:
                change_fields(stored_fields)
        for change_config in CONFIG_CHANGES:
            change_config(stored_fields)
        if "env_kwargs" in stored_fields and not self.is_only_compared:
            validate_env_arguments(path, stored_fields.get("env_id"), stored_fields["env_kwargs"])
        return stored_fields


def _add_episode_metrics(fields: Fields) -> None:
    fields["result"]["episode_metrics"] = {}


def _mark_inputs_unrecorded(fields: Fields) -> None:
    fields["input_hashes"] = None


def _mark_inputs_unverified(fields: Fields) -> None:
    fields["inputs_verified"] = False


BENCHMARK = FileFormat("benchmark")
CHECKPOINT = FileFormat("checkpoint", (checkpoint_migrations.TO_VERSION_2,))
CLOTH_EXPORT = FileFormat("cloth-export")
CLOTH_SUMMARY = FileFormat("cloth-summary")
DRAPE = FileFormat("drape", (Migration(),))  # data/cloth_migration.py derives the arrays that version 2 adds
DRAPE_BANK = FileFormat("drape-bank")
EPISODE = FileFormat("episode")
EPISODE_EXPORT = FileFormat("episode-export")
EPISODE_RESULTS = FileFormat("episode-results")
GRASP = FileFormat("grasp")
GRASP_PREDICTION = FileFormat("grasp-prediction")
LEROBOT_SOURCE = FileFormat("lerobot-source")
REPORT = FileFormat("report")
RUN = FileFormat("run", (Migration((_mark_inputs_unrecorded, _mark_inputs_unverified)),), is_only_compared=True)
SENSOR = FileFormat("sensor")
SLIDE_DYNAMICS = FileFormat("slide-dynamics", (Migration(),))  # from version 2, it may have five states
STUDY_RESULT = FileFormat("study-result", (Migration((_mark_inputs_unrecorded,)), Migration((_add_episode_metrics,))))
TRAINING = FileFormat("training")


def write_json(path: Path, file_format: FileFormat, fields: Mapping[str, object], overwrite: bool = False) -> None:
    """Write the header and `fields` atomically, with one top-level field on each line."""
    document = {**file_format.make_header(), **fields}
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()]
    with write_atomically(path, overwrite) as partial_path:
        partial_path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def read_json(path: Path, file_format: FileFormat) -> Fields:
    """Return the fields of a JSON file of any supported version, migrated and without the header."""
    if path.stat().st_size > MAX_JSON_BYTES:
        limit = f"{MAX_JSON_BYTES // 2**20} MB"
        raise ValueError(f"{path} is not a touchgym {file_format.name} file: it is larger than {limit}")
    try:
        stored_fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is cut short or is not a touchgym {file_format.name} file: {error}") from None
    fields = file_format.migrate_fields(path, stored_fields)
    return {key: value for key, value in fields.items() if key not in HEADER_KEYS}
