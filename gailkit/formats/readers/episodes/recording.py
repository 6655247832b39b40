"""What a format hands over, and what that says of its episodes: flags, ids, step numbers, starts, ends or lengths."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gailkit.common.errors import GailkitError
from gailkit.formats.readers.arrays import Array, Arrays, as_flags, blocks
from gailkit.formats.readers.images import named_frames, names_an_image
from gailkit.formats.readers.job import Job
from gailkit.formats.readers.names import END_FLAGS, FLAGS, INDICES, LABELS, VECTORS
from gailkit.formats.readers.roles import Names, assign

_SORT = "Sort the rows by episode and step"


@dataclass(frozen=True)
class Recording:
    """Arrays that belong together, such as those of one file. No episode runs from one recording into the next."""

    where: str
    fields: dict[str, Arrays]
    """The parts of each role. Text files add the role "line", for messages."""
    alone: bool = True
    """Whether it is the whole source. One of several is most likely one episode."""
    declared: bool = False
    """Whether the format itself says where its episodes are, so that flags and jumps do not divide them."""
    ended: bool = False
    """Whether the environment, as far as is known, ended an episode whose end has no flag."""

    def one(self, role: str) -> Array:
        return next(iter(self.fields[role].values()))

    def place(self, row: int) -> str:
        return f"line {int(self.one('line').rows(row, row + 1)[0])}" if "line" in self.fields else f"row {row}"

    def changed(self, change: Callable[[str, Array], Array]) -> "Recording":
        """`change` is given each array's role too."""
        fields = {role: {key: change(role, each) for key, each in parts.items()} for role, parts in self.fields.items()}
        return replace(self, fields=fields)


def recording_of(job: Job, arrays: Arrays, where: object, usual: Names | None = None, **kind: bool) -> Recording:
    """Named arrays, with their roles found. `kind` is as for a Recording."""
    arrays = {name: with_images(job, array) for name, array in arrays.items()}
    found = assign(job, arrays, str(where), usual)
    fields = {role: {key: arrays[name] for key, name in names.items()} for role, names in found.items()}
    return Recording(str(where), fields, **kind)


def with_images(job: Job, array: Array) -> Array:
    """A column whose cells name images becomes their frames."""
    is_text = array.dtype.kind in "OU" and len(array.shape) == 1 and len(array) and not array.problem
    if not (is_text and names_an_image(array.rows(0, 1)[0])):
        return array
    source = job.path if job.path.is_dir() else job.path.parent
    return named_frames(array.where, array.rows().tolist(), job.folder or source, source)


def continued(recordings: Iterable[Recording]) -> Iterator[Recording]:
    """Joins files whose episode runs on in the next: it has the same id there, and the following step's number."""
    group: list[Recording] = []
    for recording in recordings:
        if group and not _runs_on(group[-1], recording):
            yield _joined(group)
            group = []
        group.append(recording)
    yield from [_joined(group)] if group else []


def _runs_on(before: Recording, after: Recording) -> bool:
    if before.fields.keys() != after.fields.keys() or not {"episode", "step"} <= before.fields.keys():
        return False
    if any(each.problem or len(each) != len(before.one("step")) for each in map(before.one, before.fields)):
        return False
    last = len(before.one("step")) - 1
    expected = before.one("episode").rows(last), before.one("step").rows(last) + 1
    return all(map(np.array_equal, expected, (after.one("episode").rows(0, 1), after.one("step").rows(0, 1))))


def _joined(group: list[Recording]) -> Recording:
    if len(group) == 1:
        return group[0]
    fields = {
        role: {key: Array.joined([each.fields[role][key] for each in group]) for key in parts}
        for role, parts in group[0].fields.items()
    }
    return replace(group[0], where=f"{group[0].where} and the files after it", fields=fields)


@dataclass
class Marks:
    """They take a few bytes a step, so they are held whole."""

    rows: int
    """N. The observations may have more: one, or one for each episode."""
    by_row: dict[str, np.ndarray] = field(default_factory=dict)
    """[N] by role. "blank" is set on a row without an action, which holds an episode's final observation."""
    others: dict[str, Array] = field(default_factory=dict)
    """Those with another number of rows, which should be one for each episode."""
    starts: np.ndarray | None = None
    """The rows that begin an episode, 0 among them, where the recording lists them."""

    def flag(self, *roles: str) -> np.ndarray:
        """[N] where any of those is set."""
        flags = np.zeros(self.rows, bool)
        for role in roles:
            flags |= self.by_row.get(role, False)
        return flags

    def after_ends(self) -> np.ndarray:
        """[N + 1] the rows that follow a flagged end in the same environment."""
        is_same_env = np.diff(self.by_row["env"]) == 0 if "env" in self.by_row else True
        return np.r_[False, self.flag(*END_FLAGS)[:-1] & is_same_env, False]


def read_marks(job: Job, recording: Recording) -> Marks:
    marks = Marks(_count_rows(recording))
    observed = len(recording.one("observations"))
    lists: dict[str, np.ndarray] = {}
    for role in recording.fields:
        if role in (*VECTORS, "line"):
            continue
        array = recording.one(role)
        is_by_row = bool(array.shape) and len(array) == marks.rows
        is_column = bool(array.shape) and array.width == 1 and len(array) in (marks.rows, observed)
        if role in ("episode", "env", "step") and is_column:
            values = _labels(recording, role) if role in LABELS else array.rows().ravel().astype(float)
            if is_by_row or observed == marks.rows + 1:
                marks.by_row[role] = values[: marks.rows]
            elif role == "episode":  # These ids count each episode's final observation too.
                firsts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
                lists[array.where] = firsts - np.arange(len(firsts))
        elif role in FLAGS and is_by_row:
            marks.by_row[role] = as_flags(array.rows(), array.where)
        elif role in ("starts", "ends") and is_by_row and marks.rows > 1 and np.isin(array.rows(), (0, 1)).all():
            flag = "first" if role == "starts" else "done"
            marks.by_row[flag] = marks.flag(flag) | as_flags(array.rows(), array.where)
        elif role in (*INDICES, "first") and not (is_by_row and marks.rows > 1) and array.shape:
            lists[array.where] = _starts_from(job, role, array, marks.rows)
        elif role in (*END_FLAGS, "success", "seed", "task", "action_masks") or (role == "rewards" and not is_by_row):
            marks.others[role] = array
        elif role != "rewards" and array.shape:
            job.note(f"The {role} array is left out after all, because its shape does not fit the steps.")
    for where, starts in lists.items():
        if marks.starts is not None and not np.array_equal(marks.starts, starts):
            raise GailkitError(f"{where} disagrees with another list of episodes. Ignore one, as in --column lengths=.")
        marks.starts = starts
    if "episode" in marks.by_row:  # Each environment may number its episodes by itself.
        marks.by_row["episode"] = _by_first_use(marks.by_row["episode"] * marks.rows + marks.by_row.get("env", 0))
    if "actions" in recording.fields and (actions := recording.one("actions")).dtype.kind == "f":
        ranges = blocks([actions], marks.rows)
        blank = np.concatenate([np.isnan(actions.rows(a, b)).reshape(b - a, -1).all(axis=1) for a, b in ranges])
        marks.by_row |= {"blank": blank} if blank.any() else {}
    return marks


def _count_rows(recording: Recording) -> int:
    observations = recording.one("observations")
    roles = "actions", "next_observations", "rewards", *FLAGS
    stepwise = [recording.one(role) for role in roles if role in recording.fields]
    if "actions" not in recording.fields:
        stepwise = [each for each in stepwise if each.shape and 2 * len(each) >= len(observations)]
    first = (stepwise or [observations])[0]
    if not len(first):
        raise GailkitError(f"{first.where} has no rows. An episode needs at least one step; remove it.")
    if len(first) != len(observations) and any(len(each) == len(observations) for each in stepwise):
        first = observations
    for role in recording.fields.keys() & VECTORS:
        for array in recording.fields[role].values():
            check_rows(array, observations if role == "observations" else first)
    return len(first)


def check_rows(array: Array, like: Array) -> None:
    if len(array) != len(like):
        raise GailkitError(
            f"{array.where} has {len(array):,} rows, and needs {len(like):,}, as {like.where} has. Save the data again."
        )


def _labels(recording: Recording, role: str) -> np.ndarray:
    """[N] whole numbers that count the labels in the order of their first use."""
    codes = np.zeros(len(recording.one(role)), np.int64)
    for array in recording.fields[role].values():
        codes = _by_first_use(codes * len(codes) + _by_first_use(array.rows().ravel()))
    return codes


def _by_first_use(values: np.ndarray) -> np.ndarray:
    _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]


def _starts_from(job: Job, role: str, array: Array, rows: int) -> np.ndarray:
    values = array.rows().ravel().astype(float)
    if role == "lengths":
        if values.sum() != rows:
            raise GailkitError(f"{array.where} adds up to {values.sum():,.0f} steps, and there are {rows:,}. Mend it.")
        values = np.cumsum(values)
    elif role == "ends" and len(values) and values[-1] == rows - 1 and not array.where.endswith(": indices"):
        job.note("The last end is the last row's index, so each end is taken as its episode's last row.")
        values = values + 1
    elif role != "ends" and len(values) and values[0] == 1 and len(values) < rows and not np.isin(values, (0, 1)).all():
        job.note("The first start is 1, so rows are taken to count from 1.")
        values = values - 1
    # A list may or may not include the recording's own start and end.
    bounds = np.r_[0, values[int(values[:1].tolist() == [0]) : len(values) - (values[-1:].tolist() == [rows])], rows]
    lengths = np.diff(bounds)
    if (wrong := np.flatnonzero(~(lengths >= 1) | (lengths % 1 != 0))).size:
        raise GailkitError(
            f"{array.where} gives episode {wrong[0]} {lengths[wrong[0]]:g} steps, of {rows:,} in all. "
            f"Store rising indices or a flag for each step, or ignore it with --column {role}=."
        )
    return bounds[:-1].astype(np.int64)


def in_order(job: Job, recording: Recording, marks: Marks) -> Recording | None:
    """The recording with each episode's rows together, or None if they are already.

    A vector environment's log takes turns between episodes. Without step numbers or a column for the environment,
    an id that comes back more likely belongs to a second file that was joined on.
    """
    ids, steps = marks.by_row.get("episode"), marks.by_row.get("step")
    groups = marks.by_row.get("env") if ids is None else ids
    if groups is None:
        return None
    order = np.argsort(groups, kind="stable")
    again = np.flatnonzero(np.diff(groups) < 0) + 1
    by_step = order if steps is None else np.lexsort((steps, groups))
    if ids is not None and steps is not None and np.all((np.diff(steps[by_step]) == 1) | (np.diff(ids[by_step]) != 0)):
        order = by_step
    elif ids is not None and (steps is not None or "env" not in marks.by_row) and again.size:
        raise GailkitError(
            f"{recording.where}: episode {recording.one('episode').rows(again[0], again[0] + 1).item()} begins again "
            f"on {recording.place(again[0])}. {_SORT}, or number it anew. --column episode= ignores the ids."
        )
    if np.array_equal(order, np.arange(marks.rows)):
        return None
    check_rows(recording.one("observations"), Array.of("its episode column", order))
    job.note("Its rows take turns between episodes, or are out of order. They are sorted by episode and step.")
    return recording.changed(
        lambda _, each: Array.of(each.where, each.rows()[order]) if len(each) == marks.rows else each
    )


def with_actions_moved_up(job: Job, recording: Recording, marks: Marks) -> Recording | None:
    """A log with a row for each call of reset() and step(), put in the usual order. None for any other recording.

    In it an episode's first row has no action, and every other row holds the action that led to its observation.
    """
    blank, rows = marks.flag("blank"), marks.rows
    if not blank[0] or blank[-1] or "next_observations" in recording.fields:
        return None
    starts = marks.flag("first") | np.r_[True, marks.flag(*END_FLAGS)[:-1]]
    if (ids := marks.by_row.get("episode")) is not None:
        starts[1:] |= np.diff(ids) != 0
    if "step" in marks.by_row:
        starts[1:] |= np.diff(marks.by_row["step"]) < 0
    lacks_reward = "rewards" in recording.fields and np.isnan(recording.one("rewards").rows(0, 1)).all()
    is_sure = np.array_equal(starts, blank) and (starts.sum() > 1 or lacks_reward)
    if not is_sure or len(recording.one("observations")) != rows:
        return None
    job.note("No episode's first row has an action, so each row is taken to hold the one that led to its observation.")

    def moved(role: str, array: Array) -> Array:
        is_of_step = role in ("actions", "rewards", *END_FLAGS) and len(array) == rows
        return Array.of(array.where, np.roll(array.rows(), -1, axis=0)) if is_of_step else array

    recording = recording.changed(moved)
    if marks.by_row.keys() & set(END_FLAGS):  # The last episode may have been stopped before its flag.
        recording.fields["first"] = {"": Array.of(recording.where, starts)}
    return recording


def check_steps(recording: Recording, marks: Marks, start: int, stop: int) -> None:
    if "step" not in marks.by_row or stop - start < 3:
        return
    steps = marks.by_row["step"][start:stop]
    strides = np.diff(steps)
    if (strides == 1).all():
        return
    is_count = np.median(strides) == 1
    if (wrong := np.flatnonzero((strides < 0) | (is_count & (strides != 1) & ~np.isnan(strides)))).size:
        before, after = steps[wrong[0] : wrong[0] + 2]
        raise GailkitError(
            f"{recording.where}: step {after:g} follows step {before:g} on {recording.place(start + wrong[0] + 1)}, so "
            f"a row is missing, repeated or out of order. {_SORT}, or ignore the numbers with --column step=."
        )
