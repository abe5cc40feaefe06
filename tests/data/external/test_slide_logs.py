from pathlib import Path

import numpy as np
import pytest
from slide_runs import simulate_runs

from touchgym.cli.main import main
from touchgym.data.external.slide_logs import read_slide_logs, write_slide_logs
from touchgym.policies.sliding.dynamics import Dynamics, fit_dynamics
from touchgym.studies.cloth.sliding import fit_slide_logs


def test_a_log_as_a_european_spreadsheet_saves_it_gives_the_same_fit():
    write_slide_logs(Path("clean.csv"), simulate_runs())
    header, *rows = Path("clean.csv").read_text().replace(",", ";").replace(".", ",").splitlines()
    Path("saved.csv").write_text("\r\n".join(["Towel runs;;", header.upper(), *rows[::-1]]), "utf-8-sig")
    assert all(map(np.array_equal, read_slide_logs(Path("clean.csv")), read_slide_logs(Path("saved.csv"))[::-1]))
    assert main(["cloth", "slide", "fit", "saved.csv", "--out", "fit"]) == 0
    expected_gain = fit_dynamics(simulate_runs()).compute_lqr_gain()
    assert Dynamics.load(Path("fit")).compute_lqr_gain() == pytest.approx(expected_gain, rel=1e-3)
    assert main(["cloth", "slide", "fit", "clean.csv", "--out", "fit"]) == 1


def test_a_log_of_100_runs_of_15_seconds_is_read_completely():
    row = "0.00123456789012345,0.123456789012345678,0.123456789012345678,0.123456789012345678"
    lines = [f"#{run},{step / 30},{row}" for run in range(100) for step in range(450)]
    Path("runs.csv").write_text("\n".join(["run,time,y,theta,alpha,phi", *lines]))
    assert Path("runs.csv").stat().st_size > 2**22
    assert [len(run) for run in read_slide_logs(Path("runs.csv"))] == [450] * 100


def test_units_in_titles_are_converted_and_rows_with_missing_values_are_skipped(caplog):
    text = "Run,Time (ms),y [mm],θ (°),alpha_deg,phi\na,100,\N{MINUS SIGN}2,90,-45,0.5\na,200,NaN,0,0,0"
    Path("runs.csv").write_text(text)
    (run,) = read_slide_logs(Path("runs.csv"))
    np.testing.assert_allclose(run, [[0.1, -0.002, np.pi / 2, -np.pi / 4, 0.5]])
    assert "skipped 1 rows with a missing value, the first on line 3" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("runs.txt", "", "logs has no .csv file"),
        ("runs.CSV", "run,time,y,theta,alpha\n", "the header has no column phi; its titles are 'run', "),
        ("runs.csv", "run,time,y,theta,alpha,phi\n1,0,0,0,0,", "every row lacks a value in phi"),
        ("runs.csv", "run,time,y (in),theta,alpha,phi\n", "has an unknown unit"),
    ],
)
def test_an_unusable_log_directory_names_the_cause(name, text, message):
    Path("logs").mkdir()
    Path("logs", name).write_text(text)
    with pytest.raises(ValueError, match=message):
        fit_slide_logs("logs", "fit")


def test_a_totals_row_is_not_a_run(caplog):
    write_slide_logs(Path("runs.csv"), simulate_runs())
    with Path("runs.csv").open("a") as file:
        file.write("Mean,3.3,0.001,0.1,0.1,0.1\n")
    assert fit_slide_logs("runs.csv", "fit")["runs"] == 8
    assert "skipped 1 runs of one row" in caplog.text
