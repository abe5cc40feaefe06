"""The USB policies' latency, the time of `touchgym eval`, and training's data wait and memory at two dataset sizes."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import torch
from recording import save_results, time_call, time_command

import touchgym
from touchgym.studies.rollout.episode_loop import run_episode

TOUCHGYM_COMMAND = [sys.executable, "-m", "touchgym"]
COLLECT_FLAGS = ["--cameras", "wrist", "--image-size", "64", "64", "--tactile-size", "32", "32", "--pace", "3.5"]


def measure_latency_ms(policy_name: str) -> dict[str, float]:
    policy = touchgym.load_policy(policy_name)
    env = gym.make(policy.env_id, **policy.env_kwargs, action_noise=0.0025)
    durations = []
    for seed in range(12):
        observations = [step.obs for step in run_episode(env, policy, seed)]
        policy.reset()
        durations += [1000 * time_call(partial(policy, obs)) for obs in observations]
    return {
        "calls": len(durations),
        "mean": np.mean(durations).round(2),
        "99th percentile": np.percentile(durations, 99).round(2),
    }


def measure_training(demonstrations: Path, output_directory: Path) -> dict[str, object]:
    flags = ["--demonstrations", demonstrations, "--steps", "150", "--out", output_directory]
    process = psutil.Popen([*TOUCHGYM_COMMAND, "usb", "train", "act", *flags], stdout=subprocess.DEVNULL)
    peak_bytes = 0
    while process.poll() is None:
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(0.05)
    stage_seconds = json.loads((output_directory / "training.json").read_text())["seconds"]
    data_fraction = stage_seconds["data"] / sum(stage_seconds.values())
    return {"data's share": round(data_fraction, 3), "MB": round(peak_bytes / 1e6)}


def main() -> None:
    torch.set_num_threads(1)
    results: dict[str, dict[str, object]] = {
        name: {"latency, ms": measure_latency_ms(name)} for name in ("usb-act", "usb-diffusion")
    }
    with tempfile.TemporaryDirectory() as directory:
        eval_flags = ["--env", "action_noise=0.0025", "--out", Path(directory, "eval")]
        eval_seconds = time_command("eval", "usb-diffusion", *eval_flags)  # the slower policy
        results["usb-diffusion"]["seconds for eval"] = round(eval_seconds)
        demonstrations = Path(directory, "demonstrations")
        for episode_count in (30, 300):
            flags = ["--out", str(demonstrations), "--episodes", str(episode_count), *COLLECT_FLAGS]
            subprocess.run([*TOUCHGYM_COMMAND, "usb", "collect", *flags], check=True)
            run_directory = Path(directory, str(episode_count))
            results[f"training on {episode_count} episodes"] = measure_training(demonstrations, run_directory)
    save_results(__file__, results)


if __name__ == "__main__":
    main()
