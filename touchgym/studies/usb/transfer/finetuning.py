"""`touchgym usb finetune`: continued training of an imitation policy on a few target episodes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from touchgym.cluster.jobs import Job
from touchgym.config import overrides
from touchgym.data.demonstrations import DemonstrationDataset, EpisodeMetadata, scan_episodes
from touchgym.policies.checkpoints import add_key_prefix, load_checkpoint, save_checkpoint, select_key_prefix
from touchgym.policies.imitation.model import ImitationModel
from touchgym.policies.imitation.policy import ImitationPolicy
from touchgym.policies.imitation.settings import AugmentationConfig, PolicyConfig
from touchgym.policies.loading import load_policy
from touchgym.policies.training import training_loop
from touchgym.policies.training.state import Batch, History
from touchgym.studies.training.run import TrainingRun
from touchgym.studies.usb.corrections import collect_corrections
from touchgym.studies.usb.imitation import load_training_batch, make_dataset, make_policy_metadata
from touchgym.studies.usb.transfer.alignment import fit_homographies
from touchgym.studies.usb.transfer.domains import resolve_env_kwargs
from touchgym.studies.usb.transfer.episodes import describe_episodes
from touchgym.studies.usb.transfer.initial_model import create_initial_model, list_frozen_modules
from touchgym.studies.usb.transfer.settings import PolicyFinetuningConfig
from touchgym.studies.usb.transfer.validation import (
    EpisodeSplit,
    compute_held_out_loss,
    find_best_step,
    measure_success_rate,
    split_episodes,
)

VALIDATION_COUNT = 4  # evenly spaced, besides the one before training
LAST_CORRECTION_FRACTION = 0.75  # of training; later episodes would hardly be trained on
INHERITED_CONFIG_KEYS = ("model", "sensor", "collecting", "augmentation")


def finetune_policy(
    out: str | os.PathLike[str],
    config: PolicyFinetuningConfig,
    *,
    seed: int = 0,
    workers: int | None = None,
) -> History:
    """Write the checkpoint that validates best as `out`/policy.safetensors, and return the history.

    The initial weights are one of the candidates. The same call resumes an interrupted run.
    """
    run = TrainingRun(out, config, seed, workers)
    finetuning = _Finetuning(run, config, load_imitation_policy(config.policy))
    return run.train_or_resume(finetuning.metadata.config, finetuning.make_training_spec)


def load_imitation_policy(source: str) -> ImitationPolicy:
    policy = load_policy(source)
    if not isinstance(policy, ImitationPolicy):
        raise ValueError(f"{source} is a policy for {policy.env_id}, not one from `touchgym usb train`")
    return policy


class _Finetuning:
    """Construction validates the run and writes nothing. `make_training_spec` loads the episodes."""

    def __init__(self, run: TrainingRun, config: PolicyFinetuningConfig, policy: ImitationPolicy) -> None:
        self._run = run
        self._config = config
        self._policy = policy
        self._episodes = describe_episodes(config, policy)
        target = self._episodes.target
        if config.corrections or config.validation_score == "success":
            resolve_env_kwargs(target.env_id, target.env_kwargs)  # rejects recordings whose env cannot be simulated
        if config.validation_score == "loss" and target.episodes is not None:
            split_episodes(target.episodes)  # rejects a single episode
        if config.frozen == "head" and not policy.network.get_encoders():
            raise ValueError(f"{config.policy} has no image encoder, so frozen = 'head' leaves nothing to train")

        inherited_config = {key: policy.metadata.config[key] for key in INHERITED_CONFIG_KEYS}
        # `target_env` holds the values of a domain's file, so that a run is not resumed after that file has changed.
        run_config = asdict(config) | inherited_config | {"target_env": target.env_kwargs, "seed": run.seed}
        self.metadata = replace(make_policy_metadata(target, run_config), env_kwargs=self._episodes.policy_env_kwargs)
        self._augmentation = overrides.override_config(AugmentationConfig(), inherited_config["augmentation"])
        self._correction_steps = _schedule_corrections(config)
        self._unloaded_correction_steps = list(self._correction_steps)

    def make_training_spec(self, stack: ExitStack) -> training_loop.TrainingSpec:
        config = self._config
        split = self._collect_target_episodes()
        target_config = self._initialize_model(split.training)
        self.metadata = replace(self.metadata, config=self.metadata.config | {"model": asdict(target_config)})
        self._target_dataset = stack.enter_context(self._open_dataset(split.training, target_config))
        self._held_out_dataset = stack.enter_context(self._open_dataset(split.held_out, target_config))
        source_episodes = self._collect_source_episodes()
        self._source_dataset = stack.enter_context(self._open_dataset(source_episodes, self._policy.config))
        evenly_spaced_steps = training_loop.space_steps_evenly(config.steps, VALIDATION_COUNT)
        return training_loop.TrainingSpec(
            self._model,
            self.metadata,
            config.steps,
            self._load_batch,
            compute_loss=self._compute_loss,
            validate=self._validate_and_correct,
            validation_steps={0, *evenly_spaced_steps, *self._correction_steps},
            prefetch=True,
            load_final_weights=self._load_best_weights,
        )

    def _collect_target_episodes(self) -> EpisodeSplit:
        run = self._run
        episodes = self._episodes.ensure_episodes(
            self._episodes.target, self._config.episodes, run.directory / "demonstrations", run.seed, run.worker_count
        )
        return split_episodes(episodes) if self._config.validation_score == "loss" else EpisodeSplit(episodes, [])

    def _collect_source_episodes(self) -> list[EpisodeMetadata]:
        if self._episodes.source is None:
            return []
        run = self._run
        directory = run.directory / "source-demonstrations"
        seed = Job(run.seed, self._config.steps + 1).seed  # that of no round of corrections
        return self._episodes.ensure_episodes(
            self._episodes.source, self._config.source_episodes, directory, seed, run.worker_count
        )

    def _initialize_model(self, episodes: Sequence[EpisodeMetadata]) -> PolicyConfig:
        """Create the model. Return the new policy's config, whose homographies are fitted to `episodes`."""
        config = self._config
        unwarped_config = replace(self._policy.config, homographies={})
        with self._open_dataset(episodes, unwarped_config) as dataset:
            training_loop.seed_torch(self._run.seed)
            self._model = create_initial_model(config, self._policy, dataset)
            if config.from_scratch:
                return unwarped_config
            if not (episodes and config.alignment_steps and unwarped_config.senses.cameras):
                return self._policy.config
            homographies = fit_homographies(self._model, dataset, config.alignment_steps, self._run.seed)
        return replace(unwarped_config, homographies=homographies)

    @contextmanager
    def _open_dataset(
        self, episodes: Sequence[EpisodeMetadata], config: PolicyConfig
    ) -> Iterator[DemonstrationDataset]:
        with closing(make_dataset(config, self._policy.env_id, self._run.directory)) as dataset:
            if episodes:
                dataset.add_episodes(episodes)
            yield dataset

    def _compute_loss(self, model: ImitationModel, batch: Batch) -> Tensor:
        for module in list_frozen_modules(self._config, model):
            module.eval()  # freezes its batch statistics
        return model.compute_loss(batch)

    def _load_batch(self, step: int, rng: np.random.Generator) -> Batch:
        while self._unloaded_correction_steps and self._unloaded_correction_steps[0] <= step:
            directory = self._get_checkpoint_path(self._unloaded_correction_steps.pop(0)).parent
            self._target_dataset.add_episodes(scan_episodes(directory))
        batch_size = self._config.optimiser.batch_size
        source_size = min(round(batch_size * self._config.source_fraction), batch_size - 1)
        target_batch = self._sample_batch(self._target_dataset, batch_size - source_size, rng)
        if not source_size:
            return target_batch
        source_batch = self._sample_batch(self._source_dataset, source_size, rng)
        return {name: torch.cat([tensor, source_batch[name]]) for name, tensor in target_batch.items()}

    def _sample_batch(self, dataset: DemonstrationDataset, size: int, rng: np.random.Generator) -> Batch:
        return load_training_batch(dataset, rng.integers(len(dataset), size=size), self._model, self._augmentation, rng)

    def _get_checkpoint_path(self, step: int) -> Path:
        return self._run.directory / f"step-{step}" / training_loop.FINAL_FILENAME

    def _validate_and_correct(self, eval_model: ImitationModel, step: int) -> dict[str, float]:
        """Save and score this step's candidate, and collect its corrections if a round is due."""
        config = self._config
        worker_count = self._run.worker_count
        env_kwargs = self._episodes.target.env_kwargs
        checkpoint_path = self._get_checkpoint_path(step)
        save_checkpoint(
            checkpoint_path, self.metadata, add_key_prefix("model", eval_model.state_dict()), overwrite=True
        )
        if step in self._correction_steps:
            collect_corrections(
                checkpoint_path,
                env_kwargs,
                self._episodes.collection_config.pace,
                config.corrected_episodes,
                Job(self._run.seed, step).seed,
                worker_count,
            )
        if config.validation_score == "loss":
            return {"loss": compute_held_out_loss(eval_model, self._held_out_dataset, config.optimiser.batch_size)}
        env_kwargs = env_kwargs | {"action_mode": "absolute"}  # recordings may have been made with relative actions
        return {"success": measure_success_rate(checkpoint_path, env_kwargs, config.validation_episodes, worker_count)}

    def _load_best_weights(self, history: History) -> Mapping[str, Tensor]:
        _, tensors = load_checkpoint(self._get_checkpoint_path(find_best_step(history)))
        return select_key_prefix("model", tensors)


def _schedule_corrections(config: PolicyFinetuningConfig) -> list[int]:
    """Return each round's number of completed steps. Without demonstrations, the first round precedes training."""
    has_demonstrations = config.demonstrations is not None or config.episodes > 0
    stage_count = config.corrections + has_demonstrations
    stage_starts = np.linspace(0, LAST_CORRECTION_FRACTION * config.steps, stage_count, endpoint=False)
    return np.ceil(stage_starts[int(has_demonstrations) :]).astype(int).tolist()
