import numpy as np
from scipy import ndimage

from touchgym.tactile import optics


def test_colour_kernel_matches_the_design_matrix():
    size = (40, 50)
    extent = (0.015, 0.02)
    rng = np.random.default_rng(0)
    depth = ndimage.gaussian_filter(rng.normal(0, 3e-3, size), 2).astype(np.float32)
    response = rng.normal(0, 10, (3, 10, 4)).astype(np.float32)
    design = optics.build_design_matrix(depth, extent, np.ones(size, bool))
    expected = np.clip(128 + design @ response.reshape(3, -1).T, 0, 255).reshape(*size, 3)
    assert expected.std() > 5
    image = optics.render_gel_rgb(depth, extent, np.full((*size, 3), 128, np.uint8), response)
    np.testing.assert_allclose(image[1:-1, 1:-1], expected[1:-1, 1:-1], atol=0.51)
