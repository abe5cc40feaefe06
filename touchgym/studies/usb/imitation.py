"""Training ACT, Diffusion Policy or another registered imitation method."""

import os
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from torch import nn

from touchgym.cluster.jobs import Job, make_process_pool
from touchgym.data.demonstrations import DemonstrationDataset, scan_episodes
from touchgym.policies.checkpoints import CheckpointMetadata, add_key_prefix, save_checkpoint
from touchgym.policies.imitation.alignment import make_frame_transforms
from touchgym.policies.imitation.batches import load_observations
from touchgym.policies.imitation.model import ImitationModel, get_vector_keys
from touchgym.policies.imitation.policy import KIND
from touchgym.policies.imitation.pretrained import PretrainedEncoders
from touchgym.policies.imitation.settings import AugmentationConfig, ImitationConfig, PolicyConfig
from touchgym.policies.imitation.task_layouts import get_task_layout
from touchgym.policies.training import training_loop
from touchgym.storage.migrations import Fields
from touchgym.studies.training.run import TrainingRun
from touchgym.studies.usb.corrections import collect_corrections
from touchgym.studies.usb.dataset_source import DatasetSource, ensure_demonstrations, find_dataset_source

CORRECTION_SPAN = (0.2, 0.8)  # the fractions of training at which the first and last correction rounds run


def train_imitation(
    out: str | os.PathLike[str],
    config: ImitationConfig = ImitationConfig(),
    *,
    seed: int = 0,
    workers: int | None = None,
) -> training_loop.History:
    """Write `out`/policy.safetensors, and return the history. The same call resumes an interrupted run."""
    run = TrainingRun(out, config, seed, workers)
    source = find_dataset_source(config.demonstrations, config.collecting, config.model.senses)
    config = replace(config, model=replace(config.model, senses=source.observation_config))
    pretrained = PretrainedEncoders(config.encoders) if config.encoders else None
    if pretrained:
        pretrained.check_compatible(config.model, source.sensor_name)
    if config.correction_round_count:
        gym.make(source.env_id, **source.env_kwargs).close()  # rejects episodes whose env cannot be simulated
    metadata = make_policy_metadata(source, {**asdict(config), "sensor": source.sensor_name, "seed": seed})
    return run.train_or_resume(metadata.config, partial(_make_training_spec, run, config, metadata, source, pretrained))


def make_policy_metadata(source: DatasetSource, run_config: Fields) -> CheckpointMetadata:
    """`run_config` needs the keys "model", a `PolicyConfig`'s fields, and "sensor"."""
    return CheckpointMetadata(
        KIND, run_config, source.env_id, source.get_policy_env_kwargs(), source.describe_policy_spaces()
    )


def make_dataset(config: PolicyConfig, env_id: str, scratch_directory: Path) -> DemonstrationDataset:
    """Return an empty dataset for the observations that a model with `config` takes."""
    vector_keys = get_vector_keys(config.senses, get_task_layout(env_id))
    frame_transforms = make_frame_transforms(config)
    return DemonstrationDataset(config.senses.image_sizes, scratch_directory, vector_keys, frame_transforms)


def load_training_batch(
    dataset: DemonstrationDataset,
    rows: np.ndarray,
    model: ImitationModel,
    augmentation: AugmentationConfig | None,
    rng: np.random.Generator,
) -> training_loop.Batch:
    """Return the argument of `model.compute_loss` for `rows`."""
    observations = load_observations(dataset, rows, model.tactile_frame_count, augmentation, rng)
    return {**observations, **model.load_targets(dataset, rows)}


def _make_training_spec(
    run: TrainingRun,
    config: ImitationConfig,
    metadata: CheckpointMetadata,
    source: DatasetSource,
    pretrained: PretrainedEncoders | None,
    stack: ExitStack,
) -> training_loop.TrainingSpec:
    dataset = stack.enter_context(closing(make_dataset(config.model, source.env_id, run.directory)))
    demonstrations_directory = run.directory / "demonstrations"
    episodes = ensure_demonstrations(source, config.collecting, demonstrations_directory, run.seed, run.worker_count)
    dataset.add_episodes(episodes)
    training_loop.seed_torch(run.seed)
    model = _create_initial_model(config, source, dataset, pretrained)
    fractions = np.linspace(*CORRECTION_SPAN, config.correction_round_count)
    correction_steps = sorted({max(int(fraction * config.steps), 1) for fraction in fractions})
    unloaded_steps = list(correction_steps)
    # All rounds share the workers, which start on first use, because each takes seconds to import torch.
    executor = stack.enter_context(make_process_pool(run.worker_count)) if run.worker_count > 1 else None

    def run_corrections(eval_model: nn.Module, step: int) -> dict[str, float]:
        checkpoint_path = run.directory / f"corrections-{step}" / training_loop.FINAL_FILENAME
        if not checkpoint_path.exists():
            save_checkpoint(checkpoint_path, metadata, add_key_prefix("model", eval_model.state_dict()))
        round_seed = Job(run.seed, step).seed
        success_rate = collect_corrections(
            checkpoint_path,
            source.env_kwargs | metadata.env_kwargs,  # renders only what the policy observes
            config.collecting.pace,
            config.corrected_episodes,
            round_seed,
            run.worker_count,
            config.collecting.perturbation,
            executor,
        )
        return {"success": success_rate}

    def load_batch(step: int, rng: np.random.Generator) -> training_loop.Batch:
        while unloaded_steps and unloaded_steps[0] <= step:
            dataset.add_episodes(scan_episodes(run.directory / f"corrections-{unloaded_steps.pop(0)}"))
        rows = rng.integers(len(dataset), size=config.optimiser.batch_size)
        return load_training_batch(dataset, rows, model, config.augmentation, rng)

    return training_loop.TrainingSpec(
        model,
        metadata,
        config.steps,
        load_batch,
        compute_loss=ImitationModel.compute_loss,
        validate=run_corrections,
        validation_steps=correction_steps,
        prefetch=True,
    )


def _create_initial_model(
    config: ImitationConfig, source: DatasetSource, dataset: DemonstrationDataset, pretrained: PretrainedEncoders | None
) -> ImitationModel:
    model = ImitationModel(config.model, source.sensor_name, source.layout)
    model.fit_normalizers(dataset)
    if pretrained:
        pretrained.initialize_model(model)
    elif config.model.encoder.imagenet:
        for encoder in model.get_encoders():
            encoder.load_imagenet_weights(config.model.encoder.imagenet)
    if model.touch and config.freeze_tactile:
        model.touch.requires_grad_(False)
    return model
