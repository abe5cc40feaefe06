import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from touchgym.studies.report.statistics import (
    PairedCounts,
    adjust_holm,
    compute_sign_flip_p_value,
    estimate_mean,
    estimate_proportion,
)


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilsons_interval_matches_scipy(trials, proportion):
    count = round(proportion * trials)
    estimate = estimate_proportion(count, trials)
    assert (estimate.low, estimate.high) == pytest.approx(stats.binomtest(count, trials).proportion_ci(method="wilson"))


def test_the_interval_of_a_mean_matches_scipys_t_test():
    values = [0.81, 0.86, 0.83]
    assert (estimate_mean(values).low, estimate_mean(values).high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert estimate_mean([0.5]).low is None


@pytest.mark.parametrize("probabilities", [(0.6, 0.2, 0.1, 0.1), (0.9, 0.02, 0.05, 0.03), (0.1, 0.4, 0.4, 0.1)])
def test_the_paired_interval_covers_the_true_difference_95_times_in_100(probabilities):
    tables = np.random.default_rng(0).multinomial(100, probabilities, 1000).tolist()
    intervals = [PairedCounts(*table).difference for table in tables]
    assert (
        0.93
        < np.mean([interval.low <= probabilities[1] - probabilities[2] <= interval.high for interval in intervals])
        < 0.99
    )


def test_the_p_value_depends_only_on_discordant_episodes():
    paired = PairedCounts.from_successes([True] * 56 + [False] * 4, [True] * 50 + [False] * 10)
    assert paired == PairedCounts(50, 6, 0, 4) and paired.p_value == pytest.approx(2 / 2**6)
    assert PairedCounts(50, 0, 0, 0).p_value == 1 and PairedCounts(50, 0, 0, 0).difference.low < 0


def test_holm_matches_a_worked_example():
    assert adjust_holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])


@pytest.mark.parametrize("differences", [[1, 1, 1, -1, 0], [3, -1, 2, 2, 0, 1, -2, 3], [2, -2], [0]])
def test_the_sign_flip_test_matches_enumeration(differences):
    signs = np.array(list(itertools.product((-1, 1), repeat=len(differences))))
    expected = np.mean(np.abs(signs @ differences) >= abs(sum(differences)))
    assert compute_sign_flip_p_value(differences) == pytest.approx(expected)
