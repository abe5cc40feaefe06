from dataclasses import replace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from touchgym.errors import TrainingDiverged
from touchgym.policies.checkpoints import CheckpointMetadata, load_checkpoint
from touchgym.policies.training import training_loop
from touchgym.policies.training.settings import OptimizerConfig

METADATA = CheckpointMetadata("test", {}, "none", {}, {})


INPUTS = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)


TARGETS = INPUTS @ np.float32([1, -2, 0.5]) + np.random.default_rng(1).normal(size=64).astype(np.float32)


def make_regression_spec(step_count):
    return training_loop.TrainingSpec(
        nn.Linear(3, 1, bias=False),
        METADATA,
        step_count,
        load_batch=lambda step, rng: {"x": torch.tensor(INPUTS), "y": torch.tensor(TARGETS)},
        compute_loss=lambda model, batch: (model(batch["x"])[:, 0] - batch["y"]).square().mean(),
        validate=lambda model, step: {"first": model.weight[0, 0].item()},
        validation_steps={0, step_count},
    )


def make_stochastic_spec(interrupt_step=None):
    """Return a spec that uses both generators, and has running statistics and weights that are not contiguous."""

    def load_batch(step, rng):
        if step == interrupt_step:
            raise KeyboardInterrupt
        return {"x": torch.tensor(rng.normal(size=(4, 8, 6, 6)), dtype=torch.float32)}

    training_loop.seed_torch(0)
    model = nn.Sequential(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.Dropout(0.3), nn.Conv2d(8, 2, 3))
    model.to(memory_format=torch.channels_last)
    return training_loop.TrainingSpec(
        model,
        METADATA,
        step_count=12,
        load_batch=load_batch,
        compute_loss=lambda model, batch: (model(batch["x"]) - 1).square().mean(),
        validate=lambda model, step: {"completed_steps": step},
        validation_steps={4, 8, 12},
    )


def make_nan_spec():
    """Return a spec whose sixth batch is NaN."""
    spec = make_stochastic_spec()

    def load_batch(step, rng):
        return {"x": spec.load_batch(step, rng)["x"] * (np.nan if step == 5 else 1)}

    return replace(spec, load_batch=load_batch)


def save_every_step(monkeypatch):
    monkeypatch.setattr(training_loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr(training_loop, "MAX_SAVE_FRACTION", np.inf)


def load_tensors(path):
    return load_checkpoint(path)[1]


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 3e-2)])
def test_training_finds_the_least_squares_solution_and_logs_it(tmp_path, precision, tolerance):
    history = training_loop.train_model(
        make_regression_spec(300), OptimizerConfig(learning_rate=0.1, warmup=5, precision=precision), tmp_path, 0
    )
    solution = load_tensors(tmp_path / "policy.safetensors")["model.weight"][0].numpy()
    assert solution == pytest.approx(np.linalg.lstsq(INPUTS, TARGETS)[0], abs=tolerance)
    assert history["validation"][-1] == {"step": 300, "first": solution[0]}
    assert history == training_loop.read_finished_history(tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("validation/first")] == [0, 300]
    assert events.Scalars("loss")[-1].value < events.Scalars("loss")[0].value


@pytest.mark.parametrize(
    "optimizer_config",
    [OptimizerConfig(warmup=2), OptimizerConfig("muon", warmup=2, average=0.9)],
    ids=["adamw", "muon"],
)
def test_a_resumed_run_ends_exactly_as_an_uninterrupted_one(tmp_path, monkeypatch, optimizer_config):
    save_every_step(monkeypatch)
    uninterrupted = training_loop.train_model(make_stochastic_spec(), optimizer_config, tmp_path / "uninterrupted", 3)
    training_loop.train_model(make_stochastic_spec(), optimizer_config, tmp_path / "other seed", 4)
    with pytest.raises(KeyboardInterrupt):
        training_loop.train_model(make_stochastic_spec(interrupt_step=8), optimizer_config, tmp_path / "resumed", 3)
    assert training_loop.read_finished_history(tmp_path / "resumed") is None
    resumed = training_loop.train_model(
        make_stochastic_spec(interrupt_step=2), optimizer_config, tmp_path / "resumed", 3
    )
    assert resumed["validation"] == uninterrupted["validation"]
    expected = load_tensors(tmp_path / "uninterrupted/policy.safetensors")
    resumed_tensors = load_tensors(tmp_path / "resumed/policy.safetensors")
    other_seed_tensors = load_tensors(tmp_path / "other seed/policy.safetensors")
    assert all(torch.equal(expected[name], resumed_tensors[name]) for name in expected)
    assert not torch.equal(expected["model.0.weight"], other_seed_tensors["model.0.weight"])


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    save_every_step(monkeypatch)
    with pytest.raises(TrainingDiverged, match=r"NaN or infinite at step 6.*last\.safetensors"):
        training_loop.train_model(make_nan_spec(), OptimizerConfig(), tmp_path, 0)
    saved_tensors = load_tensors(tmp_path / "last.safetensors")
    assert saved_tensors["model.1.num_batches_tracked"] == 5 and saved_tensors["model.1.running_mean"].isfinite().all()
    assert not (tmp_path / "policy.safetensors").exists()


def test_a_nan_loss_is_found_and_never_saved_when_losses_are_read_in_groups(tmp_path):
    with pytest.raises(TrainingDiverged, match="NaN or infinite at step 6;"):
        training_loop.train_model(replace(make_nan_spec(), prefetch=True), OptimizerConfig(), tmp_path, 0)
    assert all(tensor.isfinite().all() for tensor in load_tensors(tmp_path / "last.safetensors").values())
