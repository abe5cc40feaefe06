import pytest

from touchgym.policies.training.prefetch import prefetch_batches


@pytest.mark.parametrize("thread_count", [1, 4])
def test_prefetched_batches_keep_their_order_and_their_range(thread_count):
    loaded_steps = []

    def load_batch(step):
        loaded_steps.append(step)
        return 10 * step

    assert list(prefetch_batches(load_batch, range(3, 20), thread_count)) == list(range(30, 200, 10))
    assert loaded_steps[0] == 3 and sorted(loaded_steps) == list(range(3, 20))
