"""A checkpoint is one safetensors file: the weights, and JSON metadata with everything else that inference needs."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

import gymnasium as gym
import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from touchgym.storage import formats
from touchgym.storage.atomic import write_atomically
from touchgym.storage.migrations import Fields


@dataclass(frozen=True)
class CheckpointMetadata:
    """The description of a checkpoint's weights. Every field is a JSON value."""

    kind: str  # selects the class that loads the weights
    config: Fields  # of the training run, with the input's normalization
    env_id: str
    env_kwargs: Fields
    spaces: dict[str, Fields]  # of the observations that the policy reads, and of "action"

    def check_env(self, env: gym.Env) -> None:
        """Raise ValueError if the id or the spaces of `env` differ from those of training."""
        spec = env.unwrapped.spec
        if spec is not None and spec.id != self.env_id:
            raise ValueError(f"this policy is for {self.env_id}, not {spec.id}")
        env_spaces = describe_spaces(env)
        for name, space in self.spaces.items():
            if env_spaces.get(name) != space:
                raise ValueError(
                    f"this policy needs {name} to be {space}, but the env has {env_spaces.get(name, 'none')}; "
                    "make it with gym.make(policy.env_id, **policy.env_kwargs)"
                )

    def check_observation(self, obs: Mapping[str, ArrayLike], keys: Iterable[str] | None = None) -> None:
        """Raise ValueError for a missing, misshapen or non-finite entry. `keys` defaults to all of the policy's."""
        for name in keys or (name for name in self.spaces if name != "action"):
            shape = tuple(self.spaces[name]["shape"])
            dtype = np.dtype(self.spaces[name]["dtype"])
            if name not in obs:
                raise ValueError(f"this policy needs {name}, but the observation has {', '.join(obs)}")
            array = np.asarray(obs[name])
            if array.shape != shape or array.dtype.kind != dtype.kind:
                raise ValueError(
                    f"this policy needs {name} of shape {shape} and {dtype}, not {array.shape} {array.dtype}"
                )
            if dtype.kind == "f" and not np.isfinite(array).all():
                raise ValueError(f"the observation's {name} holds NaN or infinity")


def describe_spaces(env: gym.Env, keys: tuple[str, ...] | None = None) -> dict[str, Fields]:
    """Return `CheckpointMetadata.spaces` for the observation `keys` of `env`, or by default for all of them."""
    spaces = cast(gym.spaces.Dict, env.observation_space)
    descriptions = {key: _describe_box(space) for key, space in spaces.items() if keys is None or key in keys}
    return descriptions | {"action": describe_action_space(env.action_space)}


def describe_action_space(space: gym.Space) -> Fields:
    box = cast(gym.spaces.Box, space)
    return _describe_box(box) | {"low": box.low.tolist(), "high": box.high.tolist()}


def _describe_box(space: gym.Space) -> Fields:
    box = cast(gym.spaces.Box, space)
    return {"shape": list(box.shape), "dtype": box.dtype.name}


def save_checkpoint(
    path: Path, metadata: CheckpointMetadata, tensors: Mapping[str, Tensor], overwrite: bool = False
) -> None:
    header = formats.CHECKPOINT.make_header()
    header["versions"] = header["versions"] | {"torch": torch.__version__}
    file_metadata = {"touchgym": json.dumps(header | asdict(metadata))}
    # Copies, because safetensors refuses tied weights, which share memory.
    cpu_tensors = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).contiguous()
        for name, tensor in tensors.items()
    }
    with write_atomically(path, overwrite) as partial_path:
        partial_path.write_bytes(safetensors.torch.save(cpu_tensors, file_metadata))


def load_checkpoint(path: Path) -> tuple[CheckpointMetadata, dict[str, Tensor]]:
    """Read and migrate a checkpoint. Raise ValueError if it is damaged, or would select hardware or import code."""
    path.open("rb").close()  # raises the specific OSError for a missing or unreadable file
    try:
        with safetensors.safe_open(path, "pt") as file:
            stored_fields = json.loads((file.metadata() or {}).get("touchgym", "{}"))
            migrations = formats.CHECKPOINT.get_pending_migrations(path, stored_fields)
            fields = formats.CHECKPOINT.migrate_fields(path, stored_fields)
            metadata = CheckpointMetadata(**{name: fields[name] for name in CheckpointMetadata.__dataclass_fields__})
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, RecursionError) as error:
        raise ValueError(f"{path} is cut short, damaged or not a safetensors file: {error}") from None
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError(f"{path} is damaged: its weights hold NaN or infinity")
    for migration in migrations:
        tensors = migration.rename_tensors(metadata.kind, tensors)
    return metadata, tensors


def add_key_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def select_key_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors under `prefix`, without it. This is the inverse of `add_key_prefix`."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}
