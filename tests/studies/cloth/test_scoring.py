import gymnasium as gym
import numpy as np
import pytest
from helpers import CLOTH

import touchgym
from touchgym.config import overrides
from touchgym.data.external.labelled_points import LabelledImage
from touchgym.envs.cloth.options import GraspOptions
from touchgym.policies.affordance.settings import CropConfig
from touchgym.studies.cloth import training
from touchgym.studies.cloth.scoring import score_points, score_views
from touchgym.studies.cloth.views import ViewRequest, render_bank_views

VALIDATION_OPTIONS = GraspOptions(split="validation")


def test_scores_from_stored_views_equal_the_envs_success_rate():
    views = render_bank_views(VALIDATION_OPTIONS, ViewRequest(CropConfig()), max_drape_count=3)
    policy = touchgym.load_policy("cloth-affordance")
    policy.threshold = 0.3
    policy.look_behind = False
    env = gym.make(CLOTH, split="validation")
    outcomes = []
    for drape in np.flatnonzero(views.is_graspable.any(axis=1)):
        for turn in range(24):
            obs, _ = env.reset(options={"drape": drape, "turn": turn})
            policy.reset()
            terminated = truncated = False
            while not (terminated or truncated):
                obs, reward, terminated, truncated, _ = env.step(policy(obs))
            outcomes.append(reward)
    metrics = training.score_network(
        policy.network, overrides.override_config(policy.config, {"threshold": 0.3}), views
    )
    assert metrics["grasp_success"] == pytest.approx(np.mean(outcomes)) and 0.1 < np.mean(outcomes) < 1


def test_the_labels_score_perfectly_and_their_complement_scores_zero():
    views = render_bank_views(VALIDATION_OPTIONS, ViewRequest(CropConfig()), max_drape_count=3)
    labels = views.get_flattened("labels") / 255
    perfect = score_views(labels, views, 0.5, 0.5)
    assert perfect["grasp_success"] == perfect["precision@1"] == 1 >= perfect["precision@10"] >= perfect["precision@40"]
    assert not any(score_views(1 - labels, views, 0.5, 0.5).values())


def test_points_are_scored_by_accuracy_error_and_rank():
    scores = np.array([[0.9, 0.4, 0.4, 0.1]])
    image = LabelledImage(scores, {(0, 0): True, (0, 1): True, (0, 2): False, (0, 3): False})
    expected = {"accuracy": 0.75, "squared_error": (0.01 + 0.36 + 0.16 + 0.01) / 4, "roc_area": 3.5 / 4}
    assert score_points(lambda depth: depth, [image]) == pytest.approx(expected)
