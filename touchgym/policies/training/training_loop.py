"""The training loop that every model uses, with checkpoints, resumption and validation."""

import math
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from touchgym.cluster.jobs import resolve_worker_count, show_progress
from touchgym.errors import TrainingDiverged
from touchgym.policies.checkpoints import CheckpointMetadata, add_key_prefix, load_checkpoint, save_checkpoint
from touchgym.policies.training.prefetch import prefetch_batches
from touchgym.policies.training.settings import OptimizerConfig
from touchgym.policies.training.state import Batch, History, TrainingState
from touchgym.storage import formats

FINAL_FILENAME = "policy.safetensors"
RESUME_FILENAME = "last.safetensors"
HISTORY_FILENAME = "training.json"
SAVE_SECONDS = 20.0
MAX_SAVE_FRACTION = 0.02  # of the run's time; a model that is slow to save is saved less often
LOG_STEPS = 20
MAX_LOADER_THREADS = 8
MAX_RETAINED_BLOCK_BYTES = 31 * 2**20  # glibc raises its mmap threshold up to 32 MiB


@dataclass(frozen=True)
class TrainingSpec:
    """The model, data and loss of one training run.

    All randomness must come from the generator that `load_batch` is given, or from torch's. Both are reseeded at each
    step, so a resumed run equals an uninterrupted one. Parameters without `requires_grad` are frozen.
    """

    model: nn.Module
    metadata: CheckpointMetadata
    step_count: int
    load_batch: Callable[[int, np.random.Generator], Batch]  # its first argument is the number of completed steps
    compute_loss: Callable[[Any, Batch], Tensor]  # its first argument is `model`
    validate: Callable[[Any, int], dict[str, float]] = lambda model, step: {}
    validation_steps: Collection[int] = ()  # numbers of completed steps
    lr_multipliers: Mapping[Tensor, float] = field(default_factory=dict)  # of the learning rate, by parameter
    prefetch: bool = False  # on CUDA, in threads; `load_batch` must then use neither the model nor torch's generator
    # Returns the state dict for the final checkpoint. By default that holds the last weights.
    load_final_weights: Callable[[History], Mapping[str, Tensor]] | None = None


def space_steps_evenly(step_count: int, count: int) -> set[int]:
    """Return up to `count` evenly spaced step numbers, of which the last is `step_count`."""
    return {math.ceil(step_count * index / count) for index in range(1, count + 1)}


def seed_torch(*entropy: int) -> None:
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


def read_finished_history(directory: Path, final_filename: str = FINAL_FILENAME) -> History | None:
    """Return the history of the run in `directory`, or None if it has not finished."""
    if not (directory / final_filename).exists():
        return None
    return formats.read_json(directory / HISTORY_FILENAME, formats.TRAINING)


def train_model(
    spec: TrainingSpec,
    optimizer_config: OptimizerConfig,
    directory: Path,
    seed: int,
    final_filename: str = FINAL_FILENAME,
) -> History:
    """Train into `directory`, which the caller has locked, resuming from its last checkpoint if it has one.

    Return the history: each validation, and the seconds spent on data, on steps and on validating.
    """
    _raise_allocator_thresholds()
    state = TrainingState(spec.model, spec.compute_loss, optimizer_config, spec.lr_multipliers)
    resume_path = directory / RESUME_FILENAME
    if resume_path.exists():
        _, tensors = load_checkpoint(resume_path)
        state.load_tensors(tensors)
    purge_step = state.global_step + 1 if state.global_step else None
    with closing(SummaryWriter(str(directory / "tensorboard"), purge_step=purge_step)) as writer:
        _TrainingLoop(spec, state, resume_path, seed, writer).run_to_end()
    formats.write_json(directory / HISTORY_FILENAME, formats.TRAINING, state.history, overwrite=True)
    weights = spec.load_final_weights(state.history) if spec.load_final_weights else state.eval_model.state_dict()
    save_checkpoint(directory / final_filename, spec.metadata, add_key_prefix("model", weights))
    resume_path.unlink(missing_ok=True)
    return state.history


def _raise_allocator_thresholds() -> None:
    """Free one large block, after which glibc reuses smaller ones. Otherwise each step page-faults its activations."""
    np.empty(MAX_RETAINED_BLOCK_BYTES, np.uint8)


class _TrainingLoop:
    """Losses are read from the device in groups, and always before the weights are saved, validated or used."""

    def __init__(
        self, spec: TrainingSpec, state: TrainingState, resume_path: Path, seed: int, writer: SummaryWriter
    ) -> None:
        self._spec = spec
        self._state = state
        self._resume_path = resume_path
        self._seed = seed
        self._writer = writer
        self._next_save_time = -math.inf
        self._unchecked_losses: list[Tensor] = []
        self._unlogged_losses: list[float] = []

    def run_to_end(self) -> None:
        spec = self._spec
        state = self._state
        # A validation may add data, so no batch is loaded early across one.
        boundaries = sorted(
            step for step in {*spec.validation_steps, spec.step_count} if state.global_step < step <= spec.step_count
        )
        with show_progress("Training", spec.step_count, state.global_step) as advance_progress:
            self._validate_if_due()
            for boundary in boundaries:
                with closing(self._iterate_batches(range(state.global_step, boundary))) as batches:
                    while state.global_step < boundary:
                        self._save_if_due()
                        self._run_step(batches)
                        advance_progress()
                self._check_losses()
                self._validate_if_due()

    def _run_step(self, batches: Iterator[Batch]) -> None:
        spec = self._spec
        state = self._state
        seed_torch(self._seed, state.global_step)
        with self._time_stage("data"):
            batch = next(batches)
        with self._time_stage("steps"):
            self._unchecked_losses.append(state.run_step(batch, spec.step_count))
        is_log_step = state.global_step % LOG_STEPS == 0 or state.global_step == spec.step_count
        if is_log_step or not spec.prefetch:  # otherwise the next batch may run the model, even on a robot
            self._check_losses()
        if is_log_step:
            self._writer.add_scalar("loss", np.mean(self._unlogged_losses), state.global_step)
            self._unlogged_losses.clear()

    def _iterate_batches(self, steps: range) -> Generator[Batch, None, None]:
        # On a CPU, a loader thread competes with torch for the cores and the GIL, which costs more than it saves.
        if not self._spec.prefetch or self._state.device.type != "cuda":
            return (self._load_batch(step) for step in steps)
        spare_core_count = resolve_worker_count(None) - 1
        return prefetch_batches(self._load_batch, steps, min(max(spare_core_count, 1), MAX_LOADER_THREADS))

    def _load_batch(self, step: int) -> Batch:
        batch = self._spec.load_batch(step, np.random.default_rng([self._seed, step]))
        if self._state.device.type != "cuda":
            return batch
        with torch.cuda.device(self._state.device):
            return {name: tensor.pin_memory() for name, tensor in batch.items()}

    def _check_losses(self) -> None:
        if not self._unchecked_losses:
            return
        with self._time_stage("steps"):
            losses = torch.stack(self._unchecked_losses).tolist()
        self._unchecked_losses.clear()
        for step, loss in enumerate(losses, self._state.global_step - len(losses) + 1):
            if not math.isfinite(loss):
                raise TrainingDiverged(
                    f"the loss or its gradient became NaN or infinite at step {step}; the last good checkpoint is "
                    f"{self._resume_path}. Try a lower optimiser.learning_rate, in another --out"
                )
        self._unlogged_losses += losses

    def _save_if_due(self) -> None:
        if time.monotonic() < self._next_save_time:
            return
        self._check_losses()
        start_time = time.monotonic()
        save_checkpoint(self._resume_path, self._spec.metadata, self._state.get_tensors(), overwrite=True)
        end_time = time.monotonic()
        self._next_save_time = end_time + max(SAVE_SECONDS, (end_time - start_time) / MAX_SAVE_FRACTION)

    def _validate_if_due(self) -> None:
        step = self._state.global_step
        validations = self._state.history["validation"]
        if step not in self._spec.validation_steps or any(validation["step"] == step for validation in validations):
            return
        with self._time_stage("validation"):
            scores = self._spec.validate(self._state.eval_model.eval(), step)
        validations.append({"step": step, **scores})
        for name, score in scores.items():
            self._writer.add_scalar(f"validation/{name}", score, step)

    @contextmanager
    def _time_stage(self, stage: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self._state.history["seconds"][stage] += time.perf_counter() - start_time
