"""Operations that every MuJoCo backend shares: stepping, detecting divergence, and copying the state."""

import mujoco
import numpy as np

from touchgym.errors import PhysicsDiverged

STATE_SIGNATURE = mujoco.mjtState.mjSTATE_INTEGRATION


def step_physics(model: mujoco.MjModel, data: mujoco.MjData, step_count: int = 1) -> None:
    """Call `mj_step`, and raise PhysicsDiverged for its fatal errors."""
    try:
        mujoco.mj_step(model, data, step_count)
    except mujoco.FatalError as error:
        raise _make_divergence_error(data, str(error)) from error


def check_divergence(data: mujoco.MjData, is_valid: bool, default_cause: str) -> None:
    """Raise PhysicsDiverged if MuJoCo has recorded a warning, or with `default_cause` unless `is_valid`."""
    warning_counts = data.warning.number
    if warning_counts.any() or not is_valid:
        warning_names = [mujoco.mjtWarning(int(index)).name for index in np.flatnonzero(warning_counts)]
        raise _make_divergence_error(data, ", ".join(warning_names) or default_cause)


def copy_state(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    state = np.empty(mujoco.mj_stateSize(model, STATE_SIGNATURE))
    mujoco.mj_getState(model, data, state, STATE_SIGNATURE)
    return state


def _make_divergence_error(data: mujoco.MjData, cause: str) -> PhysicsDiverged:
    return PhysicsDiverged(f"the physics diverged at {data.time:.2f} s ({cause})")
