"""A study cell can run your own function, for each grid point and seed, in worker processes or on a cluster."""

import tempfile
from pathlib import Path

import numpy as np

from touchgym.studies.evaluation import evaluate
from touchgym.studies.runner import run_study
from touchgym.studies.runner.experiments import CellContext, Result

STUDY_TOML = f"""
title = "Does a pole need damping?"
run = '{Path(__file__).resolve()}:run_cell'
seeds = [0, 1]
first_seed = 10000
grid.damping = [0.0, 1.0]
"""


def run_cell(settings: dict, context: CellContext) -> Result:
    gain = np.random.default_rng(context.seed).uniform(0.5, 1.5)  # a placeholder for training

    def balance_pole(obs: np.ndarray) -> int:
        return int(gain * obs[2] + settings["damping"] * obs[3] > 0)

    env_options = {"max_episode_steps": 100}
    results = evaluate(
        balance_pole, "CartPole-v1", env=env_options, episodes=10, first_seed=context.first_seed, workers=1
    )
    successes = [episode.outcome == "timeout" for episode in results.trials[0]]  # the pole stayed up
    return Result(metrics=results.metrics, successes=successes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        study_path = Path(directory, "study.toml")
        study_path.write_text(STUDY_TOML, encoding="utf-8")
        report = run_study(study_path, Path(directory, "results"), workers=1)
    print(*report.notes, sep="\n")
    report.show()
