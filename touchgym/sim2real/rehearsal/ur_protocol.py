"""The server side of a UR controller's three protocols: RTDE version 2, the dashboard and the script port."""

import re
import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from touchgym.sim2real.rehearsal.ur_controller import Controller

POLYSCOPE_VERSIONS = {125: (3, 15, 8, 0), 500: (5, 11, 1, 0)}  # by control rate
RTDE_HEADER = struct.Struct(">HB")  # packet size, packet type
PROTOCOL_VERSION, CONTROLLER_VERSION, SETUP_OUTPUTS, SETUP_INPUTS, START, PAUSE, DATA = b"VvOISPU"
VARIABLE_TYPES = {  # the first pattern that matches a variable's name applies
    r"\w+_int_register_\d+|robot_mode|safety_mode": "INT32",
    r"runtime_state|\w+_status_bits": "UINT32",
    r"actual_digital_\w+_bits": "UINT64",
    r"joint_mode": "VECTOR6INT32",
    r"actual_tool_accelerometer|payload_cog": "VECTOR3D",
    r"(actual|target)_(qd*|current|moment|TCP_\w+)|joint_\w+|actual_joint_voltage": "VECTOR6D",
    r"ft_raw_wrench|payload_inertia|external_force_torque": "VECTOR6D",
    r".*": "DOUBLE",
}
STRUCT_CODES = {
    "INT32": "i",
    "UINT32": "I",
    "UINT64": "Q",
    "DOUBLE": "d",
    "VECTOR3D": "ddd",
    "VECTOR6D": "dddddd",
    "VECTOR6INT32": "iiiiii",
}


class Recipe:
    """The variables in one kind of RTDE data packet."""

    def __init__(self, comma_separated_names: bytes) -> None:
        self._names = comma_separated_names.decode().rstrip(",").split(",")
        self.types = [
            next(type_name for pattern, type_name in VARIABLE_TYPES.items() if re.fullmatch(pattern, name))
            for name in self._names
        ]
        self._codes = [STRUCT_CODES[type_name] for type_name in self.types]
        self._struct = struct.Struct(">" + "".join(self._codes))

    def pack(self, values: Mapping[str, float | np.ndarray]) -> bytes:
        numbers: list[float] = []
        for name, code in zip(self._names, self._codes, strict=True):
            value = values.get(name, 0)
            numbers += value.tolist() if isinstance(value, np.ndarray) else [value] * len(code)
        return self._struct.pack(*numbers)

    def unpack_scalars(self, payload: bytes) -> dict[str, float]:
        return dict(zip(self._names, self._struct.unpack(payload), strict=True))


class Session(ABC):
    """One client's connection to one port."""

    def __init__(self, client: socket.socket, controller: Controller) -> None:
        self.client = client
        self.controller = controller
        self._buffer = b""

    def receive(self, data: bytes) -> None:
        self._buffer += data
        while size := self._handle_message():
            self._buffer = self._buffer[size:]

    def _send(self, data: bytes) -> None:
        with suppress(ConnectionError, BlockingIOError):  # the client has exited, or is suspended
            self.client.send(data)

    @abstractmethod
    def _handle_message(self) -> int:
        """Handle the first message in the buffer and return its size, or return 0 if it is incomplete."""


class RtdeSession(Session):
    def __init__(self, client: socket.socket, controller: Controller) -> None:
        super().__init__(client, controller)
        self.cycles_per_output = 1
        self.needs_first_state = False
        self._is_started = False
        self._input_recipes: list[Recipe] = []
        self._output_recipe = Recipe(b"timestamp")

    def send_outputs(self, values: Mapping[str, float | np.ndarray]) -> None:
        if self._is_started:
            self.needs_first_state = False
            self._send_packet(DATA, b"\1" + self._output_recipe.pack(values))

    def _handle_message(self) -> int:
        if len(self._buffer) < RTDE_HEADER.size:
            return 0
        size, packet_type = RTDE_HEADER.unpack_from(self._buffer)
        if len(self._buffer) < size:
            return 0
        payload = self._buffer[RTDE_HEADER.size : size]
        if packet_type != DATA:
            self._send_packet(packet_type, self._answer_request(packet_type, payload))
        elif not self.controller.conditions.is_disconnected:
            self.controller.write_inputs(self._input_recipes[payload[0] - 1].unpack_scalars(payload[1:]))
        return size

    def _answer_request(self, packet_type: int, payload: bytes) -> bytes:
        rate = self.controller.config.rate
        if packet_type == CONTROLLER_VERSION:
            return struct.pack(">4I", *POLYSCOPE_VERSIONS[rate])
        if packet_type == SETUP_OUTPUTS:
            self.cycles_per_output = round(rate / struct.unpack_from(">d", payload)[0])
            self._output_recipe = Recipe(payload[8:])
            return b"\1" + ",".join(self._output_recipe.types).encode()
        if packet_type == SETUP_INPUTS:
            self._input_recipes.append(Recipe(payload))
            return bytes([len(self._input_recipes)]) + ",".join(self._input_recipes[-1].types).encode()
        if packet_type in (START, PAUSE):
            self._is_started = self.needs_first_state = packet_type == START
        return bytes([packet_type in (PROTOCOL_VERSION, START, PAUSE)])

    def _send_packet(self, packet_type: int, payload: bytes) -> None:
        self._send(RTDE_HEADER.pack(RTDE_HEADER.size + len(payload), packet_type) + payload)


class DashboardSession(Session):
    def __init__(self, client: socket.socket, controller: Controller) -> None:
        super().__init__(client, controller)
        self._send(b"Connected: Universal Robots Dashboard Server\n")

    def _handle_message(self) -> int:
        line, separator, _ = self._buffer.partition(b"\n")
        if not separator:
            return 0
        config = self.controller.config
        answers = {
            "PolyscopeVersion": "URSoftware " + ".".join(map(str, POLYSCOPE_VERSIONS[config.rate])),
            "get serial number": "20205500000",
            "is in remote control": str(config.is_remote_control).lower(),
            "stop": "Stopped",
        }
        if line == b"stop":
            self.controller.stop_script()
        self._send(answers.get(line.decode(), "could not understand").encode() + b"\n")
        return len(line) + 1


class ScriptSession(Session):
    """Takes any complete program for ur_rtde's control script. URScript is not interpreted."""

    def _handle_message(self) -> int:
        script, terminator, _ = self._buffer.partition(b"\nend\n")
        if not terminator:
            return 0
        self.controller.upload_script()
        return len(script) + len(terminator)


SESSION_TYPES: dict[int, type[Session]] = {29999: DashboardSession, 30003: ScriptSession, 30004: RtdeSession}  # by port
