"""Each shipped policy on its first 20 test seeds, rehearsed and simulated.

Usage: python benchmarks/real_parity.py [TASK ...]
"""

import sys
import tempfile
from collections import Counter

import torch
from recording import save_results, summarize_proportion

from touchgym.policies.touch.perception import Perception
from touchgym.studies.evaluation import evaluate
from touchgym.studies.evaluation.evaluator import EpisodeResult, PolicyEvaluator
from touchgym.studies.robot.rehearsal import SHIPPED_POLICY_BY_TASK, rehearse_task
from touchgym.studies.rollout.env_config import EnvConfig

SEED_COUNT = 20
POLICY_OVERRIDES = {"cloth-unfold": "cloth-unfold-v1"}


def summarize_outcomes(episodes: list[EpisodeResult]) -> dict[str, object]:
    outcome_counts = Counter(episode.outcome for episode in episodes)
    return summarize_proportion(outcome_counts["success"], len(episodes)) | {"outcomes": outcome_counts}


def evaluate_in_simulation(task: str) -> dict[str, object]:
    if task == "cloth-unfold":
        return {}  # the benchmark protocol has it
    evaluation = evaluate(SHIPPED_POLICY_BY_TASK[task], episodes=SEED_COUNT, workers=1)
    results: dict[str, object] = {"simulated": summarize_outcomes(evaluation.trials[0])}
    if task == "cloth-grasp":  # in a lab, only the tactile classifier can score a grasp
        env_options = evaluation.env_kwargs | {"judge": Perception("grasp").edge_confidence}
        evaluator = PolicyEvaluator(SHIPPED_POLICY_BY_TASK[task], EnvConfig(evaluation.env_id, env_options))
        episodes = evaluator.run_episodes(range(SEED_COUNT), workers=1)
        results["simulated, judged by touch"] = summarize_outcomes(episodes)
    return results


def measure_task(task: str) -> None:
    """Save the task's results after each rehearsed episode, so that an interrupted run keeps them."""
    results = evaluate_in_simulation(task)
    episodes = []
    with tempfile.TemporaryDirectory() as directory:
        for episode in rehearse_task(task, directory, range(SEED_COUNT), POLICY_OVERRIDES.get(task)):
            episodes.append(episode)
            results["rehearsed"] = summarize_outcomes(episodes)
            save_results(__file__, {task: results}, merge=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for task in sys.argv[1:] or SHIPPED_POLICY_BY_TASK:
        measure_task(task)
