"""Metrics of predicted affordance maps, against ground-truth labels or a user's labelled points."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import rankdata

from touchgym.data.external.labelled_points import LabelledImage
from touchgym.envs.cloth.labels import SUCCESS_THRESHOLD
from touchgym.policies.affordance.turning import TurnSearch
from touchgym.studies.cloth.views import LabelledViews

PRECISION_KS = (1, 10, 40)  # the k of precision@k


def score_views(scores: np.ndarray, views: LabelledViews, threshold: float, last_resort: float) -> dict[str, float]:
    """Return grasp success and precision@k. `scores` has one map for each flattened view.

    Grasp success is that of the turning policy without `look_behind`. It makes one grasp, starting from each view of
    each drape that has a valid grasp, and not grasping is a failure. Precision@k is the valid fraction of a view's k
    best reachable pixels, over the views that have a valid grasp.
    """
    max_k = max(PRECISION_KS)
    is_valid_by_rank = np.zeros((len(scores), max_k), bool)
    best_scores = np.zeros(len(scores))
    flat_views = zip(scores, views.get_flattened("reach_masks"), views.get_flattened("labels"), strict=True)
    for index, (score_map, reach_mask, labels) in enumerate(flat_views):
        reachable_scores = score_map[reach_mask]
        ranking = np.argsort(-reachable_scores, kind="stable")[:max_k]
        is_valid_by_rank[index, : len(ranking)] = labels[reach_mask][ranking] > SUCCESS_THRESHOLD * 255
        best_scores[index] = reachable_scores.max(initial=0)

    drape_count, view_count = views.is_graspable.shape
    best_scores_by_drape = best_scores.reshape(drape_count, view_count).tolist()
    is_best_valid_by_drape = is_valid_by_rank[:, 0].reshape(drape_count, view_count).tolist()
    successes = [
        _simulate_turn_search(best_scores_by_drape[drape], is_best_valid_by_drape[drape], start, threshold, last_resort)
        for drape in np.flatnonzero(views.is_graspable.any(axis=1))
        for start in range(view_count)
    ]
    metrics = {"grasp_success": sum(successes) / max(len(successes), 1)}
    is_graspable = views.get_flattened("is_graspable")
    for k in PRECISION_KS:
        metrics[f"precision@{k}"] = float(is_valid_by_rank[is_graspable, :k].sum() / max(k * is_graspable.sum(), 1))
    return metrics


def _simulate_turn_search(
    best_scores: Sequence[float], is_best_valid: Sequence[bool], start_view: int, threshold: float, last_resort: float
) -> bool:
    """Return whether the turning policy makes a valid grasp within two revolutions of one drape."""
    view_count = len(best_scores)
    search = TurnSearch(threshold, last_resort, view_count)
    for turn in range(start_view, start_view + 2 * view_count):
        view = turn % view_count
        if search.should_grasp(best_scores[view]):
            return is_best_valid[view]
    return False


def score_points(
    compute_affordance: Callable[[np.ndarray], np.ndarray], images: Sequence[LabelledImage]
) -> dict[str, float]:
    """Return the accuracy at 0.5, the mean squared error and, if both labels occur, the area under the ROC curve."""
    pairs = []
    for image in images:
        scores = compute_affordance(image.depth)
        pairs += [(scores[pixel], success) for pixel, success in image.points.items()]
    predictions, labels = np.array(pairs, float).T
    metrics = {
        "accuracy": np.mean((predictions >= SUCCESS_THRESHOLD) == labels),
        "squared_error": np.mean((predictions - labels) ** 2),
    }
    positive_count = labels.sum()
    negative_count = (1 - labels).sum()
    if positive_count and negative_count:
        mann_whitney_u = rankdata(predictions) @ labels - positive_count * (positive_count + 1) / 2
        metrics["roc_area"] = mann_whitney_u / (positive_count * negative_count)
    return {name: float(value) for name, value in metrics.items()}
