"""System identification for horizontal sliding: logs of a noisy proportional controller, and the fit to them."""

import logging
import os
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from touchgym.cluster.jobs import Job, limit_torch_threads, map_jobs
from touchgym.config import validation
from touchgym.data.external.slide_logs import SlideLog, drop_load_columns, read_slide_logs, write_slide_logs
from touchgym.envs.cloth.fabric import HEMS
from touchgym.envs.interface import Observation
from touchgym.policies.sliding import horizontal
from touchgym.policies.sliding.dynamics import DYNAMICS_FILENAME, STATE_NAMES, compute_rate_samples, fit_dynamics
from touchgym.policies.sliding.gain_uncertainty import bootstrap_gain, validate_gain
from touchgym.policies.sliding.perception import ShearAngleFilter, make_edge_estimator
from touchgym.policies.sliding.policy import make_pull_action
from touchgym.specs.cloth_gripper import CONTROL_PERIOD
from touchgym.specs.tactile_samples import Edge
from touchgym.storage.atomic import refuse_existing
from touchgym.storage.filenames import list_files
from touchgym.storage.run_directory import prepare_run_directory
from touchgym.studies.rollout.episode_loop import run_episode

logger = logging.getLogger(__name__)

NOISE_AMPLITUDE = 2.0  # rad, of the uniform noise that is low-pass filtered and added to the pull angle
NOISE_SMOOTHING = 0.9  # the filter's weight on its previous output
HOLDOUT_STRIDE = 4  # one run in this many is held out
MAX_RUNS = 10_000


def collect_runs(
    out: str | os.PathLike[str], runs: int = 30, *, seed: int = 0, workers: int | None = None, env_version: int = 0
) -> int:
    """Write a CSV file for each run into `out`, cycling through the hems, and return the total row count.

    Logs of v1 have the columns psi and span. The same call resumes an interrupted run.
    """
    validation.validate_int("episodes", runs, 1, MAX_RUNS)
    directory = Path(out)
    collect_run = partial(_collect_run, directory, validation.validate_int("env_version", env_version, 0, 1))
    count_stored_rows = partial(_count_stored_rows, directory)
    config = {"slides": True, "seed": validation.validate_int("seed", seed, 0), "env_version": env_version}
    with prepare_run_directory(directory, config):
        row_counts = map_jobs(
            collect_run, runs, seed=seed, workers=workers, stored=count_stored_rows, description="Runs"
        )
        return sum(row_counts)


def _get_log_path(directory: Path, job: Job) -> Path:
    return directory / f"run_{job.index:04}.csv"


def _count_stored_rows(directory: Path, job: Job) -> int | None:
    path = _get_log_path(directory, job)
    return sum(map(len, read_slide_logs(path))) if path.exists() else None


@lru_cache(maxsize=len(HEMS))
def _get_shared_env(hem: str, env_version: int) -> gym.Env:
    env_id = f"touchgym/ClothSlide-v{env_version}"
    return gym.make(env_id, direction="horizontal", hem=hem, coverage=(0.4, 0.9), tactile_field=True)


@lru_cache(maxsize=1)
def _get_shared_edge_estimator(env_version: int) -> Callable[[Observation], Edge]:
    return make_edge_estimator(None, has_pile=env_version > 0)


def _collect_run(directory: Path, env_version: int, job: Job) -> int:
    """Write the log of one episode, and return its row count."""
    env = _get_shared_env(list(HEMS)[job.index % len(HEMS)], env_version)
    estimate_edge = _get_shared_edge_estimator(env_version)
    shear_filter = ShearAngleFilter()
    controller = horizontal.SteeringController("p")
    rng = np.random.default_rng([job.seed, 1])
    rows = []
    noise = 0.0
    step_count = 0

    def compute_action(obs: Observation) -> np.ndarray:
        nonlocal noise, step_count
        step_count += 1
        noise = NOISE_SMOOTHING * noise + (1 - NOISE_SMOOTHING) * rng.uniform(-NOISE_AMPLITUDE, NOISE_AMPLITUDE)
        edge = estimate_edge(obs)
        along, inward, _ = obs["state"].tolist()
        state = horizontal.compute_slide_state(edge, along, inward)
        if env_version > 0:
            state = horizontal.extend_slide_state(state, shear_filter.update_angle(obs), along, inward)
        pull_angle = horizontal.clip_pull_angle(controller(state, inward) + noise, state, inward)
        if edge.kind == "edge":
            rows.append([step_count * CONTROL_PERIOD, *state, pull_angle])
        return make_pull_action(state, pull_angle, horizontal.SPEED)

    with limit_torch_threads():
        for _ in run_episode(env, compute_action, job.seed):
            pass
    write_slide_logs(_get_log_path(directory, job), [np.array(rows)])
    return len(rows)


def fit_slide_logs(source: str | os.PathLike[str], out: str | os.PathLike[str]) -> dict[str, Any]:
    """Fit the runs of a CSV file, or of a directory of them, and write `out`/dynamics.json. Return a summary.

    Raise ValueError, and write nothing, if the runs do not determine the gains.
    """
    output_path = Path(out, DYNAMICS_FILENAME)
    refuse_existing(output_path)
    logged_runs = [run for path in _list_logs(Path(source)) for run in read_slide_logs(path)]
    runs = [run for run in logged_runs if len(run) > 1]
    if skipped_count := len(logged_runs) - len(runs):
        logger.warning("skipped %d runs of one row; check the column run for totals and typing errors", skipped_count)
    if len({run.shape[1] for run in runs}) > 1:
        logger.warning("ignored the columns psi and span, which only some files have")
        runs = [drop_load_columns(run) for run in runs]
    dynamics = fit_dynamics(runs)
    estimate = bootstrap_gain(runs)
    validate_gain(estimate)
    summary = {
        "runs": len(runs),
        "rows": sum(map(len, runs)),
        "explained": _compute_explained_variance(runs),
        "gain_intervals": estimate.intervals.tolist(),
    }
    dynamics.save(output_path, summary)
    return summary | {"gain": dynamics.compute_lqr_gain().tolist()}


def _list_logs(source: Path) -> list[Path]:
    paths = list_files(source, (".csv",)) if source.is_dir() else [source]
    if not paths:
        raise ValueError(f"{source} has no .csv file; subdirectories are not searched")
    return paths


def _compute_explained_variance(runs: list[SlideLog]) -> dict[str, dict[str, float]]:
    """Return R^2 by model and by state variable on held-out runs, or nothing if there is too little data."""
    try:
        dynamics = fit_dynamics([run for index, run in enumerate(runs) if index % HOLDOUT_STRIDE])
    except ValueError:
        return {}
    inputs, rates = compute_rate_samples(runs[::HOLDOUT_STRIDE])
    if len(rates) < 2:
        return {}
    explained = {}
    for model_name, uses_gp in (("linear", False), ("GP", True)):
        squared_errors = (dynamics.predict_rates(inputs, uses_gp) - rates) ** 2
        r_squared = 1 - squared_errors.mean(axis=0) / rates.var(axis=0)
        explained[model_name] = dict(zip(STATE_NAMES[: len(r_squared)], r_squared.round(3).tolist(), strict=True))
    return explained
