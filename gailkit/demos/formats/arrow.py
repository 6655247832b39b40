"""Formats that pyarrow reads: imitation's Arrow folders and LeRobot's Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gailkit.demos.episode import Episode
from gailkit.demos.formats.job import Job, listed, natural_order
from gailkit.demos.formats.json_files import json_object, read_json_object
from gailkit.demos.formats.rows import Rows, as_flags, ending_of, split, to_episode
from gailkit.errors import GailkitError, missing_extra

_LEROBOT_STATES = "observation.state", "observation.environment_state"
_LEROBOT_COLUMNS = {
    "episode_index": "episode",
    "frame_index": "frame",
    "action": "actions",
    "next.reward": "rewards",
    "next.done": "terminated",
    "next.truncated": "truncated",
}


def _pyarrow() -> Any:
    try:
        import pyarrow.ipc
        import pyarrow.parquet
    except ImportError as error:
        raise missing_extra("Reading Arrow and Parquet files", "formats") from error
    return pyarrow


def _to_array(column: Any, where: str) -> np.ndarray:
    """Nested lists of numbers -> one array, without a Python object for each number."""
    pyarrow, shape = _pyarrow(), [len(column)]
    while True:
        column = getattr(column, "storage", column)
        if column.null_count:
            raise GailkitError(f"{where} has missing values. Fill them in, or remove their episodes.")
        if not isinstance(column, pyarrow.ListArray | pyarrow.LargeListArray | pyarrow.FixedSizeListArray):
            break
        if len(widths := np.unique(column.value_lengths().to_numpy())) > 1:
            raise GailkitError(f"{where} has rows of {widths[0]} and of {widths[-1]} values. Keep one shape.")
        shape.append(int(widths.max(initial=0)))
        column = column.flatten()
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "biuf":
        raise GailkitError(f"{where} holds values of type {column.type}. Only plain numbers are read.")
    return values.reshape(shape)


def _batches(path: Path, read: Any) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            for batch in read(file):
                batch.validate(full=True)
                yield batch
    except (_pyarrow().ArrowException, OSError) as error:
        raise GailkitError(f"{path} is missing, damaged or cut short ({error}). Copy it again.") from error


def _check_columns(batch: Any, needed: list[str], path: Path) -> None:
    if missing := [name for name in needed if name not in batch.schema.names]:
        raise GailkitError(
            f"{path} has no column '{missing[0]}'; it holds {listed(batch.schema.names)}. Check --format."
        )


def read_imitation_arrow(job: Job) -> Iterator[Episode]:
    """A row for each episode. `infos` holds jsonpickle text, and is never decoded."""
    folder, count = job.path if job.path.is_dir() else job.path.parent, 0
    for shard in read_json_object(folder / "state.json").get("_data_files", []):
        path = folder / Path(shard["filename"]).name
        for batch in _batches(path, _pyarrow().ipc.open_stream):
            _check_columns(batch, ["obs", "acts", "terminal"], path)
            columns = {"obs": "observations", "acts": "actions", "rews": "rewards"}
            for row in range(batch.num_rows):
                rows = {
                    role: _to_array(batch[name].slice(row, 1), f"{path}: episode {count}/{name}")[0]
                    for name, role in columns.items()
                    if name in batch.schema.names
                }
                count += 1
                yield to_episode(rows, "terminated" if batch["terminal"][row].as_py() else "unknown")


def read_lerobot(job: Job) -> Iterator[Episode]:
    """Version 2 has a file for each episode and version 3 packs them. Grouping rows by episode serves both."""
    info = read_json_object(job.path / "meta" / "info.json")
    features = json_object(info.get("features"), f"{job.path}: meta/info.json's features")
    observed = {name: str(each.get("dtype")) for name, each in features.items() if name.startswith("observation.")}
    numeric = [name for name, dtype in observed.items() if dtype not in ("video", "image", "string")]
    if len(numeric) < len(observed):
        job.note(f"Cameras are left out: {listed(name for name in observed if name not in numeric)}.")
    keys = job.choose_keys(numeric, [name for name in _LEROBOT_STATES if name in numeric] or numeric)
    seen, steps = set(), 0
    for rows in split(_lerobot_rows(job, keys), lambda rows: np.diff(rows["episode"]) != 0, job.path):
        where = f"{job.path}: episode {rows['episode'][0]}"
        rows = {name: values[np.argsort(rows["frame"], kind="stable")] for name, values in rows.items()}
        if rows["episode"][0] in seen:
            raise GailkitError(f"{where} is spread between other episodes. Sort the rows by episode_index.")
        if (gaps := np.flatnonzero(np.diff(rows["frame"]) != 1)).size:
            raise GailkitError(
                f"{where} lacks or repeats a frame after frame {rows['frame'][gaps[0]]}. Mend or remove it."
            )
        seen.add(rows["episode"][0])
        steps += len(rows["frame"])
        observations = job.combine({key: rows[key] for key in keys}, where)
        ending = "truncated" if rows.get("truncated", [False])[-1] else ending_of(rows)
        yield Episode(len(rows["frame"]), observations, rows.get("actions"), rows.get("rewards"), ending)
    job.check_total("episodes", info.get("total_episodes"), len(seen))
    job.check_total("frames", info.get("total_frames"), steps)


def _lerobot_rows(job: Job, keys: list[str]) -> Iterator[Rows]:
    roles = _LEROBOT_COLUMNS | {key: key for key in keys}

    def read(file: Any) -> Any:
        parquet = _pyarrow().parquet.ParquetFile(file)
        return parquet.iter_batches(8192, columns=[name for name in roles if name in parquet.schema_arrow.names])

    for path in sorted(job.path.glob("data/**/*.parquet"), key=natural_order):
        for batch in _batches(path, read):
            _check_columns(batch, ["episode_index", "frame_index", *keys], path)
            rows = {roles[name]: _to_array(batch[name], f"{path}: {name}") for name in batch.schema.names}
            for role in rows.keys() & {"episode", "frame", "rewards"}:
                rows[role] = rows[role].reshape(batch.num_rows)
            for role in rows.keys() & {"terminated", "truncated"}:
                rows[role] = as_flags(rows[role], f"{path}: {role}")
            yield rows
