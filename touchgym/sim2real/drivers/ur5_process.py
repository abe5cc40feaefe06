"""The parent's handle on the child process that `ur5_worker` implements."""

import itertools
import subprocess
import sys
from multiprocessing import Pipe
from typing import Any

from touchgym.errors import RobotStopped
from touchgym.sim2real.drivers import ur5_worker
from touchgym.sim2real.site import Clock

POLL_INTERVAL = 0.01  # s


class WorkerProcess:
    """Not thread-safe. Timeouts are measured on `clock`."""

    def __init__(self, address: str, clock: Clock) -> None:
        self._address = address
        self._clock = clock
        self._request_ids = itertools.count()
        self._connection, child_connection = Pipe()
        with child_connection:
            descriptor = child_connection.fileno()
            # In its own session the worker receives neither Ctrl-C nor Ctrl-Z, so it can still stop the arm.
            self.process = subprocess.Popen(
                [sys.executable, "-P", ur5_worker.__file__, str(descriptor), address],
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor],
                start_new_session=True,
            )

    def call(self, method: str, *arguments: object, timeout: float) -> Any:
        """Return the result of `ArmWorker.method(*arguments)`. Raise RobotStopped or ValueError if it fails."""
        request_id = next(self._request_ids)
        deadline = self._clock.now() + timeout
        try:
            self._connection.send({"id": request_id, "method": method, "arguments": arguments})
            reply = self._receive_reply(method, deadline)
            while reply["id"] != request_id:  # the reply to a call that was interrupted
                reply = self._receive_reply(method, deadline)
        except TimeoutError:
            message = f"the UR5 at {self._address} does not answer: {method} timed out after {timeout:g} s"
            raise RobotStopped("lost_connection", message) from None
        except (EOFError, OSError):
            raise RobotStopped("lost_connection", f"the process for the UR5 at {self._address} has exited") from None
        if "result" in reply:
            return reply["result"]
        if reply["reason"] == "invalid_value":
            raise ValueError(reply["message"])
        raise RobotStopped(reply["reason"], f"the UR5 at {self._address}: {reply['message']}")

    def kill(self) -> None:
        """If the script is still running, the controller's watchdog stops it."""
        self.process.kill()
        self.process.wait()
        self._connection.close()

    def _receive_reply(self, method: str, deadline: float) -> dict[str, Any]:
        while True:
            is_last_poll = self._clock.now() >= deadline  # evaluated first, in case this process is suspended
            if self._poll_reply(method):
                return self._connection.recv()
            if is_last_poll:
                raise TimeoutError

    def _poll_reply(self, method: str) -> bool:
        return self._connection.poll(POLL_INTERVAL)
