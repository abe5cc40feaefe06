"""A rerun never reports the result of inputs that have changed."""

import json
from pathlib import Path

import pytest
from mock_user_code import (
    EVAL_CELL,
    TASK,
    check_every_edit_takes_effect,
    get_evaluated_return,
    replace_text,
    run_records,
    write_sources,
)

from touchgym.studies.collect import collect
from touchgym.studies.evaluation import evaluate


def test_evaluate_imports_edited_files_again():
    write_sources()
    check_every_edit_takes_effect(get_evaluated_return)


def test_a_study_reruns_a_cell_only_when_its_inputs_changed():
    write_sources()
    Path("plan.toml").write_text(EVAL_CELL)
    check_every_edit_takes_effect(lambda: run_records()[0]["mean return"])
    records = run_records()
    Path("code/unused.py").touch()
    assert run_records() == records
    assert len(list(Path("out/cells").glob("*/seed-0.superseded-*/result.json"))) == 3

    Path("code/weights.txt").rename("moved.txt")
    assert "missing file code/weights.txt" in run_records()[0]["cause"]
    Path("moved.txt").rename("code/weights.txt")
    assert run_records() == records


def test_a_cell_reruns_when_a_cell_that_it_uses_does():
    Path("data.txt").write_text("1")
    Path("steps.py").write_text("""
from pathlib import Path

def produce(settings, context):
    (context.output_directory / "value.txt").write_text(Path("data.txt").read_text())
    return {}

def consume(settings, context):
    return {"value": int(Path(settings["source"], "value.txt").read_text())}
""")
    Path("plan.toml").write_text('[cells]\na.run = "steps:produce"\nb = { run = "steps:consume", uses.source = "a" }')
    assert run_records()[1]["value"] == 1
    Path("data.txt").write_text("2")
    assert run_records()[1]["value"] == 2


def test_a_result_without_hashes_is_not_trusted_for_a_users_policy():
    write_sources()
    Path("plan.toml").write_text(EVAL_CELL)
    run_records()
    (path,) = Path("out/cells").glob("*/seed-0/result.json")
    path.with_name(".inputs.json").unlink()
    fields = json.loads(path.read_text())
    path.write_text(json.dumps({key: fields[key] for key in ("format", "config", "result")} | {"format_version": 1}))
    replace_text("code/pol.py", "1 +", "2 +")
    assert run_records()[0]["mean return"] == 112


def test_collect_does_not_extend_another_policys_episodes():
    write_sources()
    collect(TASK, "out", 1, policy="code/pol.py:policy", workers=1)
    assert len(collect(TASK, "out", 2, policy="code/pol.py:policy", workers=1)) == 2
    replace_text("code/pol.py", "1 +", "2 +")
    with pytest.raises(FileExistsError, match=r"code/pol\.py changed"):
        collect(TASK, "out", 3, policy="code/pol.py:policy", workers=1)


def test_a_file_that_changes_during_an_evaluation_stops_it():
    write_sources()

    def edit_policy(obs):
        replace_text("code/pol.py", "1 +", "2 +")
        return 0

    with pytest.raises(ValueError, match=r"code/pol\.py changed after the run started"):
        evaluate(edit_policy, TASK, against="code/pol.py:policy", episodes=1, workers=1)
