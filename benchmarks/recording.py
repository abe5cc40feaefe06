"""Timing, summary statistics and the result file, shared by the benchmarks."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from touchgym.storage.versions import get_package_versions

ROUND_COUNT = 5


def time_call(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the mean wall-clock seconds of a call."""
    start_time = time.perf_counter()
    for _ in range(repeat_count):
        function()
    return (time.perf_counter() - start_time) / repeat_count


def time_python(*arguments: object) -> float:
    """Return the wall-clock seconds of a new Python process with these arguments."""
    command = [sys.executable, *map(str, arguments)]
    return time_call(lambda: subprocess.run(command, check=True, capture_output=True))


def time_command(*arguments: object) -> float:
    """Return the wall-clock seconds of a `touchgym` command."""
    return time_python("-m", "touchgym", *arguments)


def summarize_values(values: Sequence[float] | np.ndarray) -> dict[str, float]:
    """Return the median, minimum and maximum, to four significant digits."""
    statistics = {"median": np.median(values), "least": min(values), "greatest": max(values)}
    return {name: float(f"{value:.4g}") for name, value in statistics.items()}


def summarize_proportion(count: int, total: int) -> dict[str, object]:
    interval = binomtest(count, total).proportion_ci(method="wilson")
    return {"count": count, "of": total, "wilson_95": [round(float(bound), 3) for bound in interval]}


def compare_rates(measure_ours: Callable[[], float], measure_peer: Callable[[], float], unit: str) -> dict[str, object]:
    """Measure two rates in alternating rounds, so that both run under the same machine load."""
    our_rates, peer_rates = np.transpose([(measure_ours(), measure_peer()) for _ in range(ROUND_COUNT)])
    return {
        "unit": unit,
        "ours": summarize_values(our_rates),
        "peer": summarize_values(peer_rates),
        "ratio": summarize_values(our_rates / peer_rates),
    }


def get_results_path(script: str) -> Path:
    return Path(script).parent / "results" / f"{Path(script).stem}.json"


def load_results(script: str) -> dict[str, object]:
    """Return the results that `script` last saved, or an empty dict."""
    path = get_results_path(script)
    return json.loads(path.read_text())["results"] if path.exists() else {}


def save_results(script: str, results: Mapping[str, object], merge: bool = False) -> None:
    """Print `results` and write them to the file of `script`. With `merge`, that file's other keys are kept."""
    for name, result in results.items():
        print(f"{name}: {json.dumps(result)}")
    previous_results = load_results(script) if merge else {}
    record = {
        "machine": {"cores": os.cpu_count(), "system": platform.system(), "processor": platform.machine()},
        "versions": get_package_versions(),
        "results": {**previous_results, **results},
    }
    get_results_path(script).write_text(json.dumps(record, indent=1) + "\n")
