"""Fitting a homography for each camera to target episodes, by the loss of the unchanged policy.

A homography has 8 degrees of freedom, so a few episodes determine it, where they would overfit an encoder.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from touchgym.data.demonstrations import DemonstrationDataset
from touchgym.policies.imitation.alignment import warp_images
from touchgym.policies.imitation.model import ImitationModel, select_evenly_spaced_rows
from touchgym.policies.training.state import Batch
from touchgym.studies.rollout.seeding import seed_global_generators
from touchgym.studies.usb.imitation import load_training_batch

IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
BATCH_SIZE = 32
LEARNING_RATE = 0.02  # 1 is half of the image's size
SELECTION_ROW_COUNT = 256
MAX_LOSS_RATIO = 0.7  # a new homography is kept only if it lowers the loss to this fraction


def fit_homographies(
    model: ImitationModel, dataset: DemonstrationDataset, step_count: int, seed: int
) -> dict[str, tuple[float, ...]]:
    """Return `model.config.homographies`, refitted to the unwarped images of `dataset`. `model` is not changed."""
    stored_values = model.config.homographies
    initial = {name: torch.tensor(stored_values.get(name, IDENTITY)).view(3, 3) for name in model.config.senses.cameras}
    fitted = {name: homography.clone().requires_grad_() for name, homography in initial.items()}
    optimizer = torch.optim.Adam(fitted.values())
    rng = np.random.default_rng(seed)
    with seed_global_generators(seed):
        for step in range(step_count):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / step_count)
            batch = load_training_batch(dataset, rng.integers(len(dataset), size=BATCH_SIZE), model, None, rng)
            optimizer.zero_grad()
            _compute_warped_loss(model, batch, fitted).backward(inputs=list(fitted.values()))
            optimizer.step()

    batch = load_training_batch(dataset, select_evenly_spaced_rows(dataset, SELECTION_ROW_COUNT), model, None, rng)

    @torch.no_grad()
    def measure_loss(homographies: Mapping[str, Tensor]) -> float:
        with seed_global_generators(0):  # each candidate gets the same diffusion noise
            return _compute_warped_loss(model, batch, homographies).item()

    fitted_loss = measure_loss(fitted)
    return stored_values | {
        name: tuple(homography.flatten().tolist())
        for name, homography in fitted.items()
        if fitted_loss < MAX_LOSS_RATIO * measure_loss(fitted | {name: initial[name]})
    }


def _compute_warped_loss(model: ImitationModel, batch: Batch, homographies: Mapping[str, Tensor]) -> Tensor:
    images = {f"camera_{name}": warp_images(batch[f"camera_{name}"], matrix) for name, matrix in homographies.items()}
    return model.compute_loss({**batch, **images})
