"""The cells of USB studies: collection, pretraining, and training with evaluation."""

from dataclasses import fields, replace
from typing import TypeVar

from touchgym.policies.imitation.settings import ImitationConfig, PretrainingConfig
from touchgym.studies.runner.cell_configs import (
    CollectionCellConfig,
    EvaluationConfig,
    ImitationCellConfig,
    PretrainingCellConfig,
)
from touchgym.studies.runner.evaluation_cells import run_evaluation
from touchgym.studies.runner.experiments import CellContext, Result
from touchgym.studies.usb.dataset_source import ensure_demonstrations, find_dataset_source
from touchgym.studies.usb.embeddings import compare_embeddings
from touchgym.studies.usb.imitation import train_imitation
from touchgym.studies.usb.pretraining import pretrain_encoders

IMAGE_FILENAME = "embeddings.png"
DEFAULT_EMBEDDED_EPISODE_COUNT = 12  # of each group in the t-SNE plot

BaseConfig = TypeVar("BaseConfig", ImitationConfig, PretrainingConfig)


def run_collection(config: CollectionCellConfig, context: CellContext) -> Result:
    source = find_dataset_source(None, config.collecting, config.senses)
    episodes = ensure_demonstrations(source, config.collecting, context.output_directory, context.seed, workers=1)
    mean_step_count = sum(episode.step_count for episode in episodes) / len(episodes)
    return Result(metrics={"demonstrations": len(episodes), "mean steps": mean_step_count})


def run_pretraining(config: PretrainingCellConfig, context: CellContext) -> Result:
    directory = context.output_directory
    history = pretrain_encoders(directory, _drop_test_config(config, PretrainingConfig), seed=context.seed, workers=1)
    learning_curve = history["validation"]
    knn_accuracies = compare_embeddings(
        directory,
        config.test.env,
        episode_count=config.test.episodes or DEFAULT_EMBEDDED_EPISODE_COUNT,
        seed=context.seed + context.first_seed,
        image_path=directory / IMAGE_FILENAME,
    )
    scores = {name: value for name, value in learning_curve[-1].items() if name != "step"} | knn_accuracies
    return Result(scores=scores, learning_curve=learning_curve, curve_x_key="step", image_filename=IMAGE_FILENAME)


def run_training(config: ImitationCellConfig, context: CellContext) -> Result:
    directory = context.output_directory
    history = train_imitation(directory, _drop_test_config(config, ImitationConfig), seed=context.seed, workers=1)
    evaluation_config = EvaluationConfig(str(directory), env=config.test.env, episodes=config.test.episodes)
    result = run_evaluation(evaluation_config, context)
    return replace(result, metrics=result.metrics | {"seconds of training": sum(history["seconds"].values())})


def _drop_test_config(config: BaseConfig, base_class: type[BaseConfig]) -> BaseConfig:
    """Return a cell's `config` as an instance of `base_class`, which has no `test` field."""
    return base_class(**{field.name: getattr(config, field.name) for field in fields(base_class)})
