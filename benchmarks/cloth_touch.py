"""The shipped tactile networks: their errors on held-out samples, and the classifier against geometric labels."""

import gymnasium as gym
import numpy as np
import torch
from recording import save_results, summarize_proportion

import touchgym  # noqa: F401  (registers the envs)
from touchgym.data.grasp_actions import grasp_action
from touchgym.envs.cloth.labels import SUCCESS_THRESHOLD
from touchgym.policies.touch.perception import Perception
from touchgym.specs.cloth_gripper import GRASP_CLASSES
from touchgym.specs.tactile_samples import EDGE_CLASS_INDEX, SATURATION_DEPTH
from touchgym.studies.cloth.tactile_samples import simulate_tactile_samples

SAMPLE_COUNT = 1500
SAMPLE_SEED = 1000
VIEW_COUNT = 500


def score_held_out_samples(network_name: str) -> dict[str, object]:
    samples = simulate_tactile_samples(network_name, SAMPLE_COUNT, (90, 120), SAMPLE_SEED, workers=1)
    perception = Perception(network_name)
    depth_sequences = SATURATION_DEPTH * samples.depth.astype(np.float32)
    if network_name == "grasp":
        return score_classes([perception.classify_grasp(frames) for frames in depth_sequences], samples.classes)
    estimates = [perception.edge(frames[0]) for frames in depth_sequences]
    edge_poses = np.array([(offset, angle) for _, offset, angle in estimates])
    errors = (edge_poses - samples.edges)[samples.classes == EDGE_CLASS_INDEX]
    rms_errors = np.sqrt(np.mean(errors**2, axis=0)) * (1000, 180 / np.pi)
    class_scores = score_classes([class_name for class_name, _, _ in estimates], samples.classes)
    return class_scores | {"rms mm and degrees": rms_errors.round(2).tolist()}


def score_classes(predicted_names: list[str], true_classes: np.ndarray) -> dict[str, object]:
    predicted_classes = np.array([GRASP_CLASSES.index(name) for name in predicted_names])
    correct_count = int(np.sum(predicted_classes == true_classes))
    binary_correct_count = int(np.sum((predicted_classes == EDGE_CLASS_INDEX) == (true_classes == EDGE_CLASS_INDEX)))
    return {
        "classes": summarize_proportion(correct_count, len(true_classes)),
        "edge against the rest": summarize_proportion(binary_correct_count, len(true_classes)),
    }


def measure_label_agreement() -> dict[str, object]:
    """Classify one geometrically valid and one invalid reachable pixel in each view of the test drapes."""
    classify = Perception("grasp").edge_confidence
    env = gym.make("touchgym/ClothEdgeGrasp-v0", split="test", max_attempts=None, privileged=True, judge=classify)
    rng = np.random.default_rng(0)
    valid_outcomes: list[bool] = []
    invalid_outcomes: list[bool] = []
    for seed in range(VIEW_COUNT):
        obs, _ = env.reset(seed=seed)
        is_valid = obs["affordance"] >= SUCCESS_THRESHOLD
        for mask, outcomes in ((is_valid, valid_outcomes), (~is_valid, invalid_outcomes)):
            pixels = np.argwhere(mask & (obs["reach_mask"] > 0))
            if len(pixels):
                row, column = rng.choice(pixels)
                *_, info = env.step(grasp_action(row, column, obs["depth"].shape))
                outcomes.append(info["is_success"])
    return {
        "valid, and felt as an edge": summarize_proportion(sum(valid_outcomes), len(valid_outcomes)),
        "invalid, and not felt as one": summarize_proportion(invalid_outcomes.count(False), len(invalid_outcomes)),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    results = {name: score_held_out_samples(name) for name in ("edge", "grasp")}
    results["agreement"] = measure_label_agreement()
    save_results(__file__, results)
