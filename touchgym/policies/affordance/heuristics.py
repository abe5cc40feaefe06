"""Hand-written grasp policies, as baselines. They need no torch."""

import math
import zlib
from dataclasses import dataclass

import numpy as np

from touchgym.policies.affordance.turning import Scorer, TurningPolicy

SILHOUETTE_INSET = 2  # pixels


def _score_randomly(depth: np.ndarray, reach_mask: np.ndarray) -> np.ndarray:
    """The seed is a hash of `depth`, so that an episode does not depend on earlier episodes."""
    return np.random.default_rng(zlib.crc32(depth.tobytes())).uniform(0.5, 1, depth.shape)


def _score_silhouette(depth: np.ndarray, reach_mask: np.ndarray) -> np.ndarray:
    """Return scores that peak just inside the right silhouette, at the middle row of `reach_mask`."""
    rows, columns = np.ogrid[: len(depth), : depth.shape[1]]
    reachable_rows = np.flatnonzero(reach_mask.any(axis=1))
    if not len(reachable_rows):
        return np.zeros(depth.shape)
    rightmost_columns = (reach_mask * columns).max(axis=1, keepdims=True)
    column_distances = np.abs(columns - (rightmost_columns - SILHOUETTE_INSET))
    row_distances = np.abs(rows - reachable_rows.mean()) / len(reachable_rows)
    return 1 / (1 + column_distances + row_distances)


def _score_widest_view(depth: np.ndarray, reach_mask: np.ndarray) -> np.ndarray:
    """Return the silhouette scores, scaled so that their maximum is the reachable fraction of the image."""
    scores = _score_silhouette(depth, reach_mask) * reach_mask
    return scores / max(scores.max(), 1e-9) * reach_mask.mean()


@dataclass(frozen=True)
class Heuristic:
    scorer: Scorer
    threshold: float  # with infinity, the policy scores a full turn before it grasps


HEURISTICS = {
    "cloth-random-pixel": Heuristic(_score_randomly, threshold=0.0),
    "cloth-silhouette": Heuristic(_score_silhouette, threshold=0.0),
    "cloth-widest-view": Heuristic(_score_widest_view, threshold=math.inf),
}


class HeuristicPolicy(TurningPolicy):
    env_id = "touchgym/ClothEdgeGrasp-v0"

    def __init__(self, name: str) -> None:
        heuristic = HEURISTICS[name]
        super().__init__(heuristic.scorer, heuristic.threshold, last_resort=0.0)
