import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from touchgym.policies.affordance.crops import DepthCrop
from touchgym.policies.affordance.settings import CropConfig


@given(
    st.integers(0, 2**32),
    st.sampled_from([CropConfig(), CropConfig((1, 1), (224, 224)), CropConfig((0.6, 0.3), (96, 48))]),
)
def test_cropping_pasting_and_pixel_conversion_agree_at_any_camera_distance(seed, crop_config):
    rng = np.random.default_rng(seed)
    depth = np.zeros((256, 256), np.float32)
    top = rng.integers(0, 150)
    left = rng.integers(0, 220)
    depth[top : top + 100, left : left + 36] = rng.uniform(0.6, 0.7, (100, 36))
    crop = DepthCrop(depth, crop_config)
    pixel = (top + 40, left + 30)
    row, column = (crop.crop_image(index)[crop.to_crop_pixel(pixel)] for index in np.indices(depth.shape))
    assert abs(row - pixel[0]) <= 1 and abs(column - pixel[1]) <= 1
    peak = np.zeros(crop_config.size, np.float32)
    peak[crop.to_crop_pixel(pixel)] = 1
    pasted = crop.paste_scores(peak)
    assert np.abs(np.argwhere(pasted == pasted.max())[0] - pixel).max() <= 1
    assert ((crop.nearness > 0) == (crop.crop_image(depth) > 0)).all()
    assert DepthCrop(depth + 0.3 * (depth > 0), crop_config).nearness == pytest.approx(crop.nearness, abs=2e-3)


def test_an_image_without_cloth_gives_an_empty_crop():
    assert not DepthCrop(np.zeros((256, 256), np.float32), CropConfig()).nearness.any()
