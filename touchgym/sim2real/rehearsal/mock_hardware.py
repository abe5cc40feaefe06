"""What the mock benches share: a lab file, a scripted operator, fault injection and a log of commands."""

import math
import os
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from touchgym.config import overrides, validation
from touchgym.sim2real.lab import TEMPLATE_PATH, parse_lab
from touchgym.sim2real.rehearsal.clock import LockstepClock
from touchgym.sim2real.site import Operator, Site

FAULTS = ("latency", "dropped", "frozen", "disconnect", "reflex", "protective-stop", "push")
FRAME_LATENCY = 0.4  # s, during the "latency" fault
PUSH_FORCE = 70.0  # N, during the "push" fault


class ToolMotion(NamedTuple):
    """The true state of the tool points, with one row for each arm."""

    positions: np.ndarray
    speeds: np.ndarray


class MockHardware(Operator, ABC):
    """Pass `site` to `gym.make` as `lab`. This is also the operator, which always consents and answers truthfully."""

    site: Site

    def __init__(self) -> None:
        self.clock = LockstepClock(self)
        self.requests: list[str] = []  # each prompt for consent or setup
        self.commands: list[np.ndarray] = []  # as they reach the SDK: the Franka's goals, or each UR5's twists
        self.fault_start_time = math.inf
        self._injected_fault = ""

    @property
    @abstractmethod
    def time(self) -> float: ...

    @abstractmethod
    def run_until(self, end_time: float) -> None: ...

    @abstractmethod
    def get_tool_motion(self) -> ToolMotion: ...

    @property
    def fault(self) -> str:
        """The active fault, or an empty string."""
        return self._injected_fault if self._injected_fault and self.time >= self.fault_start_time else ""

    def inject_fault(self, fault: str, delay: float = 0.0) -> None:
        """Start `fault` after `delay` seconds, until `clear_fault`. "protective-stop" is the UR5's "reflex"."""
        validation.validate_choice("fault", fault, FAULTS)
        self.fault_start_time = self.time + delay
        self._injected_fault = "reflex" if fault == "protective-stop" else fault

    def clear_fault(self) -> None:
        self._injected_fault = ""
        self.fault_start_time = math.inf

    def request_consent(self, request: str) -> None:
        self.requests.append(request)

    def approve_driver(self, key: str, driver: str) -> None:
        """Approve every driver: a rehearsal's lab comes from the template and the calling program, not from a file."""

    def close(self) -> None:
        self.clock.kill_threads()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _create_site(
        self,
        bench_name: str,
        recordings: str | os.PathLike[str],
        lab_overrides: dict[str, Any],
        mock_sdks: Mapping[str, object],
    ) -> None:
        """Set `site` to one bench of the template lab, with `lab_overrides` applied by dotted key."""
        values = {"recordings": str(recordings), bench_name: tomllib.loads(TEMPLATE_PATH.read_text())[bench_name]}
        lab = parse_lab(overrides.merge_tables(values, lab_overrides), Path.cwd())
        self.site = Site(lab, self.clock, self, mock_sdks)
