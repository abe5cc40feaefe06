"""Synthetic logs of horizontal slides."""

import numpy as np

TRUE_COEFFICIENTS = np.array(
    [(-0.4, -0.05, 0.0, 0.04, -0.001), (5.0, -1.0, 0.1, -0.3, 0.0), (0.0, 0.0, -0.05, 0.3, 0.0)]
)


def simulate_runs(run_count=8, noise=0.4, nonlinearity=0.0, seed=0):
    """Return logs of a known system under proportional control, as rows of (time, y, theta, alpha, phi)."""
    rng = np.random.default_rng(seed)
    runs = []
    for _ in range(run_count):
        state = rng.normal(0, (0.003, 0.2, 0.2))
        rows = []
        phi_noise = 0.0
        for step in range(200):
            phi_noise = 0.9 * phi_noise + noise * rng.uniform(-1, 1)
            phi = -60 * state[0] + phi_noise
            rows.append([step / 30, *state, phi])
            for _ in range(5):
                state = state + (TRUE_COEFFICIENTS @ [*state, phi, 1] + (0, nonlinearity * np.cos(2 * phi), 0)) / 150
        runs.append(np.array(rows))
    return runs
