"""The report writer: report.json, report.csv and a self-contained report.html."""

import base64
import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import rich.table
from rich.console import Console
from rich.text import Text

from touchgym.storage import formats
from touchgym.storage.atomic import write_atomically
from touchgym.storage.versions import get_package_versions
from touchgym.studies.report.statistics import Estimate

MIME_TYPES = {".png": "image/png", ".mp4": "video/mp4"}
TEMPLATE_PATH = Path(__file__).parents[2] / "assets" / "report.html"
BYTE_ORDER_MARK = "\ufeff"  # makes spreadsheets decode the CSV file as UTF-8
# Text that a spreadsheet would run as a formula, or convert to a number or a date.
SPREADSHEET_SYNTAX = re.compile(r"\s*[=+\-@]|[\t\r]|\s*\d[\d\s.,:/%eE+-]*$")
LEVEL_LINE_STYLES = (":", "--", "-.")
MAX_LEGEND_LENGTH = 60
MIN_TEXT_WIDTH = 7  # characters of a column in a terminal
CELL_BORDER_WIDTH = 3  # characters of a column's border and padding

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """A titled table. A row may omit columns. An `Estimate` value is a fraction, and is displayed as a percentage."""

    title: str
    rows: Sequence[Row]
    note: str = ""

    @property
    def columns(self) -> list[str]:
        return _list_columns(self.rows)

    @property
    def formatted_rows(self) -> list[list[str]]:
        columns = self.columns
        return [[format_cell(row.get(name)) for name in columns] for row in self.rows]

    def show(self) -> None:
        """Print the table to stdout. One with too many columns is split, and each part repeats the first column."""
        console = Console()
        columns = self.columns
        word_width = max([MIN_TEXT_WIDTH, *map(len, " ".join(columns).split())])
        part_size = max((console.width - 1) // (word_width + CELL_BORDER_WIDTH) - 1, 1)
        starts = range(1, max(len(columns), 2), part_size)
        grids = [self._make_grid(columns[:1] + columns[start : start + part_size]) for start in starts]
        console.print(Text(self.title, "bold"), *grids, Text(self.note), sep="\n")

    def _make_grid(self, columns: Sequence[str]) -> rich.table.Table:
        grid = rich.table.Table(*(rich.table.Column(Text(name), overflow="fold") for name in columns))
        for row in self.rows:
            grid.add_row(*(Text(format_cell(row.get(name))) for name in columns))
        return grid


@dataclass(frozen=True)
class Chart:
    """A line chart. `x` and `y` are the axis labels."""

    title: str
    x: str
    y: str
    lines: Mapping[str, Sequence[Sequence[float]]]  # by legend label: rows of (x, mean, minimum, maximum)
    levels: Mapping[str, float] = field(default_factory=dict)  # by legend label: the y of a horizontal line


@dataclass(frozen=True)
class Report:
    """The result of an evaluation or a study."""

    title: str
    notes: Sequence[str]
    config: Mapping[str, Any]
    records: Sequence[Row]  # the rows of report.csv
    tables: Sequence[Table]
    charts: Sequence[Chart] = ()
    media: Mapping[str, str] = field(default_factory=dict)  # by caption: a PNG or MP4 path, relative to the report

    def write(self, directory: Path, overwrite: bool = False) -> None:
        """Write the three report files. report.json is written last, so its presence marks a complete report."""
        texts = {
            "report.csv": BYTE_ORDER_MARK + _format_csv(self.records),
            "report.html": _render_html(self, directory),
        }
        for filename, text in texts.items():
            with write_atomically(directory / filename, overwrite) as temporary_path:
                temporary_path.write_text(text, encoding="utf-8", newline="")
        formats.write_json(directory / "report.json", formats.REPORT, asdict(self), overwrite)

    def show(self) -> None:
        """Print every table to stdout."""
        for table in self.tables:
            table.show()


def format_cell(value: object) -> str:
    """Return the display text of one table value."""
    if isinstance(value, Estimate):
        interval = "" if value.low is None else f" ({100 * value.low:.1f} to {value.high:.1%})"
        return f"{value.value:.1%}{interval}"
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 1000 else f"{value:,.0f}"
    return "" if value is None else str(value)


def _list_columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _format_csv(records: Sequence[Row]) -> str:
    columns = _list_columns(records)
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_escape_spreadsheet_syntax, columns))
    for record in records:
        writer.writerow(_escape_spreadsheet_syntax(record.get(name)) for name in columns)
    return buffer.getvalue()


def _escape_spreadsheet_syntax(value: object) -> object:
    if isinstance(value, str) and SPREADSHEET_SYNTAX.match(value):
        return f"'{value}"
    return value


def _encode_data_url(mime_type: str, data: bytes) -> str:
    return f"data:{mime_type};base64,{base64.b64encode(data).decode()}"


def _render_html(report: Report, directory: Path) -> str:
    paths = {caption: directory / relative_path for caption, relative_path in report.media.items()}
    media = {caption: _encode_data_url(MIME_TYPES[path.suffix], path.read_bytes()) for caption, path in paths.items()}
    charts = [(chart.title, _encode_data_url("image/png", draw_chart(chart))) for chart in report.charts]
    template = jinja2.Template(
        TEMPLATE_PATH.read_text(encoding="utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return template.render(report=report, charts=charts, media=media, versions=get_package_versions())


def draw_chart(chart: Chart) -> bytes:
    """Return `chart` as the bytes of a PNG file."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure((9, 4.5), layout="constrained")
        axes = figure.add_subplot(xlabel=chart.x, ylabel=chart.y)
        handles = []
        for line in chart.lines.values():
            x, mean, minimum, maximum = zip(*line, strict=True)
            handles += axes.plot(x, mean, marker=".")
            axes.fill_between(x, minimum, maximum, color=handles[-1].get_color(), alpha=0.12, linewidth=0)
        for index, level in enumerate(chart.levels.values()):
            line_style = LEVEL_LINE_STYLES[index % len(LEVEL_LINE_STYLES)]
            handles.append(axes.axhline(level, color="0.25", linewidth=1, linestyle=line_style))
        axes.grid(alpha=0.25)
        labels = [label[:MAX_LEGEND_LENGTH] for label in (*chart.lines, *chart.levels)]
        figure.legend(handles, labels, loc="outside right upper")
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
