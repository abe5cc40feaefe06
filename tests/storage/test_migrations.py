import json
from pathlib import Path

import pytest
import torch
from helpers import ROOT

from touchgym.data.episodes import load_episode
from touchgym.policies.checkpoints import load_checkpoint
from touchgym.storage import formats
from touchgym.storage.migrations import AddField, Migration, RenameField, RenameModule

STORED = ROOT / "tests/stored"


def test_a_checkpoint_is_read_with_renamed_and_added_config_fields_and_renamed_tensors(monkeypatch):
    _, old_tensors = load_checkpoint(STORED / "policy.safetensors")
    migration = Migration(module_renames=(RenameModule("cloth-affordance", "head", "output_layer"),))
    monkeypatch.setattr(formats, "CHECKPOINT", formats.FileFormat("checkpoint", (migration,)))
    changes = RenameField("warmup", "warmup_steps", ("schedule",)), AddField("clip", 1.0, ("warmup_steps",))
    monkeypatch.setattr(formats, "CONFIG_CHANGES", changes)
    metadata, tensors = load_checkpoint(STORED / "policy.safetensors")
    assert metadata.config["optimiser"].items() >= {"warmup_steps": 200, "clip": 1.0}.items()
    assert "warmup" not in metadata.config["optimiser"] and "clip" not in metadata.config
    assert torch.equal(tensors["model.output_layer.bias"], old_tensors["model.head.bias"])
    assert "model.head.bias" not in tensors and len(tensors) == len(old_tensors)


def test_an_episodes_env_kwargs_are_migrated(monkeypatch):
    monkeypatch.setattr(formats, "CONFIG_CHANGES", (AddField("new_option", False, ("tactile_size",)),))
    assert load_episode(STORED / "episode.hdf5").env_kwargs["new_option"] is False


def test_a_module_rename_matches_complete_path_components_in_averaged_and_live_weights():
    rename = RenameModule("kind", "layers.*.style", "projection")
    assert rename.rename_key("live.layers.3.style.weight") == "live.layers.3.projection.weight"
    for key in ("model.layers.3.stylist.weight", "model.style.weight", "optimiser.layers.3.style"):
        assert rename.rename_key(key) == key


def test_only_pending_migrations_run_and_only_a_newer_file_requires_an_upgrade():
    migrations = Migration((RenameField("a", "b", ()),)), Migration((RenameField("b", "c", ()),))
    file_format = formats.FileFormat("sample", migrations)

    def read_version(version, **fields):
        Path("file.json").write_text(json.dumps({"format": "touchgym/sample", "format_version": version, **fields}))
        return formats.read_json(Path("file.json"), file_format)

    assert read_version(1, a=7) == read_version(2, b=7) == read_version(3, c=7) == {"c": 7}
    assert read_version(3, a=7) == {"a": 7}
    with pytest.raises(ValueError, match="upgrade touchgym"):
        read_version(4)
    with pytest.raises(ValueError, match="is damaged"):
        read_version(0)
