from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from touchgym.studies.report.statistics import PairedCounts
from touchgym.studies.runner.experiments import Result
from touchgym.studies.runner.hypothesis_tests import make_claim_table
from touchgym.studies.runner.study_config import Cell, StudyConfig, load_study_config
from touchgym.studies.runner.study_file import Claim

STUDY_TOML = """
run = "usb-train"
seeds = {seeds}
cells = {{ a.published = 0.7, b.published = 0.05, once.run = "eval" }}
claims = [{{ title = "t", pairs = [["a", "b"], ["b", "a"], ["a", "once"]] }}]
"""


def make_rows_from_counts(**success_counts):
    """Return a claim's rows. With each seed, a cell succeeds in the first `count` of 100 episodes."""
    Path("study.toml").write_text(STUDY_TOML.format(seeds=list(range(len(success_counts["a"])))))
    study = load_study_config("study.toml")
    successes = {
        (name, seed): Result(successes=[episode < count for episode in range(100)])
        for name, counts in success_counts.items()
        for seed, count in enumerate(counts)
    }
    return make_claim_table(study.claims[0], study, successes).rows


def test_one_seed_is_tested_on_its_paired_episodes():
    better, worse, tied = make_rows_from_counts(a=[70], b=[40], once=[69])
    assert [row["verdict"] for row in (better, worse, tied)] == ["holds", "reversed", "not shown"]
    assert better["over episodes"] == PairedCounts(40, 30, 0, 30).difference and "over seeds" not in better
    assert better["published"].value == pytest.approx(0.65) and "published" not in tied


def test_extra_seeds_do_not_narrow_the_episode_interval_and_must_agree():
    consistent, _, unseeded = make_rows_from_counts(a=[70, 71, 69], b=[40, 40, 40], once=[10])
    assert consistent["over episodes"] == PairedCounts(40, 30, 0, 30).difference
    assert (consistent["verdict"], consistent["training seeds"], unseeded["training seeds"]) == ("holds", 3, 3)
    assert make_rows_from_counts(a=[95, 45, 70], b=[40, 50, 30])[0]["verdict"] == "not shown"


def test_a_pair_with_a_failed_cell_has_no_statistics():
    assert make_rows_from_counts(a=[70], b=[40])[2] == {"first": "a", "second": "once", "verdict": "no paired episodes"}


def make_claim_rows(outcomes):
    """Return the rows of a claim whose `outcomes` are indexed by (pair, cell of the pair, training seed, episode)."""
    pair_count, _, seed_count, _ = np.shape(outcomes)
    pairs = [[f"first {index}", f"second {index}"] for index in range(pair_count)]
    cells = [Cell(name, "usb-train", None, tuple(range(seed_count)), {}, None) for pair in pairs for name in pair]
    runs = np.reshape(outcomes, (len(cells), seed_count, -1)).astype(bool).tolist()
    successes = {
        (cell.name, seed): Result(successes=run[seed])
        for cell, run in zip(cells, runs, strict=True)
        for seed in cell.seeds
    }
    claim = Claim("claim", pairs)
    return make_claim_table(claim, StudyConfig("study", [], cells, [], [claim]), successes).rows


def test_six_of_six_against_three_of_six_is_not_shown():
    (row,) = make_claim_rows([[[[1] * 6], [[1, 1, 1, 0, 0, 0]]]])
    assert row["p"] == pytest.approx(0.25) and row["verdict"] == "not shown"


def test_a_verdict_is_adjusted_for_the_number_of_pairs():
    winning_pair = [[[1] * 6], [[0] * 6]]  # p = 2 / 64
    tied_pair = [[[1] * 6], [[1] * 6]]
    assert make_claim_rows([winning_pair])[0]["verdict"] == "holds"
    row = make_claim_rows([winning_pair, tied_pair])[0]
    assert row["adjusted p"] == pytest.approx(4 / 64) and row["verdict"] == "not shown"


@pytest.mark.parametrize(
    ("pair_count", "seed_count", "episode_count", "seed_deviation"),
    [(1, 1, 6, 0), (4, 1, 60, 0), (2, 3, 40, 0), (2, 2, 40, 1.0)],
)
def test_equal_cells_get_a_verdict_in_at_most_five_percent_of_claims(
    pair_count, seed_count, episode_count, seed_deviation
):
    rng = np.random.default_rng(0)
    claim_count = 300
    false_positive_count = 0
    for _ in range(claim_count):
        logits = rng.normal(size=episode_count) + seed_deviation * rng.normal(size=(pair_count, 2, seed_count, 1))
        rows = make_claim_rows(rng.random(logits.shape) < special.expit(logits))
        false_positive_count += any(row["verdict"] != "not shown" for row in rows)
    assert stats.binomtest(false_positive_count, claim_count, 0.05, alternative="greater").pvalue > 0.05


def make_metric_table(first, second, metric_name="error"):
    """`first` and `second` hold the metric `error` by (training seed, episode)."""
    cells = [Cell(name, "usb-train", None, tuple(range(len(first))), {}, None) for name in "ab"]
    results = {
        (name, seed): Result(episode_metrics={"error": list(values)})
        for name, runs in (("a", first), ("b", second))
        for seed, values in enumerate(runs)
    }
    claim = Claim("claim", [["a", "b"]], metric_name)
    return make_claim_table(claim, StudyConfig("study", [], cells, [], [claim]), results)


@pytest.mark.parametrize(("shift", "verdict"), [(0.2, "holds"), (-0.2, "reversed"), (0, "not shown")])
def test_a_metric_claim_is_the_paired_t_test(shift, verdict):
    rng = np.random.default_rng(1)
    first = rng.normal(5, 3, 40)
    second = first + rng.normal(shift, 0.2, 40)
    (row,) = make_metric_table([first], [second]).rows
    expected = stats.ttest_rel(first, second)
    assert row["verdict"] == verdict and row["p"] == pytest.approx(expected.pvalue)
    assert (row["low"], row["high"]) == pytest.approx(expected.confidence_interval())


@pytest.mark.parametrize(
    ("first", "second"),
    [([[1, 2, 3]], [[1, 2, 3]]), ([[1]], [[2]]), ([[0, 0, 0], [2, 2, 2]], [[3, 3, 3], [1.5, 1.5, 1.5]])],
    ids=["identical", "one episode", "seeds disagree"],
)
def test_a_metric_claim_without_evidence_is_not_shown(first, second):
    assert make_metric_table(first, second).rows[0]["verdict"] == "not shown"


def test_a_claim_on_an_unknown_metric_lists_the_known_ones():
    table = make_metric_table([[1, 2]], [[3, 4]], "eror")
    assert table.rows[0]["verdict"] == "no paired episodes" and "['error']" in table.note
