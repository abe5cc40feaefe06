import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import draw_random_number, get_process_id

from touchgym.cluster.jobs import Job, map_jobs


def test_results_do_not_depend_on_workers_executor_or_count():
    serial_results = map_jobs(draw_random_number, 9, seed=3, workers=1)
    assert [index for index, _ in serial_results] == list(range(9))
    assert map_jobs(draw_random_number, 9, seed=3, workers=3) == serial_results
    with ThreadPoolExecutor(4) as executor:
        assert map_jobs(draw_random_number, 5, seed=3, executor=executor) == serial_results[:5]


def test_runs_share_no_seeds():
    seeds = [Job(seed, index).seed for seed in range(30) for index in range(30)]
    assert len(set(seeds)) == 900
    assert min(seeds) > 10**9


def test_workers_are_separate_processes():
    assert len(set(map_jobs(get_process_id, 8, seed=0, workers=2)) - {os.getpid()}) == 2


def test_stored_jobs_are_not_run_again_and_the_progress_bar_counts_them(capsys):
    started_indices = []

    def run_job(job):
        started_indices.append(job.index)
        return "new"

    results = map_jobs(run_job, 4, seed=0, workers=1, stored=lambda job: "old" if job.index % 2 else None)
    assert started_indices == [0, 2]
    assert results == ["new", "old", "new", "old"]
    assert "4/4" in capsys.readouterr().err


def test_a_failing_job_stops_the_run_with_its_error():
    started_indices = []

    def fail_job(job):
        started_indices.append(job.index)
        raise KeyError("broken")

    with pytest.raises(KeyError, match="broken"):
        map_jobs(fail_job, 1000, seed=0, workers=1)
    assert len(started_indices) <= 2


@pytest.mark.parametrize(
    "invalid_arguments", [{"count": 0}, {"count": 10**9}, {"seed": -1}, {"workers": 0}, {"workers": 1.5}]
)
def test_invalid_counts_are_refused(invalid_arguments):
    with pytest.raises(ValueError, match="an integer"):
        map_jobs(draw_random_number, **{"count": 1, "seed": 0} | invalid_arguments)
