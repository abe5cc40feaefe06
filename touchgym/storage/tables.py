"""The reader for every CSV file that users supply, and appending to such a file in its own dialect."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from touchgym.config.text import decode_file
from touchgym.storage.table_headers import Column, ColumnMatch, Header, find_header, normalize_title

MAX_BYTES = 2**26
MISSING_VALUES = frozenset({"", "nan", "+nan", "-nan", "na", "n/a", "<na>", "null", "none", "-", "\u2013", "?"})
SPREADSHEET_ERRORS = frozenset({"#n/a", "#div/0!", "#value!", "#num!"})
# The minus sign and dashes become "-". Invisible direction marks and zero-width characters are deleted.
NUMBER_TRANSLATION = str.maketrans("\u2212\u2010\u2011\u2012\u2013\u2014\u2019", "------'", "\u200b\u200e\u200f\ufeff")
PLAIN_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# Grouping is unambiguous if it uses spaces or apostrophes, repeats, or precedes the other mark as the decimal mark.
GROUPED_NUMBER = re.compile(r"[-+]?\d{1,3}(?P<mark>[ ',.])\d{3}(?P<rest>((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?)")
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
END_OF_FILE = "\x1a"


@dataclass(frozen=True)
class Table:
    path: Path
    header: Header
    lines: Sequence[str]  # the entire file, with line endings
    encoding: str
    records: Mapping[int, Sequence[str]]  # the cells of each data row, by line number

    @cached_property
    def matches(self) -> dict[str, ColumnMatch]:
        return {match.column.name: match for match in self.header.matches}

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that some cell of a numeric column can only use as its decimal mark."""
        marks: set[str] = set()
        indices = [match.index for match in self.header.matches if match.column.units]
        for cells in self.records.values():
            for index in indices:
                text = _normalize_number(cells[index])
                if PLAIN_NUMBER.fullmatch(text) and not AMBIGUOUS_NUMBER.fullmatch(text):
                    marks.update(mark for mark in ".," if mark in text)
        return marks

    @property
    def rows(self) -> list["Row"]:
        return [Row(self, line_number, cells) for line_number, cells in self.records.items()]


@dataclass(frozen=True, slots=True)
class Row:
    table: Table
    line_number: int
    cells: Sequence[str]

    @property
    def location(self) -> str:
        return f"{self.table.path}, line {self.line_number}"

    def get_text(self, name: str) -> str:
        """Return the cell of column `name`, or "" if that optional column is absent."""
        match = self.table.matches.get(name)
        return self.cells[match.index] if match else ""

    def get_keyword(self, name: str) -> str:
        """As `get_text`, in a form that compares equal regardless of letter case and Unicode form."""
        return normalize("NFKC", self.get_text(name)).casefold()

    def is_missing(self, name: str) -> bool:
        text = self.get_text(name).casefold()
        return text in MISSING_VALUES or text in SPREADSHEET_ERRORS

    def parse_number(self, name: str) -> float:
        """Return the finite value in column `name`, converted to the column's base unit."""
        cell = self.get_text(name)
        text = _normalize_number(cell)
        if ambiguous := AMBIGUOUS_NUMBER.fullmatch(text):
            decimal_mark = "," if "," in self.table.decimal_marks else "."
            if ambiguous["mark"] != decimal_mark:
                raise ValueError(
                    f"{self.location}: {name} {cell!r} is ambiguous; write numbers without thousands separators"
                )
        elif (grouped := GROUPED_NUMBER.fullmatch(text)) and (grouped["rest"] or grouped["mark"] in " '"):
            text = text.replace(grouped["mark"], "")
        value = float(text.replace(",", ".")) if PLAIN_NUMBER.fullmatch(text) else math.nan
        if not math.isfinite(value):
            raise ValueError(f"{self.location}: {name} must be a plain number, not {cell!r:.60}")
        return value * (self.table.matches[name].scale or 1.0)


def read_table(path: Path, columns: Sequence[Column], missing_column_advice: str = "") -> Table:
    """Read the rows below the header, without blank rows, comments and repeated headers."""
    decoded = decode_file(path, MAX_BYTES)
    lines = io.StringIO(decoded.text.rstrip(END_OF_FILE), newline="").readlines()
    try:
        header = find_header(path, lines, columns, missing_column_advice)
        records = dict(_read_records(path, lines, header))
    except csv.Error as error:
        raise ValueError(f"{path} is not valid CSV ({error}); check it for an unclosed quote") from None
    return Table(path, header, lines, decoded.encoding, records)


def encode_with_row(table: Table, values: Mapping[str, str | float]) -> bytes:
    """Return the table's file with one more row, in its column order, delimiter, decimal mark and line ending.

    Keys of `values` that the header lacks are appended to it. No other existing line changes. Raise ValueError if
    the file's encoding cannot represent `values`.
    """
    header = table.header
    lines = list(table.lines)
    header_line = lines[header.line_number - 1].rstrip("\r\n")
    line_ending = lines[header.line_number - 1].removeprefix(header_line) or "\r\n"
    new_names = [name for name in values if name not in table.matches]
    lines[header.line_number - 1] = header.delimiter.join([header_line, *new_names]) + line_ending
    if not lines[-1].endswith(("\r", "\n")):
        lines[-1] += line_ending

    uses_comma = "," in table.decimal_marks or (header.delimiter == ";" and "." not in table.decimal_marks)
    texts = {
        name: value if isinstance(value, str) else f"{value:g}".replace(".", "," if uses_comma else ".")
        for name, value in values.items()
    }
    cells = [""] * len(header.titles) + [texts[name] for name in new_names]
    for name, match in table.matches.items():
        cells[match.index] = texts.get(name, "")
    output = io.StringIO()
    output.writelines(lines)
    writer = csv.writer(
        output,
        delimiter=header.delimiter,
        lineterminator=line_ending,
        quoting=csv.QUOTE_ALL if header.delimiter == " " else csv.QUOTE_MINIMAL,
    )
    writer.writerow(cells)
    try:
        return output.getvalue().encode(table.encoding)
    except UnicodeEncodeError:
        raise ValueError(f'the encoding of {table.path} cannot represent this row; save it as "CSV UTF-8"') from None


def _normalize_number(text: str) -> str:
    return text if text.isascii() else normalize("NFKC", text).translate(NUMBER_TRANSLATION)


def _read_records(path: Path, lines: Sequence[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield each data row's line number and cells, which are padded to the header's length."""
    column_count = len(header.titles)
    # The csv module accepts an unclosed quote at the end of its input. The sentinel line reveals one.
    body = [*lines[header.line_number :], END_OF_FILE]
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True)
    last_line = header.line_number
    for record in reader:
        line_number = last_line + 1
        last_line = header.line_number + reader.line_num
        if record == [END_OF_FILE]:
            return
        if last_line > line_number and any(_contains_rows(cell, header) for cell in record):
            raise ValueError(f"{path}, line {line_number} has an unclosed quote, which hides the rows below it")
        cells = [cell.strip() for cell in record]
        if not any(cells) or _is_comment(cells, column_count) or _is_repeated_header(cells, header):
            continue
        if any(cells[column_count:]):
            raise ValueError(
                f"{path}, line {line_number} has more cells than the header; "
                f"quote any value that contains {header.delimiter!r}"
            )
        yield line_number, cells + [""] * (column_count - len(cells))


def _contains_rows(cell: str, header: Header) -> bool:
    continuation_lines = cell.splitlines()[1:]
    has_full_row = any(line.count(header.delimiter) >= len(header.titles) - 1 for line in continuation_lines)
    return has_full_row or cell.endswith(END_OF_FILE)


def _is_comment(cells: Sequence[str], column_count: int) -> bool:
    """Return whether a row is a comment. One with data, such as "#1,0.5" or "#4.png,edge", is not."""
    if not cells[0].startswith("#"):
        return False
    if not any(cells[1:]):
        return True
    is_prose = cells[0] == "#" or cells[0].startswith("# ")
    return is_prose and len(cells) != column_count and not any(map(PLAIN_NUMBER.fullmatch, cells[1:]))


def _is_repeated_header(cells: Sequence[str], header: Header) -> bool:
    if PLAIN_NUMBER.fullmatch(cells[-1]):  # skips the slow comparison for numeric rows
        return False
    indices = [match.index for match in header.matches if match.index < len(cells)]
    is_title = (normalize_title(cells[index]) == normalize_title(header.titles[index]) for index in indices)
    return len(indices) > 1 and all(is_title)
