import os
import signal

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # each core already runs a test; torch reads this when it loads
signal.signal(signal.SIGINT, signal.default_int_handler)  # child processes inherit a background shell's SIG_IGN

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def run_headless_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(__file__), prepend=os.pathsep)  # noqa: PTH120


@pytest.fixture
def speed_up_ur5_resets(monkeypatch):
    """Multiply a reset's speeds by 2.5, in tests that do not depend on them. Each rehearsed period takes over 10 ms."""
    monkeypatch.setattr("touchgym.sim2real.backends.dual_arm.RESET_SPEED", 0.2)
    monkeypatch.setattr("touchgym.sim2real.backends.dual_arm.RESET_ANGULAR_SPEED", 1.0)
