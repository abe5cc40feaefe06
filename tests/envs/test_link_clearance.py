import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from touchgym.envs import link_clearance


def sample_capsules(rng, count):
    """Return random capsules, of which the first is a sphere and the next two are parallel."""
    capsules = np.column_stack([rng.uniform(-0.5, 0.5, (count, 6)), rng.uniform(0.01, 0.1, count)])
    capsules[0, 3:6] = capsules[0, :3]
    capsules[2, 3:6] = capsules[2, :3] + 0.5 * (capsules[1, 3:6] - capsules[1, :3])
    return capsules


def sample_axis(capsule):
    return np.linspace(capsule[:3], capsule[3:6], 500)


def test_capsule_clearances_match_dense_sampling():
    capsules = sample_capsules(np.random.default_rng(0), 12)
    expected = [[cdist(sample_axis(a), sample_axis(b)).min() - a[6] - b[6] for b in capsules] for a in capsules]
    assert link_clearance.compute_capsule_clearances(capsules, capsules) == pytest.approx(np.array(expected), abs=5e-4)


def test_box_clearances_match_dense_sampling_and_are_negative_inside():
    capsules = sample_capsules(np.random.default_rng(1), 40)
    box = np.array([-0.2, -0.1, -0.3, 0.1, 0.2, 0.0])
    axes = np.array([sample_axis(capsule) for capsule in capsules])
    distances = np.linalg.norm(axes - axes.clip(box[:3], box[3:]), axis=2).min(axis=1)
    signed_distances = link_clearance.compute_box_clearances(capsules, box[None])[:, 0] + capsules[:, 6]
    assert signed_distances.clip(0) == pytest.approx(distances, abs=5e-4)
    assert signed_distances.min() < -0.02
    assert link_clearance.compute_box_clearances(capsules, np.empty((0, 6))).shape == (40, 0)


def test_table_clearance_follows_the_lower_end_of_a_transformed_capsule():
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("y", 30, degrees=True).as_matrix()
    pose[2, 3] = 0.5
    capsules = link_clearance.transform_capsules(np.array([[0, 0, 0, 0.4, 0, 0, 0.05]]), pose)
    assert link_clearance.compute_table_clearances(capsules, table_height=0.1) == pytest.approx([0.15])


def test_wrong_shape_is_rejected():
    with pytest.raises(ValueError, match=r"boxes must have shape \(n, 6\)"):
        link_clearance.compute_box_clearances(np.zeros((1, 7)), np.zeros((1, 2, 3)))
