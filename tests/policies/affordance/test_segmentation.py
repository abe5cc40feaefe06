import numpy as np

from touchgym.policies.affordance.segmentation import INNER_EDGE, OUTER_EDGE, PARTS, label_cloth_parts, score_edges


def test_parts_are_bands_along_the_towels_boundary():
    points = np.array([(0.29, 0.01), (0.15, 0.295), (0.02, 0.15), (0.15, 0.15), (0.0, 0.15)])
    parts = label_cloth_parts(points, np.array([1, 1, 1, 1, 0], bool), (0.3, 0.3))
    assert [PARTS[part] for part in parts] == ["corner", "outer edge", "inner edge", "other", "other"]


def test_the_highest_scoring_edge_points_right_is_parallel_to_the_fingers_and_is_unobstructed():
    parts = np.zeros((64, 64), int)
    depth = np.zeros((64, 64), np.float32)
    parts[:, 26:33] = INNER_EDGE
    parts[:, 33:40] = OUTER_EDGE
    depth[:, :40] = 0.3
    probabilities = np.eye(len(PARTS), dtype=np.float32)[parts].transpose(2, 0, 1)
    scores = score_edges(probabilities, depth)
    assert scores[32, 37] > 0.95 and not scores[:, :33].any()
    assert score_edges(probabilities[..., ::-1], depth[:, ::-1].copy()).max() < 0.05
    assert score_edges(probabilities, depth + (depth > 0) * np.arange(64, dtype=np.float32) * 0.006)[32, 37] < 0.5
    for distance, is_clear in ((0.31, False), (0.4, True)):
        depth[:, 50:56] = distance
        assert (score_edges(probabilities, depth)[32, 37] > 0.95) == is_clear
