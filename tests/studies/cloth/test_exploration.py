from itertools import groupby, islice

import gymnasium as gym
import numpy as np
import pytest
from helpers import CLOTH

import touchgym
from touchgym.policies.affordance.settings import ExplorationConfig
from touchgym.studies.cloth.exploration import generate_grasps


@pytest.mark.parametrize("choice", ["best", "random", "unsure"])
def test_only_reachable_pixels_above_the_minimum_are_tried_and_none_twice(choice):
    env = gym.make(CLOTH, max_attempts=None)
    affordance = touchgym.load_policy("cloth-affordance").affordance
    config = ExplorationConfig(choice, 0.4, each_view=2, each_hang=5)
    grasps = list(islice(generate_grasps(env, affordance, config, 0), 20))
    assert all(grasp.reach_mask[grasp.pixel] and affordance(grasp.depth)[grasp.pixel] >= 0.4 for grasp in grasps)
    assert max(len(list(hang)) for _, hang in groupby(grasps, lambda grasp: grasp.hang)) == 5
    for _, view in groupby(grasps, lambda grasp: (grasp.hang, grasp.turn)):
        first, *others = (grasp.pixel for grasp in view)
        assert len(others) <= 1 and all(np.abs(np.subtract(first, other)).max() > 8 for other in others)


def test_exploration_raises_if_no_pixel_reaches_the_minimum():
    with pytest.raises(ValueError, match=r"no reachable pixel passed exploring\.minimum"):
        next(generate_grasps(gym.make(CLOTH, image_size=(32, 32)), np.zeros_like, ExplorationConfig(), 0))
