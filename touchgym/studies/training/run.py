"""The steps that every training command shares: validate the arguments, lock the run directory, train or resume."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from touchgym.cluster.jobs import resolve_worker_count
from touchgym.config import validation
from touchgym.policies.training import training_loop
from touchgym.policies.training.device import resolve_device
from touchgym.storage.run_directory import prepare_run_directory
from touchgym.studies.training.inputs import AnyTrainingConfig, hash_training_inputs

# Loads the data and creates the model. Resources that it enters into the stack stay open until training ends.
SpecFactory = Callable[[ExitStack], training_loop.TrainingSpec]


class TrainingRun:
    """Construction validates the arguments and writes nothing."""

    def __init__(
        self, out: str | os.PathLike[str], config: AnyTrainingConfig, seed: int, workers: int | None = None
    ) -> None:
        self.directory = Path(out)
        self.worker_count = resolve_worker_count(workers)
        self.seed = validation.validate_int("seed", seed, 0)
        self._config = config
        resolve_device(config.optimiser.device)

    def train_or_resume(
        self,
        run_config: Mapping[str, object],
        make_spec: SpecFactory,
        checkpoint_name: str = training_loop.FINAL_FILENAME,
    ) -> training_loop.History:
        """Train until `checkpoint_name` exists, and return the history. A finished run does not call `make_spec`.

        Raise FileExistsError if the directory is locked, or holds another `run_config` or a run on other inputs.
        """
        input_hashes = hash_training_inputs(self._config)
        with prepare_run_directory(self.directory, run_config, input_hashes), ExitStack() as stack:
            if history := training_loop.read_finished_history(self.directory, checkpoint_name):
                return history
            spec = make_spec(stack)
            return training_loop.train_model(spec, self._config.optimiser, self.directory, self.seed, checkpoint_name)
