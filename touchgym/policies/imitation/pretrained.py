"""Loading the encoders that `touchgym usb pretrain` wrote."""

import os
from dataclasses import asdict
from pathlib import Path

from touchgym.config import overrides
from touchgym.policies.checkpoints import load_checkpoint, select_key_prefix
from touchgym.policies.imitation.contrastive import KIND, ContrastiveModel
from touchgym.policies.imitation.model import ImitationModel
from touchgym.policies.imitation.settings import PolicyConfig, PretrainingConfig
from touchgym.storage.run_directory import diff_configs

ENCODERS_FILENAME = "encoders.safetensors"


def find_encoders(source: str | os.PathLike[str]) -> Path:
    """Return the checkpoint in the run directory `source`, or `source` itself if it is a file."""
    return Path(source, ENCODERS_FILENAME) if Path(source).is_dir() else Path(source)


class PretrainedEncoders:
    """The contrastive model in `source`, which is a run directory or its checkpoint."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self.path = find_encoders(source)
        self.metadata, tensors = load_checkpoint(self.path)
        if self.metadata.kind != KIND:
            raise ValueError(
                f"{self.path} holds a {self.metadata.kind} model, not encoders from `touchgym usb pretrain`"
            )
        config_fields = dict(self.metadata.config)
        self.sensor = config_fields.pop("sensor")
        del config_fields["seed"]
        self.config = overrides.override_config(PretrainingConfig(), config_fields)
        self.network = ContrastiveModel(self.config, self.sensor).eval()
        self.network.load_state_dict(select_key_prefix("model", tensors))

    def check_compatible(self, policy_config: PolicyConfig, sensor: str | None) -> None:
        """Raise ValueError unless these encoders fit `policy_config` and the `sensor` of its training episodes."""
        if sensor not in (None, self.sensor):
            raise ValueError(f"{self.path} was pretrained with {self.sensor}, but these episodes have {sensor}")
        touch = policy_config.senses.touch
        if touch not in ("none", self.config.senses.touch):
            raise ValueError(f"{self.path} takes touch as {self.config.senses.touch}, not as {touch}")
        ignored_fields = dict.fromkeys(["imagenet", "pool"])
        if touch == "none":
            ignored_fields |= dict.fromkeys(["touch", "touch_options"])
        pretrained_fields = asdict(self.config.encoder) | ignored_fields
        policy_fields = asdict(policy_config.encoder) | ignored_fields
        if differences := diff_configs(pretrained_fields, policy_fields):
            raise ValueError(f"{self.path} has another encoder than this policy: {differences}")

    def initialize_model(self, model: ImitationModel) -> None:
        """Copy the pretrained weights into each of `model`'s encoders."""
        for camera_encoder in model.cameras:
            camera_encoder.load_state_dict(self.network.camera.state_dict())
        if model.touch:
            model.touch.load_state_dict(self.network.touch.state_dict())
