import numpy as np
import pytest

from touchgym.policies.imitation.policy import TemporalEnsembler


def test_ensembling_weights_the_newest_chunk_highest_and_drops_expired_chunks():
    ensembler = TemporalEnsembler(0.25)
    goals = []
    for step in range(4):
        ensembler.add_chunk(np.array([[10.0 * step + offset] for offset in range(3)]))
        goals.append(ensembler.pop_goal()[0])
    weights = np.exp([0, -0.25, -0.5])
    assert goals[0] == 0 and goals[3] == pytest.approx(weights @ [30, 21, 12] / weights.sum())


def test_without_ensembling_a_chunk_is_executed_until_the_next():
    ensembler = TemporalEnsembler(None)
    ensembler.add_chunk(np.arange(4.0)[:, None])
    first_goals = [ensembler.pop_goal()[0] for _ in range(2)]
    ensembler.add_chunk(np.arange(10.0, 14)[:, None])
    assert [*first_goals, ensembler.pop_goal()[0]] == [0, 1, 10]
