from dataclasses import replace

import gymnasium as gym
import pytest
import safetensors.torch
import torch
from helpers import CLOTH, NO_IMAGE_OPTIONS, make_usb_env

import touchgym
from touchgym.policies.checkpoints import load_checkpoint, save_checkpoint
from touchgym.policies.loading import find_checkpoint
from touchgym.studies.rollout.episode_loop import run_episode

SHIPPED_PATH = find_checkpoint("cloth-affordance")


def test_a_name_a_file_and_a_directory_give_the_same_policy(tmp_path):
    save_checkpoint(tmp_path / "run" / "policy.safetensors", *load_checkpoint(SHIPPED_PATH))
    actions = []
    for source in ("cloth-affordance", "run/policy.safetensors", tmp_path / "run"):
        policy = touchgym.load_policy(source)
        _, *steps = run_episode(gym.make(policy.env_id, **policy.env_kwargs), policy, 0)
        actions.append([step.action.tolist() for step in steps])
    assert actions[0] == actions[1] == actions[2] and actions[0][-1][2] == 1


def test_an_incompatible_env_is_rejected():
    with pytest.raises(ValueError, match="is for touchgym/ClothEdgeGrasp-v0, not touchgym/UsbInsert-v0"):
        touchgym.load_policy("cloth-affordance", make_usb_env(**NO_IMAGE_OPTIONS))
    small_image_env = gym.make(CLOTH, image_size=(128, 128))
    with pytest.raises(ValueError, match=r"needs depth to be .*256, 256.*128, 128"):
        touchgym.load_policy("cloth-affordance", small_image_env)
    with pytest.raises(ValueError, match=r"needs depth of shape \(256, 256\)"):
        touchgym.load_policy("cloth-affordance")(small_image_env.reset(seed=0)[0])
    assert touchgym.load_policy("cloth-affordance", gym.make(CLOTH, domain="target", privileged=True)).env_id == CLOTH


def test_an_invalid_checkpoint_is_rejected_with_the_cause(tmp_path):
    metadata, tensors = load_checkpoint(SHIPPED_PATH)
    for length in (0, 5, 2000, -1):
        (tmp_path / "truncated.safetensors").write_bytes(SHIPPED_PATH.read_bytes()[:length])
        with pytest.raises(ValueError, match="cut short"):
            touchgym.load_policy("truncated.safetensors")
    safetensors.torch.save_file({"weight": torch.zeros(1)}, "foreign.safetensors")
    save_checkpoint(tmp_path / "nan.safetensors", metadata, tensors | {"model.head.bias": torch.tensor(torch.nan)})
    save_checkpoint(tmp_path / "misshapen.safetensors", metadata, tensors | {"model.head.bias": torch.zeros(1)})
    save_checkpoint(tmp_path / "new.safetensors", replace(metadata, kind="future"), tensors)
    (tmp_path / "empty").mkdir()
    for source, message in {
        "foreign.safetensors": "not a touchgym checkpoint",
        "nan.safetensors": "NaN",
        "misshapen.safetensors": "do not fit",
        "new.safetensors": "unknown kind of policy",
        "empty": "holds no policy.safetensors",
        "cloth-afordance": "Did you mean 'cloth-affordance'",
    }.items():
        with pytest.raises(ValueError, match=message):
            touchgym.load_policy(source)
    with pytest.raises(FileNotFoundError):
        touchgym.load_policy("missing.safetensors")
