import numpy as np
import pytest
from scipy.spatial.distance import cdist

from touchgym.sim2real.backends.cloth_depth import _select_cloth_points


@pytest.mark.parametrize("sphere_count", [0, 40])
def test_selected_points_are_those_in_the_box_and_outside_every_sphere(sphere_count):
    rng = np.random.default_rng(0)
    rays = np.column_stack([np.indices((80, 80)).reshape(2, -1).T / 160 - 0.25, np.ones(6400)]).astype(np.float32)
    depth = (rng.normal(1, 0.003, 6400) * (rng.random(6400) > 0.1)).astype(np.float32)
    spheres = rng.uniform((-0.25, -0.25, 0.95, 0.01), (0.25, 0.25, 1.05, 0.06), (sphere_count, 4))
    low, high = np.array([-0.2, -0.3, 0.5]), np.array([0.3, 0.2, 1.5])
    points = depth[:, None] * rays
    is_cloth = ((low <= points) & (points <= high)).all(axis=1) & (cdist(points, spheres[:, :3]) > spheres[:, 3]).all(1)
    assert _select_cloth_points(depth, rays, np.zeros(3), low, high, spheres) == pytest.approx(points[is_cloth])
