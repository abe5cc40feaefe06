"""An executor for long jobs that may crash. A crash affects no other job, and shutdown kills all jobs at once."""

import os
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import psutil

from touchgym.cluster.jobs import make_process_pool


class CrashTolerantExecutor(Executor):
    """Each worker is a pool of one process. If it dies, the job returns `crash_result` and the pool is replaced."""

    def __init__(self, worker_count: int, crash_result: object) -> None:
        self._thread_pool = ThreadPoolExecutor(worker_count)
        self._crash_result = crash_result
        self._idle_pools = SimpleQueue[Executor | None]()  # None is a worker that has not been started
        self._processes_by_pool: dict[Executor, psutil.Process] = {}
        self._is_shutting_down = False
        for _ in range(worker_count):
            self._idle_pools.put(None)

    def submit(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> Future:
        return self._thread_pool.submit(self._run_in_process, partial(function, *args, **kwargs))

    def _run_in_process(self, function: Callable[[], object]) -> object:
        pool = self._idle_pools.get()
        try:
            if pool is None:
                pool = make_process_pool(1)
                process_id = pool.submit(os.getpid).result()
                self._processes_by_pool[pool] = psutil.Process(process_id)
            if self._is_shutting_down:
                return self._crash_result
            return pool.submit(function).result()
        except BrokenExecutor:
            pool = None
            return self._crash_result
        finally:
            self._idle_pools.put(pool)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_shutting_down = True
        self._thread_pool.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes_by_pool.values()):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._thread_pool.shutdown()
        for pool in self._processes_by_pool:
            pool.shutdown()
