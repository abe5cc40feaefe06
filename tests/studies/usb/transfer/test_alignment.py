from dataclasses import replace

import cv2
import gymnasium as gym
import numpy as np
import pytest
import torch

import touchgym
from touchgym.data.episodes import load_episode, save_episode
from touchgym.policies.imitation.alignment import warp_images
from touchgym.studies.collect import collect
from touchgym.studies.usb.transfer.finetuning import finetune_policy
from touchgym.studies.usb.transfer.settings import PolicyFinetuningConfig

SHIFT_PIXELS = 4


def test_a_warp_equals_opencvs():
    rng = np.random.default_rng(0)
    images = cv2.blur(rng.uniform(0, 255, (2 * 24, 40, 3)).astype(np.float32), (5, 5)).reshape(2, 1, 24, 40, 3)
    homography = np.eye(3) + rng.uniform(-0.1, 0.1, (3, 3))
    to_pixels = np.array([[20, 0, 19.5], [0, 12, 11.5], [0, 0, 1]])
    pixel_homography = to_pixels @ homography @ np.linalg.inv(to_pixels)
    warped = warp_images(torch.tensor(images), torch.tensor(homography, dtype=torch.float32))
    for image, actual in zip(images[:, 0], warped[:, 0], strict=True):
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        expected = cv2.warpPerspective(image, pixel_homography, (40, 24), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        np.testing.assert_allclose(actual, expected, atol=1.5)


def shift_camera(observations):
    """Move the image `SHIFT_PIXELS` to the right, and repeat its left column."""
    columns = np.maximum(np.arange(64) - SHIFT_PIXELS, 0)
    return observations | {"camera_wrist": observations["camera_wrist"][..., columns, :]}


def test_finetuning_undoes_a_shift_of_the_image_and_leaves_an_unmoved_camera_unwarped(tmp_path):
    source = touchgym.load_policy("connector-keyed")
    collect(source.env_id, "unmoved", 4, workers=1, **source.env_kwargs)
    (tmp_path / "shifted").mkdir()
    for path in (tmp_path / "unmoved").glob("*.hdf5"):
        episode = load_episode(path)
        save_episode(replace(episode, observations=shift_camera(episode.observations)), f"shifted/{path.name}")
    for name in ("unmoved", "shifted"):
        config = PolicyFinetuningConfig("connector-keyed", demonstrations=name, alignment_steps=40, steps=1)
        finetune_policy(f"{name}-run", config, workers=1)
    assert touchgym.load_policy("unmoved-run").config.homographies == {}

    aligned = touchgym.load_policy("shifted-run/step-0")
    x, y, w = np.reshape(aligned.config.homographies["wrist"], (3, 3)) @ (0, 0.5, 1)  # where the port appears
    assert (32 * x / w, 32 * y / w) == pytest.approx((SHIFT_PIXELS, 16), abs=1)
    obs, _ = gym.make(source.env_id, **source.env_kwargs).reset(seed=10_000)
    aligned_error, unaligned_error = (
        np.linalg.norm((policy(shift_camera(obs)) - source(obs))[:3]) for policy in (aligned, source)
    )
    assert aligned_error < unaligned_error / 3
