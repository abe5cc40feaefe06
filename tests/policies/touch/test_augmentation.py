import numpy as np
import pytest
from tactile_images import make_half_plane

from touchgym.policies.touch.augmentation import augment_samples
from touchgym.policies.touch.settings import AugmentationConfig
from touchgym.specs.tactile_samples import TactileSamples


def test_augmentation_moves_the_label_with_the_edge():
    samples = TactileSamples(
        np.tile(make_half_plane(0.002, 0.4), (30, 1, 1, 1)), np.ones(30, int), np.tile([0.002, 0.4], (30, 1))
    )
    augmented = augment_samples(samples, AugmentationConfig(0, 0.1, 0.4), np.random.default_rng(0))
    assert augmented.edges.std(axis=0) == pytest.approx([0.0011, 0.23], rel=0.4)
    for depth, edge in zip(augmented.depth, augmented.edges, strict=True):
        assert np.abs(depth[0] - make_half_plane(*edge))[15:-15, 15:-15].mean() < 0.015
