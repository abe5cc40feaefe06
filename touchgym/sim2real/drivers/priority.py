"""Real-time priority for an SDK's own threads, and for no others.

libfranka raises the thread that connects, and leaves it so. A policy, and every thread or process that it
starts, would then take cores from the arm's control loop and from the rest of the computer.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

Priority = tuple[int, "os.sched_param"] | None  # a scheduling policy and its parameters. Only Linux has them


def get_thread_priority() -> Priority:
    return (os.sched_getscheduler(0), os.sched_getparam(0)) if sys.platform == "linux" else None


@contextmanager
def use_thread_priority(priority: Priority = None) -> Iterator[None]:
    """Threads started inside inherit `priority`, or the one that an SDK sets. The caller's is restored on exit."""
    previous_priority = get_thread_priority()
    try:
        _set_thread_priority(priority)
        yield
    finally:
        _set_thread_priority(previous_priority)


def _set_thread_priority(priority: Priority) -> None:
    if sys.platform == "linux" and priority is not None:
        os.sched_setscheduler(0, *priority)
