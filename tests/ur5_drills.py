"""Stalls and two-arm episodes on the real ur_rtde against the loopback server. The benchmark runs many more."""

from contextlib import ExitStack, closing, contextmanager

import numpy as np
from helpers import write_lab_file

from touchgym.sim2real.rehearsal.clock import LockstepClock
from touchgym.sim2real.rehearsal.ur5 import UrServer
from touchgym.sim2real.rehearsal.ur_controller import ControllerConfig
from touchgym.sim2real.site import Site
from touchgym.specs import ur5
from touchgym.specs.cloth_gripper import ARM_SPEED, CONTROL_PERIOD

MAX_STOPPING_DISTANCE = 0.06  # m from the last command, as docs/robots.md states
SCRIPT_START_DELAY = 0.15  # s, which is longer than the watchdog's timeout
STALL_DURATION = 1.0  # s
STEP_DURATION = 0.008  # s between the states that stepped servers send
ARM_KEYS = ("cloth.left.arm", "cloth.right.arm")


class SteppedServers:
    """The simulation of a `LockstepClock` that has only UR controllers."""

    def __init__(self, servers):
        self.time = 0.0
        self._servers = servers
        self._step_count = 0

    def run_until(self, end_time):
        while (self._step_count + 1) * STEP_DURATION <= end_time + 1e-9:
            self._step_count += 1
            for server in self._servers:
                server.run_until(self._step_count * STEP_DURATION)
                server.set_conditions()
        self.time = max(self.time, end_time)


@contextmanager
def start_servers(count=1, is_real_time=False, **config):
    """Yield a `Site` and the servers at its arms' addresses."""
    config = ControllerConfig(**{"tool_length": ur5.TOOL_LENGTH, "script_start_delay": SCRIPT_START_DELAY} | config)
    with ExitStack() as stack:
        servers = [stack.enter_context(closing(UrServer(config, is_real_time))) for _ in range(count)]
        servers_by_address = {server.get_address(): server for server in servers}
        lab_overrides = {f"{key}.address": address for key, address in zip(ARM_KEYS, servers_by_address, strict=False)}
        lab = Site.from_lab(write_lab_file(lab_overrides)).lab
        if is_real_time:
            yield Site(lab), servers
        else:
            stand_ins = {"ur5_worker": lambda address, clock: servers_by_address[address].start_worker(clock)}
            yield Site(lab, LockstepClock(SteppedServers(servers)), mock_sdks=stand_ins), servers


def open_arm(site, index=0):
    side = (site.lab.cloth.left, site.lab.cloth.right)[index]
    return closing(site.open_device(ARM_KEYS[index], side.arm))


def drive_at_full_speed(arms, clock, rng):
    """Send a random twist of `ARM_SPEED` for long enough to reach it, and return that twist."""
    direction = rng.normal(size=3)
    twist = np.concatenate([ARM_SPEED * direction / np.linalg.norm(direction), np.zeros(3)])
    clock.sleep(rng.uniform(0, CONTROL_PERIOD))
    for _ in range(5):
        clock.sleep(CONTROL_PERIOD)
        for arm in arms:
            arm.drive(twist)
    return twist


def measure_stopping_distance(server, clock, last_action):
    """Return the metres that the tool travels during `last_action` and a stall, from full speed to rest."""
    start = server.get_status()
    last_action()
    clock.sleep(STALL_DURATION)
    end = server.get_status()
    assert np.linalg.norm(start.twist) > 0.999 * ARM_SPEED, start.twist
    assert np.linalg.norm(end.twist) < 1e-9, end.twist
    return float(np.linalg.norm(end.position - start.position))


def run_two_arm_episode(arms, clock, rng):
    for arm in arms:
        arm.engage(60.0)
    drive_at_full_speed(arms, clock, rng)
    for arm in arms:
        arm.release()
