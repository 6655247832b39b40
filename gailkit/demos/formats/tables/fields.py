"""From the tables of one recording to blocks of numbers, by role."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gymnasium import spaces

from gailkit.demos.formats.job import Job, listed
from gailkit.demos.formats.rows import Rows, count_rows
from gailkit.demos.formats.tables.cells import CellError, cleaned, column_values
from gailkit.demos.formats.tables.columns import Columns, assign, role_named
from gailkit.demos.formats.tables.text import SEPARATORS, Table
from gailkit.errors import GailkitError

FLAGS = "first", "terminated", "truncated", "done"
_BLOCK_CELLS = 200_000
_CLOCKS = "", "index", "unnamed: 0", "time", "timestamp"


def read_fields(job: Job, files: dict[str, Path]) -> Iterator[Rows]:
    """Blocks with a "line" for each row. An empty cell is NaN, or false for a flag."""
    fields = sorted(files, key=lambda field: field != "observations")
    tables = [Table(files[field]) for field in fields]
    size = max(1, _BLOCK_CELLS // sum(table.width for table in tables))
    columns = [_columns(job, table, field) for table, field in zip(tables, fields, strict=True)]
    counts, latest = [0] * len(tables), [Rows() for _ in tables]
    for parts in itertools.zip_longest(*(_blocks(*pair, size) for pair in zip(tables, columns, strict=True))):
        counts = [count + (count_rows(part) if part else 0) for count, part in zip(counts, parts, strict=True)]
        for table, count in zip(tables, counts, strict=True):
            if count not in (counts[0], counts[0] - 1):
                totals = [f"{each.path} has {sum(1 for _ in each.rows()):,}" for each in (tables[0], table)]
                raise GailkitError(f"{' rows, and '.join(totals)}. Give one action for each observation.")
        latest = [
            part or {role: values[:0] for role, values in last.items()}
            for part, last in zip(parts, latest, strict=True)
        ]
        # The observations may have one row more: the final one. They come last, so that theirs are the line numbers.
        rows = count_rows(latest[0])
        yield {role: _padded(values, rows) for part in reversed(latest) for role, values in part.items()}


def _padded(values: np.ndarray, rows: int) -> np.ndarray:
    if len(values) == rows:
        return values
    return np.concatenate(
        [values, np.full((1, *values.shape[1:]), np.nan if values.dtype.kind == "f" else 0, values.dtype)]
    )


def _columns(job: Job, table: Table, field: str) -> Columns:
    given = {role_named(role): keys for role, keys in job.columns.items()}
    given |= {"observations": job.obs_keys} if job.obs_keys else {}
    if field:
        given = {
            role: keys
            for role, keys in given.items()
            if role == field or (field == "observations" and role != "actions")
        }
    columns = assign(table.names, table.width, given, table.path)
    names = table.names or [str(index) for index in range(table.width)]
    taken = {index for indices in columns.values() for index in indices}
    spare = [index for index, name in enumerate(names) if index not in taken and name.lower() not in _CLOCKS]
    if field and field not in columns and spare:
        columns[field] = spare
    elif (
        "observations" not in columns and table.names and "actions" in columns and isinstance(job.env_space, spaces.Box)
    ):
        columns |= {"observations": spare} if job.env_space.shape == (len(spare),) else {}
    if (field or "observations") not in columns:
        example = (
            f"--obs-keys {listed(names[index] for index in spare).replace(', ', ',')}"
            if table.names
            else "--obs-keys 0:4 --column actions=4"
        )
        raise GailkitError(
            f"{table.path}: cannot tell which columns hold the {field or 'observations'}; it has "
            f"{listed(names) if table.names else 'no header'}. Name them, as in {example}."
        )
    unused = [names[index] for index in spare if not any(index in indices for indices in columns.values())]
    if not field and "actions" not in columns and "actions" not in given and unused:
        raise GailkitError(
            f"{table.path}: cannot tell whether any of {listed(unused)} is the action. "
            "Pass --column actions=NAMES, or --column actions= if there are none."
        )
    meanings = "; ".join(f"{role}: {listed(names[index] for index in indices)}" for role, indices in columns.items())
    style = SEPARATORS[table.separator] + (", with decimal commas" if table.decimal == "," else "")
    job.note(f"Columns, between {style}. {meanings}." + (f" Left out: {listed(unused)}." if unused else ""))
    return columns


def _blocks(table: Table, columns: Columns, size: int) -> Iterator[Rows]:
    rows = table.rows()
    widths: dict[int, int] = {}
    label = ""
    while chunk := list(itertools.islice(rows, size)):
        lines = np.array([line for line, _ in chunk])
        cells = list(zip(*(row for _, row in chunk), strict=False))
        block = {"line": lines}
        for role, indices in columns.items():
            if role == "episode":
                # Spreadsheets often give an episode's name on its first row only.
                block[role] = np.array([label := cleaned(cell) or label for cell in cells[indices[0]]])
                continue
            values = np.hstack([_values(table, index, cells[index], lines, widths) for index in indices])
            if role in FLAGS:
                wrong = ~np.isin(values, (0, 1)) & ~np.isnan(values) | (values.shape[1] > 1)
                if wrong.any():
                    raise _bad_cell(
                        table,
                        indices[0],
                        cells[indices[0]],
                        lines,
                        CellError(wrong.any(1).argmax(), "that is not true or false"),
                    )
                values = values == 1
            block[role] = (
                values[:, 0] if values.shape[1] == 1 and "observations" not in role and role != "actions" else values
            )
        yield block


def _values(table: Table, index: int, cells: tuple[str, ...], lines: np.ndarray, widths: dict[int, int]) -> np.ndarray:
    try:
        values = column_values(cells, table.decimal, widths.get(index))
    except CellError as error:
        raise _bad_cell(table, index, cells, lines, error) from None
    widths[index] = values.shape[1]
    return values


def _bad_cell(table: Table, index: int, cells: tuple[str, ...], lines: np.ndarray, error: CellError) -> GailkitError:
    name = table.names[index] if table.names else index
    return GailkitError(
        f"{table.path}: line {lines[error.row]}, column '{name}' holds {cells[error.row]!r:.60}: {error.reason}. "
        "Mend that cell, or remove its episode."
    )
