"""The UDP transport of franky-sim's servers, restricted to loopback and freed of libfranka's wall-clock timeout."""

import select
import socket
import struct
from contextlib import suppress
from pathlib import Path

from franky_sim.franka_server import FrankaServer, NonBlockingReceiver

TIMEVAL_SIZE = struct.calcsize("ll")


class LoopbackServer(FrankaServer):
    """libfranka drops a connection after 1 s without a datagram, which a rehearsal on a busy computer can exceed.

    So the receive timeout of a client in this process is disabled, until the connection is cut or closed.
    """

    _client_socket: socket.socket | None = None

    @property
    def last_state_id(self) -> int:
        return self._FrankaServer__message_id - 1

    def send_own_state(self) -> None:
        """Send this server's state, and not its gripper server's."""
        FrankaServer.send_state(self)

    def wait_for_datagram(self, timeout: float) -> None:
        select.select([self._FrankaServer__udp_socket], [], [], timeout)

    def restore_client_timeout(self) -> None:
        """The last state wakes a client that is already blocked, so that its next receive uses the timeout."""
        if self._client_socket is not None:
            self._client_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, self._client_timeout)
            self._client_socket.close()
            self._client_socket = None
            self.send_own_state()

    def reset_state(self) -> None:
        """Abort the TCP connection. After an orderly close, libfranka spins for a minute on a pending request."""
        self.restore_client_timeout()
        if self.tcp_connected:
            self._tcp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        super().reset_state()

    def _setup_udp_connection(self, network_udp_port: int) -> None:
        """Replaces franky-sim's method, which binds every interface."""
        udp_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        udp_socket.bind((self.hostname, 0))
        udp_socket.setblocking(False)
        self._FrankaServer__udp_socket = udp_socket
        self._FrankaServer__udp_receiver = NonBlockingReceiver(udp_socket)
        self._FrankaServer__client_udp_port = network_udp_port
        self._client_socket = _duplicate_udp_socket(network_udp_port)
        if self._client_socket is not None:
            self._client_timeout = self._client_socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, TIMEVAL_SIZE)
            self._client_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, bytes(TIMEVAL_SIZE))


def _duplicate_udp_socket(port: int) -> socket.socket | None:
    """Return a duplicate of this process's UDP socket on `port`, or None if the client is another process."""
    for path in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # another thread has closed the descriptor
            if not path.is_socket():
                continue
            with socket.fromfd(int(path.name), socket.AF_INET, socket.SOCK_DGRAM) as candidate:
                is_udp = candidate.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL) == socket.IPPROTO_UDP
                if is_udp and candidate.getsockname() == ("0.0.0.0", port):
                    return socket.socket(fileno=candidate.detach())
    return None
