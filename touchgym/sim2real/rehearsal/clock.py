"""The simulated clock. Only one thread runs at a time, so the timing does not depend on the computer's speed."""

import heapq
import itertools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Protocol

from touchgym.sim2real.site import Clock

TIME_TOLERANCE = 1e-9  # s


class Simulation(Protocol):
    @property
    def time(self) -> float: ...

    def run_until(self, end_time: float) -> None: ...


class _SleepingThread(NamedTuple):
    wake_time: float
    sequence_number: int
    wake_signal: threading.Semaphore


class LockstepClock(Clock):
    """Time advances only while the control loop sleeps. It wakes each due thread, and waits until that sleeps again."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._sequence_numbers = itertools.count()
        self._sleeping_threads: list[_SleepingThread] = []  # a heap
        self._yield_signal = threading.Semaphore(0)
        self._thread_state = threading.local()
        self._is_killing = False

    def now(self) -> float:
        return self._simulation.time

    def get_unix_time(self) -> float:
        return self.now()

    def sleep_until(self, end_time: float) -> None:
        wake_signal = getattr(self._thread_state, "wake_signal", None)
        if wake_signal is None:
            self._advance_to(end_time)
            return
        heapq.heappush(self._sleeping_threads, _SleepingThread(end_time, next(self._sequence_numbers), wake_signal))
        self._yield_signal.release()
        wake_signal.acquire()
        if self._is_killing:
            raise SystemExit

    def start_thread(self, target: Callable[[], None]) -> None:
        def run_in_lockstep() -> None:
            self._thread_state.wake_signal = threading.Semaphore(0)
            try:
                with suppress(SystemExit):
                    target()
            finally:
                self._yield_signal.release()

        super().start_thread(run_in_lockstep)
        self._yield_signal.acquire()

    def kill_threads(self) -> None:
        """End every thread on this clock, as the death of their process would."""
        self._is_killing = True
        while self._sleeping_threads:
            self._resume_thread(self._sleeping_threads.pop())
        self._is_killing = False

    def _advance_to(self, end_time: float) -> None:
        while self._sleeping_threads and self._sleeping_threads[0].wake_time <= end_time + TIME_TOLERANCE:
            self._simulation.run_until(self._sleeping_threads[0].wake_time)
            self._resume_thread(heapq.heappop(self._sleeping_threads))
        self._simulation.run_until(end_time)

    def _resume_thread(self, thread: _SleepingThread) -> None:
        thread.wake_signal.release()
        self._yield_signal.acquire()
