"""The seeds of evaluation episodes, and temporary seeding of the global random generators."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from touchgym.config import validation

FIRST_TUNING_SEED = 10_000  # lower seeds are for testing
MAX_FIRST_SEED = 2**62


def validate_first_seed(first_seed: object) -> int:
    return validation.validate_int("first_seed", first_seed, 0, MAX_FIRST_SEED)


def describe_seeds(seeds: range) -> str:
    purpose = "tuning" if seeds.start >= FIRST_TUNING_SEED else "test"
    return f"{purpose} seeds {seeds[0]} to {seeds[-1]}"


@contextmanager
def seed_global_generators(seed: int) -> Iterator[None]:
    """Seed Python's, NumPy's and, if it is loaded, torch's generators for the block, then restore them."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        random.seed(seed)
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(seed % 2**32)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
            if torch.cuda.is_initialized():
                stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
                torch.cuda.manual_seed_all(seed)
        yield
