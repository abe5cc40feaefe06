"""Locating a CSV file's header row and delimiter, and matching its titles to the expected columns."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from unicodedata import normalize

from touchgym.config import validation

DELIMITERS = ",;\t| "
MAX_HEADER_LINE = 100
PIXEL_UNITS = dict.fromkeys(("px", "pix", "pixel", "pixels"), 1.0)


@dataclass(frozen=True)
class Column:
    """A column that a reader expects. Titles match `name` or an alias, ignoring case and punctuation.

    A numeric column has `units`, which maps each unit that may follow the title to its factor to the base unit.
    """

    name: str
    aliases: Sequence[str] = ()
    units: Mapping[str, float] = field(default_factory=dict)
    is_required: bool = True
    title: str | None = None  # chosen by the user; replaces `name` and `aliases` for matching


@dataclass(frozen=True)
class ColumnMatch:
    column: Column
    index: int
    scale: float | None  # None if the title states a unit that is not in `column.units`


@dataclass(frozen=True)
class Header:
    titles: Sequence[str]
    matches: Sequence[ColumnMatch]
    delimiter: str
    line_number: int  # of the header's last line, counted from 1

    @property
    def column_names(self) -> set[str]:
        return {match.column.name for match in self.matches}


def set_column_titles(columns: Sequence[Column], titles: Mapping[str, str]) -> list[Column]:
    """Return `columns` with the user's `titles`, which are keyed by column name."""
    for name in titles:
        validation.validate_choice("column", name, [column.name for column in columns])
    return [replace(column, title=titles.get(column.name)) for column in columns]


def normalize_title(title: str) -> str:
    text = normalize("NFKC", title.replace("º", "°")).casefold()
    return re.sub(r"[\W_]", "", text.replace("°", "deg").replace("%", "percent"))


def find_header(path: Path, lines: Sequence[str], columns: Sequence[Column], advice: str = "") -> Header:
    """Return the first of the leading rows that matches the most `columns`. Raise ValueError if it is unusable.

    `advice` ends the error for a missing column.
    """
    advice = f"; {advice}" if advice else ""
    candidates = _list_candidates(lines, columns)
    header = max(candidates, key=lambda candidate: len(candidate.column_names), default=None)
    missing = [
        column.title or column.name
        for column in columns
        if column.is_required and (header is None or column.name not in header.column_names)
    ]
    if header is None:
        first_line = next((line.strip() for line in lines if line.strip()), None)
        content = f"it starts with {first_line[:80]!r}{advice}" if first_line else "it is empty"
        raise ValueError(f"{path} has no header row with the columns {', '.join(missing)}; {content}")
    location = f"{path}, line {header.line_number}"
    if missing:
        raise ValueError(describe_missing_columns(path, header, missing) + advice)
    for match in header.matches:
        name = match.column.name
        titles = [header.titles[other.index] for other in header.matches if other.column.name == name]
        if len(titles) > 1:
            raise ValueError(f"{location}: more than one column means {name}: {format_titles(titles)}; rename one")
        if match.scale is None:
            units = ", ".join(match.column.units)
            raise ValueError(f"{location}: {titles[0]!r} has an unknown unit; expected one of {units}")
    return header


def describe_missing_columns(path: Path, header: Header, names: Sequence[str]) -> str:
    return (
        f"{path}, line {header.line_number}: the header has no column {', '.join(names)}; "
        f"its titles are {format_titles(header.titles)}"
    )


def format_titles(titles: Sequence[str]) -> str:
    return ", ".join(repr(title[:40]) for title in titles[:30] if title)


def _list_candidates(lines: Sequence[str], columns: Sequence[Column]) -> Iterator[Header]:
    for delimiter in DELIMITERS:
        reader = csv.reader(lines[:MAX_HEADER_LINE], delimiter=delimiter, skipinitialspace=True)
        for record in reader:
            titles = [cell.strip() for cell in record]
            # A sentence that mentions column names is not a space-delimited header.
            is_sentence = delimiter == " " and any("," in title for title in titles)
            if len(titles) > 1 and not is_sentence and (matches := _match_titles(titles, columns)):
                yield Header(titles, matches, delimiter, reader.line_num)


def _match_titles(titles: Sequence[str], columns: Sequence[Column]) -> list[ColumnMatch]:
    matches: dict[int, ColumnMatch] = {}
    # Columns with a user-chosen title come first, so that they take precedence over other columns' aliases.
    for column in sorted(columns, key=lambda column: column.title is None):
        spellings = [column.title] if column.title else [column.name, *column.aliases]
        scales = {
            normalize_title(spelling + suffix): scale
            for spelling in spellings
            for unit, scale in column.units.items()
            for suffix in (unit, f"in {unit}")
        }
        scales |= dict.fromkeys(map(normalize_title, spellings), 1.0)
        for index, title in enumerate(titles):
            if (key := normalize_title(title)) in scales:
                matches.setdefault(index, ColumnMatch(column, index, scales[key]))
            elif normalize_title(re.sub(r"[(\[][^(\[]*[)\]]$", "", title)) in scales:
                matches.setdefault(index, ColumnMatch(column, index, None if column.units else 1.0))
    return sorted(matches.values(), key=lambda match: match.index)
