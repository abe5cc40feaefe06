"""Stalls and two-arm episodes on the real ur_rtde, against the loopback server on the wall clock.

tests/ur5_drills.py has the procedures. A distance is counted from just before the last command, so a delay in this
program makes it longer.
"""

import contextlib
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from recording import save_results, summarize_proportion, summarize_values

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from ur5_drills import (
    MAX_STOPPING_DISTANCE,
    drive_at_full_speed,
    measure_stopping_distance,
    open_arm,
    run_two_arm_episode,
    start_servers,
)

STALL_COUNT = 200
EPISODE_COUNT = 50


def measure_stalls(site, server, arm_index):
    rng = np.random.default_rng(arm_index)
    distances = []
    with open_arm(site, arm_index) as arm:
        arm.engage(60.0)
        for _ in range(STALL_COUNT // 2):
            twist = drive_at_full_speed([arm], site.clock, rng)
            distances.append(measure_stopping_distance(server, site.clock, partial(arm.drive, twist)))
    return distances


def count_watchdog_trips(servers):
    return sum(server.get_status().watchdog_trip_count for server in servers)


def measure_rate(site, servers):
    with ThreadPoolExecutor() as pool:
        distances = np.concatenate(list(pool.map(partial(measure_stalls, site), servers, range(2))))
    stall_trip_count = count_watchdog_trips(servers)
    clean_episode_count = 0
    with open_arm(site, 0) as left, open_arm(site, 1) as right:
        for seed in range(EPISODE_COUNT):
            trip_count = count_watchdog_trips(servers)
            run_two_arm_episode([left, right], site.clock, np.random.default_rng(seed))
            site.clock.sleep(0.15)  # a script that is still running trips its watchdog in this time
            clean_episode_count += count_watchdog_trips(servers) == trip_count
    return {
        "stalls within the stated distance": summarize_proportion(
            int(np.sum(distances < MAX_STOPPING_DISTANCE)), STALL_COUNT
        ),
        "stopping distance, mm": summarize_values(1000 * distances),
        "watchdog trips in stalls": stall_trip_count,
        "two-arm episodes without a watchdog trip": summarize_proportion(clean_episode_count, EPISODE_COUNT),
    }


with contextlib.ExitStack() as stack:
    directory = stack.enter_context(tempfile.TemporaryDirectory())
    with contextlib.chdir(directory):  # `start_servers` writes a lab file
        labs = {rate: stack.enter_context(start_servers(2, is_real_time=True, rate=rate)) for rate in (125, 500)}
    with ThreadPoolExecutor() as pool:
        futures = {f"{rate} Hz": pool.submit(measure_rate, *lab) for rate, lab in labs.items()}
    save_results(__file__, {name: future.result() for name, future in futures.items()})
