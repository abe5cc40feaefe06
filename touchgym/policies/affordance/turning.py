"""A policy for any pixel scorer: it turns the cloth until a reachable pixel scores high enough, and grasps there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from touchgym.data.grasp_actions import TURN_ACTION, TURN_COUNT, grasp_action

SUPPRESSION_RADIUS = 8  # pixels on each side of an earlier attempt

Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from depth and a boolean reach mask, to scores in [0, 1]


class TurnSearch:
    """Decides when to stop turning.

    It stops at the first view that reaches `threshold`. If a full turn has none, it stops at the best view during the
    next turn, provided that it reaches `last_resort`.
    """

    def __init__(self, threshold: float, last_resort: float, view_count: int = TURN_COUNT) -> None:
        self._threshold = threshold
        self._last_resort = last_resort
        self._has_just_grasped = False
        self.view_scores = [0.0] * view_count
        self.turn_count = 0

    def should_grasp(self, max_score: float) -> bool:
        """Return whether to grasp in the current view, given its `max_score`. If not, the caller must turn."""
        view_count = len(self.view_scores)
        view_index = self.turn_count % view_count
        # A view keeps its first score, so that noise cannot skip the best view, unless its grasp has disappeared.
        is_first_visit = self.turn_count < view_count
        if is_first_visit or self._has_just_grasped or max_score < self._last_resort:
            self.view_scores[view_index] = max_score
        has_scored_all = self.turn_count >= view_count - 1
        is_best_view = has_scored_all and self.view_scores[view_index] >= max(*self.view_scores, self._last_resort)
        self._has_just_grasped = max_score > 0 and (max_score >= self._threshold or is_best_view)
        if not self._has_just_grasped:
            self.turn_count += 1
        return self._has_just_grasped


def suppress_neighbourhood(scores: np.ndarray, pixel: tuple[int, int]) -> None:
    """Zero `scores` in place, within `SUPPRESSION_RADIUS` of `pixel`."""
    rows, columns = (slice(max(index - SUPPRESSION_RADIUS, 0), index + SUPPRESSION_RADIUS + 1) for index in pixel)
    scores[rows, columns] = 0


def find_best_pixel(scores: np.ndarray) -> tuple[int, int]:
    """Return (row, column) of the maximum of `scores`."""
    return divmod(int(scores.argmax()), scores.shape[1])


@dataclass(frozen=True)
class _ScoredView:
    depth: np.ndarray
    row_max_scores: np.ndarray


class TurningPolicy:
    """With `look_behind`, the views of a full turn are ranked by each edge's scores from both sides.

    An edge that is rolled away from the camera appears graspable. Half a turn later, the same edge is on the left with
    its roll visible, and the mirror image of that view shows it as a grasp from the right.
    """

    def __init__(self, scorer: Scorer, threshold: float, last_resort: float, look_behind: bool = False) -> None:
        self.scorer = scorer
        self.threshold = threshold
        self.last_resort = last_resort
        self.look_behind = look_behind
        self.reset()

    def reset(self) -> None:
        self._search = TurnSearch(self.threshold, self.last_resort)
        self._attempted_pixels: list[tuple[int, int]] = []  # in the current view
        self._views: dict[int, _ScoredView] = {}
        self._row_weights: list[np.ndarray] = []  # for each view, once all views are scored

    def __call__(self, obs: Mapping[str, np.ndarray]) -> np.ndarray:
        depth = obs["depth"]
        reach_mask = obs["reach_mask"] > 0
        view_index = self._search.turn_count % TURN_COUNT
        scores = self.scorer(depth, reach_mask) * reach_mask
        for pixel in self._attempted_pixels:
            suppress_neighbourhood(scores, pixel)
        if self.look_behind and not self._row_weights:
            self._views[view_index] = _ScoredView(depth.copy(), scores.max(axis=1))
            if len(self._views) == TURN_COUNT:
                self._weight_by_opposite_views()
        if self._row_weights:
            scores *= self._row_weights[view_index][:, None]
        if not self._search.should_grasp(float(scores.max())):
            self._attempted_pixels.clear()
            return TURN_ACTION.copy()
        row, column = find_best_pixel(scores)
        self._attempted_pixels.append((row, column))
        return grasp_action(row, column, scores.shape)

    def _weight_by_opposite_views(self) -> None:
        """The weights are in [0.5, 1], since other cloth may occlude a good edge in the opposite view."""
        for view_index in range(TURN_COUNT):
            opposite_view = self._views[(view_index + TURN_COUNT // 2) % TURN_COUNT]
            mirrored_depth = opposite_view.depth[:, ::-1]
            row_weights = (1 + self.scorer(mirrored_depth, mirrored_depth > 0).max(axis=1)) / 2
            self._row_weights.append(row_weights)
            self._search.view_scores[view_index] = float((self._views[view_index].row_max_scores * row_weights).max())
