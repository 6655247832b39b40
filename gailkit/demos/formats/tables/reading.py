"""From a table's rows to episodes."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gailkit.demos.episode import Episode
from gailkit.demos.formats.job import Job
from gailkit.demos.formats.rows import Rows, any_flag, jumps, split, to_episode
from gailkit.demos.formats.tables.fields import read_fields
from gailkit.demos.formats.tables.files import recordings
from gailkit.errors import GailkitError

_ENDS = "terminated", "truncated", "done"


def read_tables(job: Job) -> Iterator[Episode]:
    found = recordings(job)
    for files in found:
        path = files.get("observations") or files[""]
        blocks = read_fields(job, files)
        first = next(blocks)
        if first.get("next_observations", first["observations"]).shape != first["observations"].shape:
            raise GailkitError(f"{path}: next observations and observations differ in width. Name them with --column.")
        is_marked = first.keys() & {"episode", "step", "first", "next_observations", *_ENDS}
        limit = None if is_marked or len(found) > 1 else job.limit
        if not is_marked and len(found) == 1:
            job.note(
                f"Nothing marks where episodes end, so one is taken to end after every {limit:,} steps."
                if limit
                else "Nothing marks where episodes end, so it is taken as one. --max-episode-steps N cuts it every N."
            )
        job.states_endings = "truncated" in first
        seen: set[str] = set()
        for rows in split(itertools.chain([first], blocks), _boundaries, path, limit):
            _check_order(rows, seen, path)
            yield _episode(job, rows, path)


def _lacks_action(rows: Rows) -> np.ndarray:
    """[N] a row with no action holds an episode's final observation."""
    return np.asarray(np.isnan(rows["actions"]).all(axis=1)) if "actions" in rows else any_flag(rows)


def _boundaries(rows: Rows) -> np.ndarray:
    if "episode" in rows:
        return rows["episode"][1:] != rows["episode"][:-1]
    final = _lacks_action(rows)
    cuts = any_flag(rows, *_ENDS)[:-1] | any_flag(rows, "first")[1:]
    if "step" in rows:
        cuts |= np.diff(rows["step"], axis=0).reshape(len(cuts), -1)[:, 0] < 0 if len(cuts) else False
    if "next_observations" in rows:
        cuts |= jumps(rows)
    return (cuts & ~final[1:]) | (final[:-1] & rows.keys().isdisjoint({"step", "first"}))


def _check_order(rows: Rows, seen: set[str], path: Path) -> None:
    lines, cure = rows["line"], "Sort the rows by episode and step"
    if "episode" in rows:
        if (label := str(rows["episode"][0])) in seen:
            raise GailkitError(f"{path}: episode {label} begins again on line {lines[0]}. {cure}, or number it anew.")
        seen.add(label)
    if "step" in rows and rows["step"].ndim == 1 and len(lines) > 2:
        strides = np.diff(rows["step"])
        is_count = np.median(strides) == 1
        if (wrong := np.flatnonzero((strides < 0) | (is_count & (strides != 1) & ~np.isnan(strides)))).size:
            before, after = rows["step"][wrong[0] : wrong[0] + 2]
            raise GailkitError(
                f"{path}: step {after:g} follows step {before:g} on line {lines[wrong[0] + 1]}, so a row is missing, "
                f"repeated or out of order. {cure}, or ignore the column with --column step=."
            )


def _episode(job: Job, rows: Rows, path: Path) -> Episode:
    lines = rows["line"]
    # Where only flags end episodes, a gap among the actions with no flag before it is a mistake, and not an end.
    flags_only = rows.keys() & set(_ENDS) and rows.keys().isdisjoint({"episode", "step", "first"})
    has_final_row = len(lines) > 1 and _lacks_action(rows)[-1] and (not flags_only or any_flag(rows, *_ENDS)[-2:].any())
    steps = len(lines) - bool(has_final_row)
    fields = {
        role: values[:steps] for role, values in rows.items() if role in ("actions", "rewards", "next_observations")
    }
    fields["observations"] = rows["observations"]
    if steps < len(lines):
        fields.pop("next_observations", None)
    elif "next_observations" in fields and np.isnan(fields["next_observations"][-1]).all():
        del fields["next_observations"]
    if "rewards" in fields and np.isnan(fields["rewards"]).all():
        del fields["rewards"]
    for role, values in fields.items():
        if (wrong := np.argwhere(~np.isfinite(values))).size:
            raise GailkitError(
                f"{path}: line {lines[wrong[0, 0]]} has an empty, NaN or infinite value among its {role}. "
                "Fill it in, or remove its episode."
            )
    ended = any_flag(rows, *_ENDS)[:steps]
    if (dropped := np.flatnonzero(ended[:-1] & ~ended[1:])).size:
        raise GailkitError(
            f"{path}: line {lines[dropped[0]]} marks an episode's end, yet that episode goes on. "
            "Mend the flag, or give the rows after it another episode number."
        )
    terminated, truncated, done = (any_flag(rows, role)[steps - 1 :].any() for role in _ENDS)
    if "actions" in fields and fields["actions"].shape[1] == 1:
        fields["actions"] = fields["actions"][:, 0]
    # Logs often put `done` under the name `terminated`. Where both flags are set, the time limit explains both.
    if truncated or (done and not terminated and "terminated" in rows):
        return to_episode(fields, "truncated")
    return to_episode(fields, "terminated" if terminated or done else "unknown")
