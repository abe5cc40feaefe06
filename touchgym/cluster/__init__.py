"""Batch work on a Dask cluster. Inside `connect`, `map_jobs` submits its jobs there instead of to local processes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from touchgym.cluster import jobs
from touchgym.cluster.dask_executor import DaskExecutor, check_package_version
from touchgym.config import validation
from touchgym.storage.versions import PACKAGES

if TYPE_CHECKING:
    from dask_jobqueue import SLURMCluster

CONNECT_TIMEOUT = 10  # s for a scheduler to respond, and then for a worker to join it


@contextmanager
def connect(address: str | None, out: str | os.PathLike[str] = ".", workers: int | None = None) -> Iterator[None]:
    """Run the block's batch jobs on a Dask cluster.

    Every worker must have this process's package versions, and both the current directory and `out` at the same paths.

    Args:
        address: A scheduler's address, "slurm" to start new workers, or None to run on this machine.
        out: The output directory.
        workers: The number of workers; required with "slurm".
    """
    if address is None:
        yield
        return
    try:
        import distributed
    except ImportError:
        raise ValueError(
            'a cluster needs Dask; in touchgym\'s source directory, run pip install ".[cluster]"'
        ) from None
    with ExitStack() as stack:
        slurm_cluster = stack.enter_context(_start_slurm_cluster(workers)) if address == "slurm" else None
        try:
            client = distributed.Client(slurm_cluster or address, timeout=CONNECT_TIMEOUT, set_as_default=False)
            stack.enter_context(client)
            client.wait_for_workers(1, None if slurm_cluster else CONNECT_TIMEOUT)
        except TimeoutError:
            raise OSError(f"the Dask scheduler at {address} has no workers") from None
        except (OSError, ValueError, KeyError) as error:
            raise OSError(f"no Dask scheduler answers at {address} ({error}); give tcp://HOST:PORT, or slurm") from None
        executor = DaskExecutor(client, workers or len(client.nthreads()))
        _check_worker_versions(executor)
        _check_shared_directories(executor, Path(out).resolve())
        token = jobs.ACTIVE_CLUSTER.set(executor)
        stack.callback(jobs.ACTIVE_CLUSTER.reset, token)
        try:
            yield
        except distributed.KilledWorker as error:
            raise OSError(f"one job killed several workers, possibly by running out of memory: {error}") from None


@contextmanager
def _start_slurm_cluster(workers: int | None) -> Iterator["SLURMCluster"]:
    from dask_jobqueue import SLURMCluster

    if workers is None:
        raise ValueError("with slurm, give --workers: the number of workers to request")
    try:
        cluster = SLURMCluster(n_workers=validation.validate_int("workers", workers, 1, jobs.MAX_WORKERS))
    except (ValueError, RuntimeError, OSError) as error:
        raise OSError(f"cannot start Slurm jobs from Dask's jobqueue.slurm settings: {error}") from None
    with cluster:
        yield cluster


def _check_worker_versions(executor: DaskExecutor) -> None:
    for package in PACKAGES:
        for worker, worker_version in executor.run_on_all_workers(version, package).items():
            check_package_version(f"worker {worker}", package, worker_version, version(package))


def _check_shared_directories(executor: DaskExecutor, output_directory: Path) -> None:
    """Raise OSError unless every worker shares the current directory and `output_directory`, which need not exist."""
    existing_ancestor = next(path for path in (output_directory, *output_directory.parents) if path.is_dir())
    with tempfile.NamedTemporaryFile(dir=existing_ancestor, prefix=".touchgym-") as marker_file:
        _check_path_on_workers(executor, Path(marker_file.name), existing_ancestor)
    _check_path_on_workers(executor, Path.cwd(), Path.cwd())


def _check_path_on_workers(executor: DaskExecutor, path: Path, directory: Path) -> None:
    for worker, exists in executor.run_on_all_workers(os.path.exists, path).items():
        if not exists:
            raise OSError(f"worker {worker} cannot access {directory}, which must be on a shared disk")
