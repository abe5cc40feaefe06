from pathlib import Path

import numpy as np
import pytest
from slide_runs import simulate_runs

from touchgym.data.external.slide_logs import write_slide_logs
from touchgym.policies.sliding.dynamics import fit_dynamics
from touchgym.policies.sliding.gain_uncertainty import bootstrap_gain
from touchgym.studies.cloth.sliding import fit_slide_logs


def add_y_noise(runs, seed, signal_scale=1.0):
    rng = np.random.default_rng(seed)
    return [run * (1, signal_scale, 1, 1, 1) + rng.normal(0, (0, 0.002, 0, 0, 0), run.shape) for run in runs]


def test_gains_from_a_log_in_which_phi_does_not_move_y_are_rejected():
    write_slide_logs(Path("runs.csv"), add_y_noise(simulate_runs(), seed=0, signal_scale=0))
    with pytest.raises(ValueError, match=r"do not determine the gain on y.* intervals over runs, are y "):
        fit_slide_logs("runs.csv", "fit")
    assert not Path("fit").exists()


def test_the_bootstrap_margin_matches_the_spread_between_independent_logs():
    clean_runs = simulate_runs(96)
    logs = [add_y_noise(clean_runs[start : start + 8], seed=start) for start in range(0, 96, 8)]
    spread = np.std([fit_dynamics(runs).compute_lqr_gain()[0] for runs in logs], ddof=1)
    estimates = [bootstrap_gain(runs) for runs in logs[:3]]
    assert 1.5 * spread < np.mean([estimate.margin[0] for estimate in estimates]) < 4.5 * spread
    assert not any(estimate.undetermined_names for estimate in estimates)
