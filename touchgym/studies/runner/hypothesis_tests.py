"""Paired tests of whether one cell of a study has a higher success rate, or a lower metric, than another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from touchgym.studies.report import Table, statistics
from touchgym.studies.runner.experiments import Result
from touchgym.studies.runner.study_config import Cell, StudyConfig
from touchgym.studies.runner.study_file import Claim

SIGNIFICANCE_LEVEL = 0.05
SUCCESS_NOTE = (
    "The first's success minus the second's. p is McNemar's exact test over episodes. With two or more training seeds, "
    "it is the larger of an exact sign-flip test over episodes and Student's test over seeds; with one, it applies to "
    "these trained policies alone. A claim holds, or is reversed, where p is at most 0.05 after Holm's adjustment for "
    "this table's pairs. The 95% intervals, Newcombe's over episodes and Student's over seeds, are not adjusted."
)
METRIC_NOTE = (
    "The first's mean {name} minus the second's, with Student's unadjusted 95% interval over paired episodes. p is "
    "Student's test over episodes or, if that is larger, over training seeds. A claim holds, or is reversed, where p "
    "is at most 0.05 after Holm's adjustment for this table's pairs."
)
MIN_METRIC_DEVIATION = 1e-12  # gives identical episodes a p-value of 1

ResultsByRun = Mapping[tuple[str, int], Result]  # by cell name and training seed


@dataclass(frozen=True)
class PairTest:
    p_value: float
    is_first_better: bool
    columns: dict[str, object]


def make_claim_table(claim: Claim, study: StudyConfig, results: ResultsByRun) -> Table:
    cells = {cell.name: cell for cell in study.cells}
    pairs = [(cells[first], cells[second]) for first, second in claim.pairs]
    metric_name = claim.lower_metric
    compare_values = _compare_successes if metric_name is None else _compare_metrics
    paired_values = [_collect_paired_values(first, second, results, metric_name) for first, second in pairs]
    tests = [compare_values(values) if values.size else None for values in paired_values]
    # A pair without results still counts, so that a verdict does not depend on which other cells failed.
    adjusted_p_values = statistics.adjust_holm([1.0 if test is None else test.p_value for test in tests])
    rows = []
    for (first, second), test, adjusted_p_value in zip(pairs, tests, adjusted_p_values, strict=True):
        row = {"first": first.name, "second": second.name, **_make_test_columns(test, adjusted_p_value)}
        if metric_name is None and first.published is not None and second.published is not None:
            row["published"] = statistics.Estimate(first.published - second.published)
        rows.append(row)
    if metric_name is None:
        return Table(claim.title, rows, SUCCESS_NOTE)
    note = METRIC_NOTE.format(name=metric_name)
    known_names = sorted({name for result in results.values() for name in result.episode_metrics})
    if metric_name not in known_names:
        note = f"No finished cell has lower_metric={metric_name!r}. Their per-episode metrics are {known_names}."
    return Table(claim.title, rows, note)


def _collect_paired_values(first: Cell, second: Cell, results: ResultsByRun, metric_name: str | None) -> np.ndarray:
    """Return successes or a metric by (seed, cell, episode). It is empty without finished runs on the same episodes."""
    outcomes = []
    for seed in (first if first.depends_on_seed else second).seeds:
        pair = [results.get((cell.name, seed if cell.depends_on_seed else 0), Result()) for cell in (first, second)]
        runs = [each.successes if metric_name is None else each.episode_metrics.get(metric_name, []) for each in pair]
        if len(runs[0]) == len(runs[1]) > 0:
            outcomes.append(runs)
    if len({len(runs[0]) for runs in outcomes}) != 1:
        return np.empty(0)
    values = np.array(outcomes, dtype=float)  # None, which marks an episode where success is impossible, becomes NaN
    return values[:, :, np.isfinite(values).all(axis=(0, 1))]


def _compare_successes(successes: np.ndarray) -> PairTest:
    differences = (successes[:, 0] - successes[:, 1]).astype(int)
    # Every training seed runs the same episodes, so the independent unit is an episode with all of its seeds.
    p_value = statistics.compute_sign_flip_p_value(differences.sum(axis=0).tolist())
    paired = statistics.PairedCounts.average_counts(
        [statistics.PairedCounts.from_successes(*runs) for runs in successes.astype(bool).tolist()]
    )
    seed_differences = differences.mean(axis=1).tolist()
    columns: dict[str, object] = {"training seeds": len(seed_differences), "over episodes": paired.difference}
    if len(seed_differences) > 1:
        # Rates are multiples of 1 / episodes. Seeds that tie still have the deviation of that rounding.
        rounding_deviation = 1 / (differences.shape[1] * math.sqrt(6))
        p_value = max(p_value, statistics.compute_t_test_p_value(seed_differences, rounding_deviation))
        columns["over seeds"] = statistics.estimate_mean(seed_differences)
    return PairTest(p_value, paired.difference.value > 0, columns)


def _compare_metrics(metrics: np.ndarray) -> PairTest:
    differences = metrics[:, 0] - metrics[:, 1]
    episode_differences, seed_differences = (differences.mean(axis=axis).tolist() for axis in (0, 1))
    p_values = [
        statistics.compute_t_test_p_value(values, MIN_METRIC_DEVIATION)
        for values in (episode_differences, seed_differences)
        if len(values) > 1
    ]
    mean = statistics.estimate_mean(episode_differences)
    return PairTest(
        max(p_values, default=1.0),
        mean.value < 0,
        {"training seeds": len(seed_differences), "difference": mean.value, "low": mean.low, "high": mean.high},
    )


def _make_test_columns(test: PairTest | None, adjusted_p_value: float) -> dict[str, object]:
    if test is None:
        return {"verdict": "no paired episodes"}
    verdict = "not shown"
    if adjusted_p_value <= SIGNIFICANCE_LEVEL:
        verdict = "holds" if test.is_first_better else "reversed"
    return {"verdict": verdict, "p": test.p_value, "adjusted p": adjusted_p_value, **test.columns}
