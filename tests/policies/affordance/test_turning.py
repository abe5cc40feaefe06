import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from touchgym.data.grasp_actions import grasp_action
from touchgym.policies.affordance.turning import TurningPolicy, TurnSearch


@given(st.lists(st.integers(0, 100), min_size=24, max_size=24), st.integers(1, 110), st.integers(1, 60))
def test_search_selects_the_first_view_above_threshold_or_else_the_best_above_last_resort(
    scores, threshold, last_resort
):
    search = TurnSearch(threshold, last_resort)
    chosen_view = next((turn % 24 for turn in range(48) if search.should_grasp(scores[turn % 24])), None)
    if max(scores) >= threshold:
        assert chosen_view == next(view_index for view_index, score in enumerate(scores) if score >= threshold)
    elif max(scores) >= last_resort:
        assert scores[chosen_view] == max(scores)
    else:
        assert chosen_view is None


def test_policy_grasps_only_reachable_pixels_and_never_repeats_an_attempt():
    scores = np.zeros((64, 64), np.float32)
    reach_mask = np.ones((64, 64), np.float32)
    for index, score in {5: 1, 30: 0.9, 33: 0.8, 50: 0.7}.items():
        scores[index, index] = score
    reach_mask[5, 5] = 0
    policy = TurningPolicy(lambda depth, reach_mask: scores, 0.5, 0.1)
    obs = {"depth": reach_mask, "reach_mask": reach_mask}
    expected = [grasp_action(30, 30, (64, 64)).tolist(), grasp_action(50, 50, (64, 64)).tolist(), [0, 0, -1]]
    assert [policy(obs).tolist() for _ in range(3)] == expected
    assert TurningPolicy(lambda depth, reach_mask: scores, 0, 0)(obs | {"reach_mask": 0 * reach_mask})[2] < 0


def test_noise_does_not_skip_the_best_view_unless_its_grasp_has_disappeared():
    first_turn_scores = [0.5] * 3 + [0.8] + [0.79] + [0.5] * 19
    for second_score, grasp_turn in ((0.78, 27), (0.0, 28)):
        search = TurnSearch(0.9, 0.1)
        scores = [*first_turn_scores, 0.5, 0.5, 0.5, second_score, 0.7]
        assert [search.should_grasp(score) for score in scores[: grasp_turn + 1]] == [False] * grasp_turn + [True]


def test_look_behind_prefers_an_edge_that_scores_high_from_both_sides():
    """The score is the depth in an image's right half. View 2 scores highest, but only view 5 is confirmed."""
    views = np.zeros((24, 8, 8), np.float32)
    views[2, 3, 6] = 0.9
    views[5, 4, 6] = 0.8
    views[5 + 12, 4, 1] = 0.8
    right_half_mask = np.tile(np.arange(8) >= 4, (8, 1))
    for look_behind, view_index in ((False, 2), (True, 5)):
        policy = TurningPolicy(lambda depth, reach_mask: depth * right_half_mask, 0.99, 0.1, look_behind)
        modes = (policy({"depth": views[turn % 24], "reach_mask": right_half_mask})[2] for turn in range(48))
        assert next(turn for turn, mode in enumerate(modes) if mode > 0) == 24 + view_index
