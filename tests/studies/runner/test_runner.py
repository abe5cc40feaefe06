import csv
import json
import signal
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from helpers import TOUCHGYM_COMMAND, wait_until

from touchgym.cli.main import main
from touchgym.studies.runner import run_study
from touchgym.studies.runner.aggregation import FinishedRun, make_study_report
from touchgym.studies.runner.experiments import Result
from touchgym.studies.runner.study_config import Cell, StudyConfig
from touchgym.studies.runner.study_file import Comparison

UNSAFE_NAME = '=HYPERLINK("x")</td><script>$\\frac{1}$ ../{{ 7 * 7 }}'
SETTINGS_TOML = '[settings]\ntask = "ClothEdgeGrasp-v0"\nepisodes = 4\n'
POLICIES_SOURCE = """
import os, pathlib, time

def raises(obs):
    return 1 / 0

def dies(obs):
    os._exit(1)

def hangs(obs):
    pathlib.Path("started").touch()
    time.sleep(600)
"""


class ParsedHtml(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.links = []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_a_result_keeps_the_keys_of_its_stored_format():
    Path("study.toml").write_text(f"{SETTINGS_TOML}[cells.a]")
    report = run_study("study.toml", "out", workers=1)
    (path,) = Path("out").rglob("result.json")
    stored_keys = json.loads(path.read_text())["result"].keys()
    assert stored_keys == {"shares", "figures", "successes", "curve", "along", "picture", "notes", "episode_metrics"}
    assert run_study("study.toml", "out", workers=1).records == report.records


def test_failed_cells_are_shown_and_retried_while_finished_ones_are_kept(capsys):
    Path("mine.py").write_text(POLICIES_SOURCE)
    cells = f"[cells]\ndies.policy = 'mine.py:dies'\nraises.policy = 'mine.py:raises'\n'{UNSAFE_NAME}' = {{}}\n"
    Path("study.toml").write_text(SETTINGS_TOML + cells)
    assert main(["study", "study.toml", "--workers", "1"]) == 1
    assert "2 of 3 runs failed" in capsys.readouterr().err
    crashed, raised, finished = json.loads(Path("runs/study/report.json").read_text())["records"]
    assert "process died" in crashed["cause"] and "ZeroDivisionError" in raised["cause"]
    assert (finished["cell"], finished["status"], finished["episodes"]) == (UNSAFE_NAME, "finished", 4)
    page = ParsedHtml("runs/study/report.html")
    assert UNSAFE_NAME in page.texts and "script" not in page.tags and "0 (1 failed)" in page.texts
    assert (
        list(csv.reader(Path("runs/study/report.csv").read_text("utf-8-sig").splitlines()))[-1][0] == f"'{UNSAFE_NAME}"
    )

    Path("mine.py").write_text("raises = dies = lambda obs: [0, 0, 1]")
    records = run_study("study.toml", "runs/study").records
    assert [record["status"] for record in records] == ["finished"] * 3 and records[2] == finished
    Path("study.toml").write_text(SETTINGS_TOML.replace("4", "5") + cells)
    with pytest.raises(FileExistsError, match="episodes was 4, now 5"):
        run_study("study.toml", "runs/study")


def test_sigint_stops_a_running_cell_immediately():
    Path("mine.py").write_text(POLICIES_SOURCE)
    Path("study.toml").write_text(f"{SETTINGS_TOML}[cells]\na.policy = 'mine.py:hangs'\nb.policy = 'mine.py:hangs'")
    with subprocess.Popen([*TOUCHGYM_COMMAND, "study", "study.toml", "--workers", "1"]) as process:
        try:
            wait_until(Path("started").exists)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()


def test_the_report_says_when_the_mean_curve_recovers_the_gap_or_gives_a_bound(tmp_path):
    def make_result(*qualities):
        curve = [{"grasps": 100 * index, "quality": quality} for index, quality in enumerate(qualities)]
        return Result({"quality": qualities[-1]}, learning_curve=curve, curve_x_key="grasps")

    results = {
        "low": [Result({"quality": 0.5})],
        "high": [Result({"quality": 0.95}), Result({"quality": 0.85})],
        UNSAFE_NAME: [make_result(0.5, 0.88, 0.9, 0.9), make_result(0.5, 0.7, 0.84, 0.9)],
        "_slow": [make_result(0.5, 0.6, 0.7)],
        "other": [Result({"quality": 0.6})],
    }
    cells = [Cell(name, "eval", Result(), tuple(range(len(runs))), {}, None) for name, runs in results.items()]
    runs = [FinishedRun(name, seed, Path(), run) for name, runs in results.items() for seed, run in enumerate(runs)]
    comparison = Comparison(UNSAFE_NAME, [UNSAFE_NAME, "_slow"], floor="low", ceiling="high", baselines=["other"])
    report = make_study_report(StudyConfig(UNSAFE_NAME, [UNSAFE_NAME], cells, [comparison], []), runs)
    fast, slow = report.tables[-1].formatted_rows
    assert fast == [UNSAFE_NAME, "200", "100; 300", "100.0%"]
    assert slow == ["_slow", "over 200", "over 200", "50.0%"]
    assert report.charts[0].levels == pytest.approx({"low": 0.5, "high": 0.9, "other": 0.6})
    report.write(tmp_path)
    page = ParsedHtml("report.html")
    assert {*fast, *slow} <= set(page.texts)
    assert "script" not in page.tags and [link[:15] for link in page.links] == ["data:image/png;"]
