"""Loading the batches of later steps in threads, while the current step runs."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Batch = TypeVar("Batch")


def prefetch_batches(
    load_batch: Callable[[int], Batch], steps: range, thread_count: int
) -> Generator[Batch, None, None]:
    """Yield `load_batch(step)` for each of `steps`, in order, with up to `thread_count` of them loading ahead.

    The first batch is loaded before any thread starts, so only that call may change the dataset.
    """
    remaining_steps = iter(steps)
    batch = load_batch(next(remaining_steps))
    pending: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        while True:
            for step in islice(remaining_steps, thread_count - len(pending)):
                pending.append(executor.submit(load_batch, step))
            yield batch
            if not pending:
                return
            batch = pending.popleft().result()
