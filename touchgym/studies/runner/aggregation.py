"""Aggregation of a study's results into its report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import numpy as np

from touchgym.studies.report import Report, Table, statistics
from touchgym.studies.rollout.seeding import describe_seeds
from touchgym.studies.runner.curves import ResultsByCell, make_charts, make_recovery_table
from touchgym.studies.runner.experiments import Result
from touchgym.studies.runner.hypothesis_tests import make_claim_table
from touchgym.studies.runner.study_config import Cell, StudyConfig

MAX_IMAGE_COUNT = 24
MAX_LISTED_CELL_COUNT = 6
QUALITY_NOTE = (
    "Means over seeds. Success is in the env, with Wilson's 95% interval for that many episodes. The other intervals "
    "are Student's, over seeds."
)


@dataclass(frozen=True)
class FinishedRun:
    cell_name: str
    seed: int
    relative_directory: Path  # within the study's directory
    result: Result | str  # a string is the cause of a failure


def make_study_report(study: StudyConfig, runs: Sequence[FinishedRun]) -> Report:
    cell_indices = {cell.name: index for index, cell in enumerate(study.cells)}
    runs = sorted(runs, key=lambda run: cell_indices[run.cell_name])
    results_by_cell: dict[str, list[Result]] = {cell.name: [] for cell in study.cells}
    results_by_run = {}
    failures = []
    media: dict[str, str] = {}
    for run in runs:
        if isinstance(run.result, str):
            failures.append({"cell": run.cell_name, "seed": run.seed, "cause": run.result})
            continue
        is_first_result = not results_by_cell[run.cell_name]
        if run.result.image_filename and is_first_result and len(media) < MAX_IMAGE_COUNT:
            image_path = run.relative_directory / run.result.image_filename
            media[f"{run.cell_name}, seed {run.seed}"] = image_path.as_posix()
        results_by_cell[run.cell_name].append(run.result)
        results_by_run[run.cell_name, run.seed] = run.result

    tables = [Table("Failed", failures, "Run the study again to retry them.")] if failures else []
    tables += _make_summary_tables(study, results_by_cell)
    tables += [make_claim_table(claim, study, results_by_run) for claim in study.claims]
    charts = []
    for comparison in study.comparisons:
        for chart in make_charts(comparison, results_by_cell):
            charts.append(chart)
            if recovery_table := make_recovery_table(chart, comparison, results_by_cell):
                tables.append(recovery_table)
    config = {
        cell.name: {"run": cell.run, "seeds": cell.seeds, "first_seed": cell.first_seed, **asdict(cell.config)}
        for cell in study.cells
    }
    notes = [*study.notes, *_collect_cell_notes(study, results_by_cell)]
    records = [_make_record(run) for run in runs]
    return Report(study.title, notes, config, records, tables, charts, media)


def _collect_cell_notes(study: StudyConfig, results_by_cell: ResultsByCell) -> list[str]:
    """Return each distinct note once, with the cells that it applies to. The seeds of the episodes are one note."""
    names_by_note = defaultdict(list)
    for cell in study.cells:
        notes = []
        for result in results_by_cell[cell.name]:
            if result.successes:
                seeds = range(cell.first_seed, cell.first_seed + len(result.successes))
                notes.append(f"Evaluated on {describe_seeds(seeds)}.")
            elif cell.first_seed:
                notes.append(f"first_seed is {cell.first_seed}.")
            notes += result.notes
        for note in dict.fromkeys(notes):
            names_by_note[note].append(cell.name)
    return [f"{_format_cell_names(names, study)}: {note}" for note, names in names_by_note.items()]


def _format_cell_names(names: Sequence[str], study: StudyConfig) -> str:
    if len(names) == len(study.cells):
        return "All cells"
    omitted_count = len(names) - MAX_LISTED_CELL_COUNT
    listed = "; ".join(map(repr, names[:MAX_LISTED_CELL_COUNT]))
    return f"{listed} and {omitted_count} more cells" if omitted_count > 0 else listed


def _make_record(run: FinishedRun) -> dict[str, object]:
    """Return the run's row of report.csv."""
    record = {"cell": run.cell_name, "seed": run.seed}
    if isinstance(run.result, str):
        return {**record, "status": "failed", "cause": run.result}
    successes = _list_counted_successes([run.result])
    counts = {"successes": sum(successes), "episodes": len(successes)}
    return {**record, "status": "finished", **counts, **run.result.scores, **run.result.metrics}


def _list_counted_successes(results: Sequence[Result]) -> list[bool]:
    return [success for result in results for success in result.successes if success is not None]


def _make_summary_tables(study: StudyConfig, results_by_cell: ResultsByCell) -> list[Table]:
    """Return separate tables for each kind of experiment, because each kind has its own columns."""
    cells_by_experiment = defaultdict(list)
    for cell in study.cells:
        cells_by_experiment[cell.run].append(cell)
    tables = []
    for experiment_name, cells in cells_by_experiment.items():
        suffix = f": {experiment_name}" if len(cells_by_experiment) > 1 else ""
        quality_rows = [_make_quality_row(cell, results_by_cell[cell.name]) for cell in cells]
        if any(row.keys() - {"cell", "seeds"} for row in quality_rows):
            tables.append(Table(f"Quality{suffix}", quality_rows, QUALITY_NOTE))
        metric_rows = [_make_metric_row(cell, results_by_cell[cell.name]) for cell in cells]
        tables.append(Table(f"Other metrics{suffix}", metric_rows, "Means over seeds."))
    return tables


def _make_quality_row(cell: Cell, results: Sequence[Result]) -> dict[str, object]:
    failed_count = len(cell.seeds) - len(results)
    row: dict[str, object] = {"cell": cell.name}
    row["seeds"] = f"{len(results)} ({failed_count} failed)" if failed_count else len(results)
    if successes := _list_counted_successes(results):
        episode_count = len(successes) // len(results)
        row["episodes"] = episode_count
        row["success"] = statistics.estimate_proportion(np.mean(successes).item() * episode_count, episode_count)
    if cell.published is not None:
        row["published"] = statistics.Estimate(cell.published)
    for name in results[0].scores if results else ():
        estimate = statistics.estimate_mean([result.scores[name] for result in results if name in result.scores])
        if estimate.low is not None:
            estimate = statistics.Estimate(*np.clip(astuple(estimate), 0, 1).tolist())
        row[name] = estimate
    return row


def _make_metric_row(cell: Cell, results: Sequence[Result]) -> dict[str, object]:
    """Return each metric's mean over seeds. A missing metric is 0, as for an outcome that did not occur."""
    names = dict.fromkeys(name for result in results for name in result.metrics)
    means = {name: float(np.mean([result.metrics.get(name, 0) for result in results])) for name in names}
    return {"cell": cell.name, **means}
