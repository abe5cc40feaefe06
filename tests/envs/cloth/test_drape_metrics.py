import numpy as np
import pytest

from touchgym.envs.cloth.bank import load_bank
from touchgym.envs.cloth.drape_metrics import compute_max_stretch, compute_nearest_distances, has_self_intersection
from touchgym.envs.cloth.towel import Towel
from touchgym.envs.cloth.views import rotate_drape

TOWEL = Towel(mesh=13)
FLAT_VERTICES = np.column_stack([TOWEL.vertex_uvs, np.zeros(len(TOWEL.vertex_uvs))])


def test_max_stretch_equals_the_applied_strain():
    assert compute_max_stretch(TOWEL, FLAT_VERTICES * (1, 1.07, 1)) == pytest.approx(0.07)


def test_a_loop_self_intersects_but_a_plane_and_a_spiral_do_not():
    u, v = TOWEL.vertex_uvs.T
    angle = u / 0.3 * 8 - 4
    radius = 1 + angle / 10
    spiral = np.column_stack([radius * np.cos(angle), v, radius * np.sin(angle)])
    loop = np.column_stack([angle - 2 * np.sin(angle), v + angle / 99, np.cos(angle) + angle / 50])
    assert not has_self_intersection(TOWEL, FLAT_VERTICES)
    assert not has_self_intersection(TOWEL, spiral)
    assert has_self_intersection(TOWEL, loop)


def test_nearest_distance_is_invariant_to_yaw_and_reflection():
    drape, other_drape = load_bank("source", "train")[:2]
    mirrored = rotate_drape(drape * (-1, 1, 1), 1).reshape(27, 27, 3).transpose(1, 0, 2).reshape(-1, 3)
    distances = compute_nearest_distances(Towel(), np.array([drape, mirrored, other_drape]))
    assert distances[:2] == pytest.approx(0, abs=1e-6)
    assert distances[2] > 0.003
