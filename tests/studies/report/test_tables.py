import pytest

from touchgym.studies.report import Table


@pytest.mark.parametrize(("metric_count", "expected_part_count"), [(0, 1), (6, 1), (7, 2), (30, 5)])
def test_a_wide_table_is_split_so_that_no_value_is_folded(metric_count, expected_part_count, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    metrics = {f"key{index:02d}": f"val{index:02d}" for index in range(metric_count)}
    Table("Metrics", [{"cell": "first", **metrics}]).show()
    words = capsys.readouterr().out.split()
    assert words.count("first") == expected_part_count
    assert all(words.count(word) == 1 for word in (*metrics, *metrics.values()))


def test_no_header_is_folded_within_a_word(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    causes = ["stopped_early", "link_collision", "arms_too_near", "unreachable", "lost_edge", "protective_stop"]
    Table("Failures", [{"policy": "cloth-slide-horizontal-v1", **dict.fromkeys(causes, 1)}]).show()
    assert set(causes) <= set(capsys.readouterr().out.split())


def test_a_table_without_rows_prints_its_title(capsys):
    Table("Metrics", []).show()
    assert capsys.readouterr().out.split() == ["Metrics"]
