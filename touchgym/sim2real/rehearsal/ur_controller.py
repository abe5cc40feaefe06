"""A model of a UR controller that runs ur_rtde's control script, one control cycle at a time."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

# Values of the command register, input_int_register_0, and of the script's status, output_int_register_0.
NO_COMMAND, SPEED_L, SET_WATCHDOG, GET_TCP_OFFSET, STOP_SCRIPT = 0, 10, 35, 40, 255
READY, DONE = 1, 2
STOPPED, PLAYING, PAUSED = 1, 2, 4  # runtime_state
NORMAL_BIT, PROTECTIVE_STOP_BIT, SAFEGUARD_STOP_BIT = 1 << 0, 1 << 2, 1 << 4  # safety_status_bits
COMMAND_REGISTER = "input_int_register_0"
BRAKING = 10.0  # m/s^2 and rad/s^2 after the script ends; an assumption


@dataclass(frozen=True)
class ControllerConfig:
    rate: int = 125  # Hz: 125 is a CB3, and 500 an e-Series
    script_start_delay: float = 0.0  # s from upload to the first cycle
    tool_length: float = 0.0  # m along the flange's z
    is_remote_control: bool = True
    robot_mode: int = 7  # running


@dataclass
class Conditions:
    """What the controller measures, and the faults that are present."""

    pose: np.ndarray = field(default_factory=lambda: np.zeros(6))
    joints: np.ndarray = field(default_factory=lambda: np.zeros(6))
    force: np.ndarray = field(default_factory=lambda: np.zeros(6))
    is_protective_stopped: bool = False
    is_safeguard_stopped: bool = False  # pauses the script, which resumes afterwards
    is_disconnected: bool = False
    speed_latency: float = 0.0  # s by which speed commands arrive late


@dataclass(frozen=True)
class Speed:
    twist: np.ndarray = field(default_factory=lambda: np.zeros(6))
    acceleration: float = BRAKING
    duration: float = 0.0  # s; with 0, `speedl` returns only when it has reached `twist`


class Controller:
    """The script reads the command register once a cycle, and a speed stays in force until it reads another.

    Any write to that register resets the watchdog. The tool's position is integrated; its orientation is not.
    """

    def __init__(self, config: ControllerConfig) -> None:
        self.config = config
        self.conditions = Conditions()
        self.twist = np.zeros(6)
        self.cycle_count = 0
        self.is_running = False
        self.script_start_time = math.inf
        self.script_start_count = 0
        self.watchdog_trip_count = 0
        self.received_twists: list[np.ndarray] = []
        self._inputs: dict[str, float] = {COMMAND_REGISTER: NO_COMMAND}
        self._delayed_inputs = deque[tuple[float, Mapping[str, float]]]()
        self._outputs: dict[str, float] = {}
        self._input_time = 0.0
        self._watchdog_timeout = math.inf
        self._is_executing = False
        self._requested_speed = Speed()
        self._active_speed = Speed()

    @property
    def time(self) -> float:
        return self.cycle_count / self.config.rate

    @property
    def has_blocking_command(self) -> bool:
        """Whether ur_rtde waits for the script: to start, to run a command, or to see the register cleared."""
        is_blocking = self._is_executing or self._inputs[COMMAND_REGISTER] not in (NO_COMMAND, SPEED_L)
        return self.time >= self.script_start_time or (self.is_running and is_blocking)

    def upload_script(self) -> None:
        self.stop_script()
        if self.config.is_remote_control:
            self.script_start_time = self.time + self.config.script_start_delay

    def stop_script(self) -> None:
        self.is_running = False
        self.script_start_time = math.inf
        self._watchdog_timeout = math.inf
        self._is_executing = False
        self._requested_speed = self._active_speed = Speed()

    def write_inputs(self, values: Mapping[str, float]) -> None:
        self._input_time = self.time
        is_speed = values.get(COMMAND_REGISTER) == SPEED_L
        if is_speed:
            self.received_twists.append(_read_speed(values).twist)
        if is_speed and self.conditions.speed_latency:
            self._delayed_inputs.append((self.time + self.conditions.speed_latency, values))
        else:
            self._delayed_inputs.clear()
            self._inputs.update(values)

    def get_outputs(self) -> dict[str, float | np.ndarray]:
        """Return RTDE output variables by name. Those that are absent are zero."""
        conditions = self.conditions
        stop_bits = PROTECTIVE_STOP_BIT * conditions.is_protective_stopped
        stop_bits |= SAFEGUARD_STOP_BIT * conditions.is_safeguard_stopped
        script_state = PAUSED if conditions.is_safeguard_stopped else PLAYING
        return {
            **self._outputs,
            "actual_TCP_pose": conditions.pose,
            "actual_TCP_speed": self.twist,
            "actual_TCP_force": conditions.force,
            "actual_q": conditions.joints,
            "robot_mode": self.config.robot_mode,
            "runtime_state": script_state if self.is_running else STOPPED,
            "safety_status_bits": stop_bits or NORMAL_BIT,
        }

    def run_cycle(self) -> None:
        self.cycle_count += 1
        while self._delayed_inputs and self._delayed_inputs[0][0] <= self.time:
            self._inputs.update(self._delayed_inputs.popleft()[1])
        if self.time - self._input_time > self._watchdog_timeout:
            self.watchdog_trip_count += 1
            self.stop_script()
        self.run_script()
        self._move_tool()

    def run_script(self) -> None:
        """Run one iteration of the script's main loop."""
        if self.time >= self.script_start_time:
            self.script_start_time = math.inf
            self.script_start_count += 1
            self.is_running = True
        if self.conditions.is_protective_stopped:
            self.stop_script()
        if not self.is_running or self.conditions.is_safeguard_stopped:
            return
        command = self._inputs[COMMAND_REGISTER]
        if command == SPEED_L:
            self._requested_speed = _read_speed(self._inputs)
            self._outputs["output_int_register_0"] = READY
        elif command == NO_COMMAND:
            self._is_executing = False
            self._outputs["output_int_register_0"] = READY
        elif not self._is_executing:
            self._is_executing = True
            self._run_blocking_command(int(command))

    def _run_blocking_command(self, command: int) -> None:
        if command == STOP_SCRIPT:
            self.stop_script()
            return
        if command == SET_WATCHDOG:
            self._watchdog_timeout = 1 / self._inputs["input_double_register_0"]
        elif command == GET_TCP_OFFSET:
            self._outputs["output_double_register_2"] = self.config.tool_length
        else:
            raise NotImplementedError(f"the controller model does not implement command {command}")
        self._outputs["output_int_register_0"] = DONE

    def _move_tool(self) -> None:
        if self._active_speed.duration or np.abs(self._active_speed.twist - self.twist).max() < 1e-9:
            self._active_speed = self._requested_speed
        speed = Speed() if self.conditions.is_safeguard_stopped else self._active_speed
        change = (speed.twist - self.twist).reshape(2, 3)
        max_change = speed.acceleration / self.config.rate
        scale = max_change / np.maximum(np.linalg.norm(change, axis=1, keepdims=True), max_change)
        self.twist = self.twist + (change * scale).ravel()
        self.conditions.pose[:3] += self.twist[:3] / self.config.rate


def _read_speed(inputs: Mapping[str, float]) -> Speed:
    values = [inputs[f"input_double_register_{index}"] for index in range(8)]
    return Speed(np.array(values[:6]), values[6], values[7])
