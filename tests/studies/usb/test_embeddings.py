import numpy as np
import pytest

from touchgym.studies.usb.embeddings import compute_knn_accuracy


def test_knn_accuracy_is_above_chance_only_for_different_distributions():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 40, 1, 4)) + 0.01 * rng.normal(size=(2, 40, 10, 4))  # frames are nearly equal
    assert compute_knn_accuracy(first, second) == pytest.approx(0.5, abs=0.15)
    assert compute_knn_accuracy(first, second + 5) == 1
