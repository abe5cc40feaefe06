"""The time of each interface, against a lower bound that is measured in the same run.

Usage: python benchmarks/sweep.py [start] [envs] [policies] [robots] [data]
"""

import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from functools import cache, partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
import h5py
import mujoco
import numpy as np
import torch
from recording import save_results, time_call, time_command, time_python

import touchgym
from touchgym.data.cloth import VIEW_KEYS, ClothDataset
from touchgym.data.episodes import load_episode
from touchgym.policies.sliding.policy import SlidePolicy
from touchgym.studies.robot.rehearsal import open_rehearsal
from touchgym.studies.rollout.episode_loop import run_episode

Figures = dict[str, float]

SEED = 777  # nothing was tuned on it
ENV_STEP_COUNT = 300
POLICY_CALL_COUNT = 120
ROBOT_STEP_COUNT = 50
ENV_CASES: dict[str, tuple[str, dict]] = {
    "USB, state": ("UsbInsert-v0", {"cameras": (), "sensor": None}),
    "USB": ("UsbInsert-v0", {}),
    "USB, BeadSight": ("UsbInsert-v0", {"sensor": "beadsight"}),
    "USB, ten times the pixels": ("UsbInsert-v0", {"image_size": (304, 304), "tactile_size": (759, 1012)}),
    "connector": ("ConnectorInsert-v0", {}),
    "connector, randomized": ("ConnectorInsert-v0", {"randomize": "train"}),
    "connector, ten times the pixels": ("ConnectorInsert-v0", {"image_size": (304, 304), "tactile_size": (759, 1012)}),
    "edge grasp": ("ClothEdgeGrasp-v0", {}),
    "edge grasp, ten times the pixels": ("ClothEdgeGrasp-v0", {"image_size": (810, 810)}),
    "vertical slide": ("ClothSlide-v1", {"tactile_field": True}),
    "horizontal slide": ("ClothSlide-v1", {"tactile_field": True, "direction": "horizontal"}),
    "unfold": ("ClothUnfold-v1", {"tactile_field": True}),
}
POLICY_NAMES = (
    "usb-act",
    "usb-diffusion",
    "connector-occluded",
    "cloth-affordance",
    "cloth-slide-vertical-v1",
    "cloth-slide-horizontal-v1",
    "cloth-unfold-v1",
)


def round_figures(figures: Figures) -> Figures:
    """Round to three significant digits."""
    return {name: float(f"{value:.3g}") for name, value in figures.items()}


@cache
def time_program(code: str) -> float:
    return min(time_python("-c", code) for _ in range(2))


def compare_programs(code: str, baseline_code: str) -> Figures:
    return round_figures({"s": time_program(code), "times floor": time_program(code) / time_program(baseline_code)})


def measure_startup() -> dict[str, Figures]:
    """Time new processes, against importing only the libraries that each must load."""
    results = {
        "import": compare_programs("import touchgym", "import gymnasium"),
        "touchgym --help": compare_programs("from touchgym.cli.main import main; main([])", "import gymnasium, tyro"),
    }
    for task in ("UsbInsert-v0", "ConnectorInsert-v0", "ClothEdgeGrasp-v0", "ClothSlide-v1"):
        code = f"import gymnasium, touchgym; gymnasium.make('touchgym/{task}').reset(seed=0)"
        results[f"make and reset {task}"] = compare_programs(code, "import gymnasium, mujoco, numba, cv2")
    for name in ("usb-act", "usb-diffusion", "cloth-unfold-v1"):
        code = f"import touchgym; touchgym.load_policy('{name}')"
        results[f"load {name}"] = compare_programs(code, "import gymnasium, torch")
    return results


def measure_env(task: str, options: dict) -> Figures:
    """Time the expert's first `ENV_STEP_COUNT` steps, against the time inside `mj_step`."""
    original_mj_step = mujoco.mj_step
    mj_step_durations: list[float] = []

    def timed_mj_step(*arguments: object) -> None:
        mj_step_durations.append(time_call(partial(original_mj_step, *arguments)))

    env = gym.make(f"touchgym/{task}", **options)
    expert = touchgym.expert(env)
    obs, _ = env.reset(seed=0)
    env.step(expert(obs))  # warm-up
    step_durations: list[float] = []
    reset_durations: list[float] = []
    physics_seconds = 0.0
    while len(step_durations) < ENV_STEP_COUNT:
        start_time = time.perf_counter()
        obs, _ = env.reset(seed=SEED + len(reset_durations))
        reset_durations.append(time.perf_counter() - start_time)
        expert.reset()
        mj_step_durations.clear()
        done = False
        with patch.object(mujoco, "mj_step", timed_mj_step):
            while not done and len(step_durations) < ENV_STEP_COUNT:
                action = expert(obs)
                start_time = time.perf_counter()
                obs, _, terminated, truncated, _ = env.step(action)
                step_durations.append(time.perf_counter() - start_time)
                done = terminated or truncated
        physics_seconds += sum(mj_step_durations)

    mean_step_seconds = float(np.mean(step_durations))
    figures = {"reset ms": 1e3 * float(np.median(reset_durations)), "step ms": 1e3 * mean_step_seconds}
    if physics_seconds:
        figures["times mj step"] = sum(step_durations) / physics_seconds
        figures["times real time"] = 1 / env.metadata["render_fps"] / mean_step_seconds
    return round_figures(figures)


def measure_envs() -> dict[str, Figures]:
    return {name: measure_env(task, options) for name, (task, options) in ENV_CASES.items()}


class TimedPolicy:
    def __init__(self, policy: touchgym.Policy) -> None:
        self.policy = policy
        self.durations: list[float] = []

    def reset(self) -> None:
        self.policy.reset()

    def __call__(self, obs: dict[str, np.ndarray]) -> np.ndarray:
        start_time = time.perf_counter()
        action = self.policy(obs)
        self.durations.append(time.perf_counter() - start_time)
        return action


def measure_policies() -> dict[str, Figures]:
    """Time a call of each shipped policy."""
    policies = {name: touchgym.load_policy(name) for name in POLICY_NAMES}
    policies["tvlqr"] = SlidePolicy("horizontal", "tvlqr", env_version=1)
    results = {}
    for name, policy in policies.items():
        env = gym.make(policy.env_id, **policy.env_kwargs)
        timed_policy = TimedPolicy(policy)
        steps = (step for seed in count(SEED) for step in run_episode(env, timed_policy, seed))
        while len(timed_policy.durations) < POLICY_CALL_COUNT:
            next(steps)
        durations_ms = 1e3 * np.array(timed_policy.durations[1:])  # the first call is the warm-up
        results[name] = round_figures({"mean ms": durations_ms.mean(), "worst ms": durations_ms.max()})
    return results


def measure_robot_step(policy_name: str) -> Figures:
    """Measure the control thread's CPU time in a rehearsed step, without that of the mocks and the simulator."""
    policy = touchgym.load_policy(policy_name)
    step_durations = []
    sleep_durations: list[float] = []  # the simulated hardware runs inside the main thread's sleeps
    with (
        tempfile.TemporaryDirectory() as directory,
        open_rehearsal(policy.env_id, directory, **policy.env_kwargs) as (env, hardware),
    ):
        obs, _ = env.reset(seed=SEED)
        original_sleep_until = hardware.clock.sleep_until

        def timed_sleep_until(deadline: float) -> None:
            start_time = time.thread_time()
            original_sleep_until(deadline)
            if threading.current_thread() is threading.main_thread():
                sleep_durations.append(time.thread_time() - start_time)

        with patch.object(hardware.clock, "sleep_until", timed_sleep_until):
            for _ in range(ROBOT_STEP_COUNT):
                action = policy(obs)
                start_time = time.thread_time()
                sleep_durations.clear()
                obs, *_ = env.step(action)
                step_durations.append(time.thread_time() - start_time - sum(sleep_durations))
    mean_seconds = float(np.mean(step_durations))
    return round_figures({"ms": 1e3 * mean_seconds, "share of period": mean_seconds * env.metadata["render_fps"]})


def measure_robots() -> dict[str, Figures]:
    return {name: measure_robot_step(name) for name in ("usb-act", "cloth-slide-vertical-v1", "cloth-unfold-v1")}


def time_data_commands(drapes_directory: Path, output_directory: Path, episode_count: int) -> Figures:
    """Time the commands that write datasets, and a plain copy as the exports' lower bound."""
    usb = output_directory / "usb"
    cloth = output_directory / "cloth"
    seconds = {
        "collect": time_command("usb", "collect", "--out", usb, "--episodes", episode_count, "--seed", SEED),
        "eval": time_command("eval", "usb-act", "--episodes", episode_count, "--out", output_directory / "eval"),
        "relabel": time_command("cloth", "relabel", drapes_directory, "--out", cloth, "--views", 6 * episode_count),
        "copy": time_call(partial(shutil.copytree, usb, output_directory / "copy")),
    }
    for name, source in {"minari": usb, "lerobot": usb, "authors": usb, "png": cloth, "npz": cloth}.items():
        seconds[f"export {name}"] = time_command("export", source, "--out", output_directory / name, "--format", name)
    seconds["import"] = time_command(
        "usb", "import", output_directory / "authors", "--out", output_directory / "import"
    )
    return round_figures(seconds)


def read_with_h5py(path: Path, dataset_names: Sequence[str], selection: object = ()) -> list[np.ndarray]:
    with h5py.File(path) as file:
        return [file[name][selection] for name in dataset_names]


def compare_episode_loading(episodes_directory: Path) -> Figures:
    paths = sorted(episodes_directory.glob("*.hdf5"))[:8]
    dataset_names = [f"observations/{key}" for key in load_episode(paths[0]).observations]
    seconds = sum(time_call(partial(load_episode, path)) for path in paths)
    h5py_seconds = sum(time_call(partial(read_with_h5py, path, dataset_names)) for path in paths)
    return round_figures({"ms": 1e3 * seconds / len(paths), "times h5py": seconds / h5py_seconds})


def compare_view_loading(cloth_directory: Path) -> Figures:
    dataset = ClothDataset(cloth_directory)
    path = cloth_directory / "drape_000000.hdf5"
    indices = range(200)
    seconds = sum(time_call(partial(dataset.__getitem__, index)) for index in indices)
    h5py_seconds = sum(time_call(partial(read_with_h5py, path, VIEW_KEYS, index)) for index in indices)
    return round_figures({"ms": 1e3 * seconds / len(indices), "times h5py": seconds / h5py_seconds})


def measure_data() -> dict[str, Figures]:
    """Time the commands at two sizes, the loaders against plain h5py, and the demos."""
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        drapes = root / "drapes"
        time_command("cloth", "generate", "--out", drapes, "--drapes", 2, "--engine", "mujoco", "--towel.mesh", 15)
        for size in (4, 40):
            results[f"s for {size} episodes, or {12 * size} views"] = time_data_commands(drapes, root / str(size), size)
        results["load_episode"] = compare_episode_loading(root / "40/usb")
        results["ClothDataset"] = compare_view_loading(root / "40/cloth")
        demos = ("usb", "connector", "cloth-grasp", "cloth-slide")
        results["demo, s"] = round_figures({task: time_command("demo", task, "--out", root) for task in demos})
    return results


SECTIONS = {
    "start": measure_startup,
    "envs": measure_envs,
    "policies": measure_policies,
    "robots": measure_robots,
    "data": measure_data,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    for section in sys.argv[1:] or SECTIONS:
        save_results(__file__, {section: SECTIONS[section]()}, merge=True)
