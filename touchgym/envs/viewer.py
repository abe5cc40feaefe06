"""`render_mode="human"`: MuJoCo's interactive viewer, throttled to real time."""

import atexit
import copy
import os
import sys
import threading
import time
from typing import TYPE_CHECKING

import mujoco

if TYPE_CHECKING:
    from mujoco.viewer import Handle

THREAD_JOIN_TIMEOUT = 10.0  # s


class Viewer:
    """A window that opens at the first frame. It displays a copy of `data`, so user input cannot alter the episode."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, period: float) -> None:
        # GLFW would exit the process instead of raising.
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise ValueError('render_mode="human" needs a display, and there is none; use "rgb_array"')
        self._source_data = data
        self._period = period
        self._model = copy.copy(model)
        self._data = mujoco.MjData(self._model)
        self._window: Handle | None = None
        self._window_threads: set[threading.Thread] = set()
        self._next_frame_time = 0.0

    def show_frame(self) -> None:
        """Display the current state, at least one period after the previous frame."""
        if self._window is None:
            self._window = self._open_window()
        if not self._window.is_running():
            return
        time.sleep(max(self._next_frame_time - time.monotonic(), 0))
        self._next_frame_time = time.monotonic() + self._period
        with self._window.lock():
            mujoco.mj_copyState(self._model, self._source_data, self._data, mujoco.mjtState.mjSTATE_INTEGRATION)
            mujoco.mj_forward(self._model, self._data)
        self._window.sync()

    def close(self) -> None:
        if self._window is None:
            return
        self._window.close()
        self._window = None
        atexit.unregister(self.close)
        # If Python exits while the window's thread is still rendering, GLFW deadlocks.
        for thread in self._window_threads:
            thread.join(THREAD_JOIN_TIMEOUT)

    def _open_window(self) -> "Handle":
        from mujoco.viewer import launch_passive  # loads OpenGL, which nothing else needs

        existing_threads = set(threading.enumerate())
        window = launch_passive(self._model, self._data, show_left_ui=False, show_right_ui=False)
        self._window_threads = set(threading.enumerate()) - existing_threads
        atexit.register(self.close)
        return window
