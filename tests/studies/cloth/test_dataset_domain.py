"""A network that is trained on a dataset carries that dataset's towel and camera."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLOTH, ROOT

import touchgym
from touchgym.config.overrides import override_config
from touchgym.data.cloth import ClothDataset
from touchgym.envs.cloth import domains
from touchgym.envs.cloth.domains import DatasetDomain
from touchgym.envs.cloth.options import GraspOptions
from touchgym.envs.cloth.settings import RENDER_CONFIGS, TOWELS, DepthCamera, RenderConfig
from touchgym.envs.cloth.towel import Towel
from touchgym.policies.affordance.settings import TrainingConfig
from touchgym.policies.checkpoints import load_checkpoint, save_checkpoint
from touchgym.studies.cloth.datasets import generate
from touchgym.studies.cloth.experiments import run_scoring, run_training
from touchgym.studies.evaluation import evaluate
from touchgym.studies.runner.cell_configs import ScoringConfig
from touchgym.studies.runner.experiments import CellContext

RENDER_CONFIG = RenderConfig((128, 128), DepthCamera(position=(0.0, -0.9, -0.1)))
OPTIONS = {"views": 6, "towel": Towel(size=0.4, mesh=13), "viewing": RENDER_CONFIG, "engine": "mujoco", "workers": 1}


def test_the_policys_env_shows_the_datasets_held_out_drape_through_the_datasets_camera():
    generate("data", 3, **OPTIONS)
    config = override_config(TrainingConfig(), {"dataset": "data", "steps": 1, "model.network.widths": (4, 4)})
    context = CellContext(seed=0, first_seed=0, output_directory=Path("run"))
    assert len(run_training(config, context).successes) == 1
    assert len(run_scoring(ScoringConfig("run"), context).successes) == 1
    results = evaluate("run", workers=1)
    assert len(results.trials[0]) == 1
    obs, _ = gym.make(results.env_id, **results.env_kwargs).reset(options={"turn": 0})
    np.testing.assert_allclose(obs["depth"], ClothDataset("data", drapes=[2])[0]["depth"], atol=1e-5)

    policy = touchgym.load_policy("run")
    Path("data").rename("moved")
    domains._load_dataset_drapes.cache_clear()
    with pytest.raises(ValueError, match="which is missing"):
        gym.make(CLOTH, **policy.env_kwargs, split="train")
    assert len(gym.make(CLOTH, domain="moved").unwrapped.backend.drapes) == 2
    generate("data", 1, **OPTIONS)
    with pytest.raises(ValueError, match="which have changed"):
        gym.make(CLOTH, **policy.env_kwargs, split="train")


def test_a_shipped_towel_needs_no_dataset_and_a_shipped_domain_keeps_its_name():
    render_config = RENDER_CONFIGS["target"]
    domain = DatasetDomain(
        TOWELS["target"], render_config.camera, render_config.sensor, render_config.aim_error, "missing", 1, ""
    )
    assert domain.find_shipped_equivalent("source") == "target"
    custom_domain = replace(domain, camera=RENDER_CONFIG.camera)
    assert custom_domain.find_shipped_equivalent("source") is None
    options = GraspOptions(**GraspOptions(custom_domain).as_kwargs())
    assert options.render_config.camera == RENDER_CONFIG.camera
    assert np.array_equal(options.load_drapes(), GraspOptions("target").load_drapes())


def test_a_checkpoint_that_lacks_its_datasets_domain_logs_a_warning(caplog):
    metadata, tensors = load_checkpoint(ROOT / "tests/stored/policy.safetensors")
    save_checkpoint(Path("old.safetensors"), replace(metadata, config=metadata.config | {"dataset": "data"}), tensors)
    touchgym.load_policy("old.safetensors")
    assert "does not record its towel and camera" in caplog.text
