"""An executor that runs jobs on Dask workers, in the client's working directory and with its package versions."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from touchgym.storage.versions import PACKAGES, get_package_versions

if TYPE_CHECKING:
    from distributed import Client

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_JOB_LOCK = threading.Lock()  # a worker's threads share one env and one Blender process


class DaskExecutor(Executor):
    def __init__(self, client: "Client", worker_count: int) -> None:
        self.worker_count = worker_count
        self._client = client
        self._executor = client.get_executor(pure=False)

    def submit(
        self, function: Callable[Parameters, Result], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Future[Result]:
        return self._executor.submit(_run_on_worker, Path.cwd(), get_package_versions(), function, *args, **kwargs)

    def run_on_all_workers(self, function: Callable[..., Result], *args: object) -> dict[str, Result]:
        """Return the results by worker address. Raise OSError, naming the first worker on which `function` raised."""
        results = self._client.run(function, *args, on_error="return")
        for worker, result in results.items():
            if isinstance(result, BaseException):
                raise OSError(f"on worker {worker}: {result}")
        return results


def check_package_version(worker_name: str, package: str, worker_version: str, client_version: str) -> None:
    if worker_version != client_version:
        raise ValueError(
            f"{worker_name} has {package} {worker_version}, and this machine {client_version}; results would differ"
        )


def _run_on_worker(
    working_directory: Path,
    client_versions: dict[str, str],
    function: Callable[Parameters, Result],
    /,
    *args: Parameters.args,
    **kwargs: Parameters.kwargs,
) -> Result:
    for package in PACKAGES:  # a worker may have joined since `connect`
        check_package_version("a worker", package, get_package_versions()[package], client_versions[package])
    with _JOB_LOCK:
        os.chdir(working_directory)
        return function(*args, **kwargs)
