"""The experiments that a study's cell can run. Each has presets, and a function from a config to a `Result`."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import load_env_creator

from touchgym.config import overrides, validation
from touchgym.plugins.user_code import REFERENCE, import_reference
from touchgym.policies.affordance.settings import FINETUNING_PRESETS, TRAINING_PRESETS, FinetuningConfig, TrainingConfig
from touchgym.policies.imitation.settings import (
    ACT_PRESETS,
    DIFFUSION_PRESETS,
    PRETRAINING_PRESETS,
    ImitationConfig,
    PretrainingConfig,
)
from touchgym.storage.hashing import hash_file
from touchgym.studies.rollout.env_config import convert_to_json
from touchgym.studies.rollout.seeding import seed_global_generators
from touchgym.studies.runner.cell_configs import (
    CellConfig,
    CollectionCellConfig,
    EvaluationConfig,
    FinetuningCellConfig,
    FunctionCellConfig,
    ImitationCellConfig,
    PretrainingCellConfig,
    ScoringConfig,
    SlidingConfig,
    ZeroShotCellConfig,
)
from touchgym.studies.usb.transfer.settings import PolicyFinetuningConfig


@dataclass(frozen=True)
class Result:
    """The result of one cell with one seed. Every field must be serializable as JSON."""

    scores: dict[str, float] = field(default_factory=dict)
    """Quality measures from 0 to 1, reported as percentages with intervals over seeds."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Any other numbers, reported as means over seeds."""
    successes: list[bool | None] = field(default_factory=list)
    """The outcome of each evaluation episode, for claims. None excludes an episode in which success is impossible."""
    learning_curve: list[dict[str, float]] = field(default_factory=list)
    """For each validation during training: `curve_x_key` and every key of `scores`."""
    curve_x_key: str = ""
    """The key in `learning_curve` that is its x axis, such as "step"."""
    image_filename: str = ""
    """A PNG file in the cell's output directory, to embed in the report."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the report."""
    episode_metrics: dict[str, list[float]] = field(default_factory=dict)
    """By name, one number for each evaluation episode, for a claim's `lower_metric`."""


@dataclass(frozen=True)
class CellContext:
    """The second argument of a cell's function."""

    seed: int
    """One of the study's `seeds`, for training."""
    first_seed: int
    """The seed of the first evaluation episode."""
    output_directory: Path
    """An existing directory that belongs to this cell and seed."""


CellFunction = Callable[[CellConfig, CellContext], Result]


@dataclass(frozen=True)
class Experiment:
    presets: Mapping[str, CellConfig]
    entry_point: str  # imported only by the process that runs it
    depends_on_seed: bool = True  # if False, it runs once for any number of seeds

    def make_config(self, values: Mapping[str, object]) -> CellConfig:
        return overrides.load_preset(self.presets, values)

    def override_config(self, config: CellConfig, values: Mapping[str, object]) -> CellConfig:
        return overrides.override_config(config, values)

    def load_function(self) -> CellFunction:
        return load_env_creator(self.entry_point)  # type: ignore[return-value]

    def hash_inputs(self, config: CellConfig) -> dict[str, str]:
        """Hash the inputs that `config` selects by searching a directory, which a new file can therefore change."""
        if isinstance(
            config, TrainingConfig | FinetuningConfig | ImitationConfig | PretrainingConfig | PolicyFinetuningConfig
        ):
            from touchgym.studies.training.inputs import hash_training_inputs

            return hash_training_inputs(config)
        if isinstance(config, EvaluationConfig) and config.policy.endswith(".zip"):
            from touchgym.policies.sb3.model_files import find_statistics_file, read_zoo_run

            model_path = Path(config.policy)
            statistics_path = find_statistics_file(model_path, read_zoo_run(model_path.parent))
            return {} if statistics_path is None else {"VecNormalize statistics": hash_file(statistics_path)}
        return {}


@dataclass(frozen=True)
class FunctionExperiment(Experiment):
    """A user's `function(settings, context)`, which returns a `Result`, or a mapping from names to numbers."""

    def make_config(self, values: Mapping[str, object]) -> CellConfig:
        return FunctionCellConfig(dict(values))

    def override_config(self, config: CellConfig, values: Mapping[str, object]) -> CellConfig:
        assert isinstance(config, FunctionCellConfig)
        return FunctionCellConfig(overrides.merge_tables(config.settings, values))

    def load_function(self) -> CellFunction:
        return partial(self._call_function, import_reference(self.entry_point))  # type: ignore[arg-type]

    def _call_function(self, function: Callable[..., object], config: CellConfig, context: CellContext) -> Result:
        with seed_global_generators(context.seed):
            result = function(asdict(config)["settings"], context)
        if isinstance(result, Mapping):
            result = Result(metrics=dict(result))
        if not isinstance(result, Result):
            raise ValueError(f"{self.entry_point} must return a Result or a dict of numbers, not {result!r:.60}")
        fields: dict[str, Any] = convert_to_json(asdict(result))  # converts NumPy's scalars and arrays
        episode_items = [(name, value) for name, values in fields["episode_metrics"].items() for value in values]
        for name, value in [*fields["metrics"].items(), *fields["scores"].items(), *episode_items]:
            if not isinstance(value, Real):
                raise ValueError(f"{self.entry_point} returned {name}={value!r:.60}, which is not a number")
        if any(success not in (True, False, None) for success in fields["successes"]):
            raise ValueError(f"{self.entry_point} returned successes that are not all True, False or None")
        return Result(**fields)


EXPERIMENTS = {
    "eval": Experiment(
        {"default": EvaluationConfig()},
        "touchgym.studies.runner.evaluation_cells:run_evaluation",
        depends_on_seed=False,
    ),
    "cloth-score": Experiment(
        {"default": ScoringConfig()}, "touchgym.studies.cloth.experiments:run_scoring", depends_on_seed=False
    ),
    "cloth-train": Experiment(TRAINING_PRESETS, "touchgym.studies.cloth.experiments:run_training"),
    "cloth-finetune": Experiment(FINETUNING_PRESETS, "touchgym.studies.cloth.experiments:run_finetuning"),
    "cloth-slide": Experiment(
        {"default": SlidingConfig()}, "touchgym.studies.runner.evaluation_cells:run_sliding", depends_on_seed=False
    ),
    "usb-collect": Experiment({"default": CollectionCellConfig()}, "touchgym.studies.usb.experiments:run_collection"),
    "usb-pretrain": Experiment(
        {size: PretrainingCellConfig(**vars(config)) for size, config in PRETRAINING_PRESETS.items()},
        "touchgym.studies.usb.experiments:run_pretraining",
    ),
    "usb-train": Experiment(
        {
            f"{config.model.method}-{size}": ImitationCellConfig(**vars(config))
            for size, config in (*ACT_PRESETS.items(), *DIFFUSION_PRESETS.items())
        },
        "touchgym.studies.usb.experiments:run_training",
    ),
    "usb-finetune": Experiment({"small": FinetuningCellConfig()}, "touchgym.studies.usb.transfer.cells:run_finetuning"),
    "usb-zero-shot": Experiment(
        {"default": ZeroShotCellConfig()}, "touchgym.studies.usb.transfer.cells:run_zero_shot", depends_on_seed=False
    ),
}


def get_experiment(run: str) -> Experiment:
    """Return the experiment for `run`: a key of `EXPERIMENTS`, or a function as "file.py:name" or "module:name"."""
    if isinstance(run, str) and REFERENCE.fullmatch(run):
        return FunctionExperiment({}, run)
    return EXPERIMENTS[validation.validate_choice("run", run, EXPERIMENTS)]
