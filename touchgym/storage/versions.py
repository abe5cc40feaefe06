"""The package versions that every stored file records."""

import platform
from functools import cache
from importlib.metadata import version

PACKAGES = ("touchgym", "mujoco", "gymnasium", "numpy", "numba", "h5py")  # their versions affect numerical results


@cache
def get_package_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
