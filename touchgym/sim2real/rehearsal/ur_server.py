"""A UR controller on a loopback address, for the real ur_rtde. `rehearsal.ur5.UrServer` starts this as a process.

It has its own process because ur_rtde holds the GIL while it connects, and drops a connection that is silent for 2.5 s.
"""

import errno
import math
import secrets
import selectors
import socket
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection

import numpy as np

from touchgym.sim2real.rehearsal.ur_controller import Controller, ControllerConfig
from touchgym.sim2real.rehearsal.ur_protocol import SESSION_TYPES, RtdeSession, Session

HEARTBEAT_INTERVAL = 0.2  # s of wall time after which a stepped server repeats its state
BIND_ATTEMPT_COUNT = 10


@dataclass(frozen=True)
class Status:
    time: float
    position: np.ndarray
    twist: np.ndarray
    is_running: bool
    script_start_time: float  # infinite unless an uploaded script is about to start
    script_start_count: int
    watchdog_trip_count: int


@dataclass(frozen=True)
class Step:
    mean_twist: np.ndarray
    received_twists: list[np.ndarray]  # since the previous step


class ControllerServer:
    """With `is_real_time`, cycles follow the wall clock. Otherwise only `run_until` advances the controller's time.

    Blocking commands then take no time, so that their handshakes complete while the caller's clock stands still.
    """

    def __init__(self, config: ControllerConfig, is_real_time: bool) -> None:
        self._controller = Controller(config)
        self._is_real_time = is_real_time
        self._selector = selectors.SelectSelector()  # epoll rounds timeouts up to a millisecond
        self._sessions: list[Session] = []
        self._timestamp = 0.0
        self._outputs = self._controller.get_outputs()
        self._start_time = time.monotonic()
        self._send_time = -math.inf
        self._address = self._listen()

    def get_address(self) -> str:
        return self._address

    def get_status(self) -> Status:
        controller = self._controller
        return Status(
            controller.time,
            controller.conditions.pose[:3],
            controller.twist,
            controller.is_running,
            controller.script_start_time,
            controller.script_start_count,
            controller.watchdog_trip_count,
        )

    def set_conditions(self, changes: dict) -> float:
        """Change fields of `Conditions`, send the new state to the clients, and return its timestamp."""
        self._controller.conditions = replace(self._controller.conditions, **changes)
        self._update_outputs()
        self._send_outputs()
        return self._timestamp

    def run_until(self, end_time: float) -> Step:
        """Run the cycles up to `end_time`. The clients receive the result at the next `set_conditions`."""
        controller = self._controller
        twists = []
        while controller.cycle_count + 1 <= end_time * controller.config.rate + 1e-6:
            controller.run_cycle()
            twists.append(controller.twist)
        step = Step(np.mean(twists or [controller.twist], axis=0), controller.received_twists)
        controller.received_twists = []
        return step

    def drop_connections(self) -> None:
        for session in list(self._sessions):
            self._close_session(session)

    def serve(self, parent: Connection) -> None:
        """Answer `(method, arguments)` requests, each after the clients' packets that were sent before it."""
        self._selector.register(parent, selectors.EVENT_READ)
        while True:
            ready = [key for key, _ in self._selector.select(self._get_select_timeout())]
            if self._is_real_time:
                self._run_due_cycle()
            client_keys = [key for key in ready if key.fileobj is not parent]
            for key in client_keys:
                if isinstance(key.data, Session):
                    self._receive_from(key.data)
                else:
                    self._accept_client(key.data)
            if ready and not client_keys:
                method, arguments = parent.recv()
                parent.send(getattr(self, method)(*arguments))
            if not self._is_real_time:
                self._run_blocking_command()

    def _listen(self) -> str:
        """Bind ur_rtde's fixed ports on a free address in 127.0.0.0/8, and return that address."""
        for _ in range(BIND_ATTEMPT_COUNT):
            address = ".".join(["127", *(str(1 + secrets.randbelow(254)) for _ in range(3))])
            with ExitStack() as stack:
                try:
                    listeners = [stack.enter_context(socket.create_server((address, port))) for port in SESSION_TYPES]
                except OSError as error:
                    if error.errno != errno.EADDRINUSE:
                        raise
                    continue
                stack.pop_all()
            for listener in listeners:
                self._selector.register(listener, selectors.EVENT_READ, listener)
            return address
        raise OSError(errno.EADDRINUSE, f"another program uses one of the ports {list(SESSION_TYPES)} on loopback")

    def _get_select_timeout(self) -> float:
        if not self._is_real_time:
            return HEARTBEAT_INTERVAL
        return self._start_time + self._controller.time + 1 / self._controller.config.rate - time.monotonic()

    def _run_due_cycle(self) -> None:
        if self._get_select_timeout() > 0:
            return
        self._controller.run_cycle()
        self._controller.received_twists.clear()
        # Missed cycles are dropped: a burst of them would trip the watchdog before a client could answer.
        self._start_time -= min(self._get_select_timeout(), 0)
        self._update_outputs()
        self._send_outputs(self._controller.cycle_count)

    def _run_blocking_command(self) -> None:
        controller = self._controller
        has_command = controller.has_blocking_command
        if has_command:
            controller.run_script()
        if has_command and not controller.conditions.is_disconnected:
            self._outputs = controller.get_outputs()
        has_new_client = any(isinstance(s, RtdeSession) and s.needs_first_state for s in self._sessions)
        if has_command or has_new_client or time.monotonic() - self._send_time >= HEARTBEAT_INTERVAL:
            self._send_outputs()

    def _update_outputs(self) -> None:
        """While disconnected, clients keep receiving the last state, so that no wall-clock timeout applies."""
        if not self._controller.conditions.is_disconnected:
            self._outputs = self._controller.get_outputs()
            self._timestamp = max(self._controller.time, math.nextafter(self._timestamp, math.inf))

    def _send_outputs(self, cycle_index: int = 0) -> None:
        self._send_time = time.monotonic()
        for session in self._sessions:
            if isinstance(session, RtdeSession) and cycle_index % session.cycles_per_output == 0:
                session.send_outputs(self._outputs | {"timestamp": self._timestamp})

    def _accept_client(self, listener: socket.socket) -> None:
        client, _ = listener.accept()
        if self._controller.conditions.is_disconnected:
            client.close()
            return
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        session = SESSION_TYPES[listener.getsockname()[1]](client, self._controller)
        self._sessions.append(session)
        self._selector.register(client, selectors.EVENT_READ, session)

    def _receive_from(self, session: Session) -> None:
        data = b""
        with suppress(ConnectionError):
            data = session.client.recv(65536)
            session.client.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, True)  # or Nagle delays ur_rtde's writes
        if data:
            session.receive(data)
        else:
            self._close_session(session)

    def _close_session(self, session: Session) -> None:
        self._sessions.remove(session)
        self._selector.unregister(session.client)
        session.client.close()


def main() -> None:
    parent = Connection(int(sys.argv[1]))
    with suppress(EOFError, ConnectionError):
        ControllerServer(*parent.recv()).serve(parent)
