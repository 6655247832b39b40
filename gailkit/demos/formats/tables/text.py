"""From a text file to rows of cells: its encoding, its separator, and where the table starts."""

import codecs
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from gailkit.demos.formats.tables.cells import cleaned, decimal_mark, is_numeric
from gailkit.errors import GailkitError

Row: TypeAlias = tuple[int, list[str]]
"""The number of the line on which a row ends, and its cells."""

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_SAMPLE_ROWS = 200
_LONGEST_LINE = 2**22


def is_text(start: bytes) -> bool:
    return _encoding(start) == "utf-16" or b"\0" not in start


def _encoding(start: bytes) -> str:
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


class Table:
    """`names` is None for a table without a header."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Commas come late, because they also stand inside numbers.
        self.separator = next(filter(self._splits_evenly, SEPARATORS), "\t")
        sample = self._sample(self.separator)
        start = _first_data_row(sample)
        if start is None:
            raise GailkitError(f"{path} has no rows of numbers. Give a table with a row for each step.")
        self._first_line = sample[start][0]
        filled = Counter(len(_trimmed(cells)) for _, cells in sample[start:])
        # Of the rows above the data that are wide enough, a row of units repeats itself and the header does not.
        wide = [_trimmed(cells) for _, cells in reversed(sample[:start]) if len(_trimmed(cells)) >= min(filled)]
        self._header = max(wide, key=lambda cells: len(set(cells)), default=None)
        self.names = self._header and [cleaned(cell).lstrip("#").strip() for cell in self._header if cell != "#"]
        self.width = len(self.names) if self.names else filled.most_common(1)[0][0]
        mark = decimal_mark(cell for _, cells in sample[start:] for cell in cells)
        if mark is None:
            raise GailkitError(
                f"{path} has numbers such as 1,234, and nothing shows whether the comma is a decimal one. "
                "Save it with decimal points and no thousands separators."
            )
        self.decimal = mark

    def rows(self) -> Iterator[Row]:
        """The rows of data, each `width` cells wide."""
        for line, cells in self._read(self.separator):
            # Joined files repeat their header.
            if line < self._first_line or cells[0].startswith(("#", "```")) or cells[: self.width] == self._header:
                continue
            if len(cells) < self.width or any(map(str.strip, cells[self.width :])):
                raise GailkitError(
                    f"{self.path}: line {line} has {len(cells)} cells, and the table has {self.width} columns. "
                    "Mend or remove that line; the file may be cut short, or a decimal comma may have split a number."
                )
            yield line, cells

    def _splits_evenly(self, separator: str) -> bool:
        try:
            sample = self._sample(separator)
        except GailkitError:
            return False
        if (start := _first_data_row(sample)) is None:
            return False
        ((width, count),) = Counter(len(cells) for _, cells in sample[start:]).most_common(1)
        return width > 1 and count > (len(sample) - start) / 2

    def _sample(self, separator: str) -> list[Row]:
        return list(itertools.islice(self._read(separator), _SAMPLE_ROWS))

    def _read(self, separator: str) -> Iterator[Row]:
        lines = self._lines()
        if separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                text = "".join(cells)
                if text.strip():
                    yield reader.line_num, _rejoin_vectors(cells) if "[" in text or "(" in text else cells
        except csv.Error as error:
            raise GailkitError(
                f"{self.path}: cannot read line {reader.line_num} ({error}). Check its quotes."
            ) from error

    def _lines(self) -> Iterator[str]:
        with self.path.open("rb") as file:
            encoding = _encoding(file.read(4))
        # Numbers are ASCII in every code page, so a wrong guess can harm only names and titles.
        with self.path.open(encoding=encoding, errors="replace") as file:
            while line := file.readline(_LONGEST_LINE):
                if len(line) == _LONGEST_LINE:
                    raise GailkitError(f"{self.path} has a line past the limit of 4 MiB. Give a row for each step.")
                yield line.replace("\ufeff", "").replace("\x1a", "")


def _first_data_row(sample: list[Row]) -> int | None:
    """Titles and the header come first. A title may hold a number, but it is narrower than the table."""
    counts = [0 if cells[0].startswith("#") else sum(map(is_numeric, cells)) for _, cells in sample]
    usual = sorted(count for count in counts if count)
    least = (usual[len(usual) // 2] // 2 + 1) if usual else 1
    first = next((index for index, count in enumerate(counts) if count >= least), None)
    if first == 0 and len(sample) > 1 and _is_numbered_header(sample[0][1]):
        return 1
    return first


def _is_numbered_header(cells: list[str]) -> bool:
    """pandas names columns 0, 1, 2 when they have no names, alone or beside named ones."""
    numbered = [cell for cell in cells if is_numeric(cell)]
    counts_up = numbered == [str(index) for index in range(len(numbered))]
    return counts_up and (len(numbered) > 2 or any(re.search("[A-Za-z]", cell) for cell in cells))


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at a row's end."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)]


def _rejoin_vectors(cells: list[str]) -> list[str]:
    """Mend vectors that were written without quotes, and so were split at their own commas or spaces."""
    joined: list[str] = []
    depth = 0
    for cell in cells:
        if depth > 0:
            joined[-1] += ", " + cell
        else:
            joined.append(cell)
        depth = max(0, depth + cell.count("[") + cell.count("(") - cell.count("]") - cell.count(")"))
    return cells if depth else joined
