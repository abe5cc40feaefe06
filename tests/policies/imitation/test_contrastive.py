import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from touchgym.policies.imitation.contrastive import compute_clip_loss, get_min_episode_steps, sample_spaced_rows
from touchgym.policies.imitation.settings import PretrainingConfig


def test_the_clip_loss_is_the_usb_papers_equation():
    logits = np.random.default_rng(0).normal(size=(3, 2, 7, 7))
    expected = -sum(
        math.log(matrix[index, index] / matrix[index].sum()) + math.log(matrix[index, index] / matrix[:, index].sum())
        for camera_matrices in np.exp(logits)
        for matrix in camera_matrices
        for index in range(7)
    )
    trajectory_count = logits.shape[1]
    assert compute_clip_loss(torch.tensor(logits)).item() == pytest.approx(expected / (2 * 7) / trajectory_count)


@given(st.lists(st.integers(0, 60), min_size=1, max_size=5), st.integers(2, 7), st.integers(1, 12))
def test_samples_lie_in_one_episode_and_keep_their_spacing(extra_step_counts, samples, spacing):
    config = PretrainingConfig(samples=samples, spacing=spacing)
    episode_starts = np.cumsum([0] + [get_min_episode_steps(config) + extra_steps for extra_steps in extra_step_counts])
    rows = sample_spaced_rows(episode_starts, 50, config, np.random.default_rng(0))
    episodes = np.searchsorted(episode_starts, rows, "right")
    assert (np.diff(rows) >= spacing).all()
    assert (episodes == episodes[:, :1]).all()
    assert rows.max() < episode_starts[-1]
