"""Evaluate your own policy against a baseline, on the same episodes.

The same from a shell: touchgym eval own_policy.py:Rightmost --against cloth-silhouette
"""

import numpy as np

from touchgym.data.grasp_actions import TURN_ACTION, grasp_action
from touchgym.studies.evaluation import evaluate


class Rightmost:
    """Grasps just inside the reachable pixel that is furthest to the right."""

    env_id = "touchgym/ClothEdgeGrasp-v0"

    def __call__(self, obs: dict[str, np.ndarray]) -> np.ndarray:
        rows, columns = np.nonzero(obs["reach_mask"])
        if not len(rows):
            return TURN_ACTION
        return grasp_action(rows[columns.argmax()], columns.max() - 1, obs["depth"].shape)


if __name__ == "__main__":
    evaluate(Rightmost, against="cloth-silhouette", workers=1).report.show()
