"""From a recording to its episodes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from gailkit.common.errors import GailkitError
from gailkit.data.episode import TASK, Ending, Episode, are_action_masks, flat_rewards, with_success_flags
from gailkit.envs.nested import Nested, nest
from gailkit.formats.native.hdf5 import holds_images
from gailkit.formats.readers.arrays import as_flags
from gailkit.formats.readers.episodes.axes import unfold
from gailkit.formats.readers.episodes.env_column import check_env_column
from gailkit.formats.readers.episodes.recording import (
    Marks,
    Recording,
    check_rows,
    check_steps,
    in_order,
    read_marks,
    with_actions_moved_up,
)
from gailkit.formats.readers.episodes.starts import Division, divide
from gailkit.formats.readers.job import Job, label_text
from gailkit.formats.readers.names import END_FLAGS, LABELS


def find_episodes(job: Job, whole: Recording) -> Iterator[Episode]:
    for role, parts in whole.fields.items():
        for array in parts.values():
            array.check(text=role in (*LABELS, "seed"))
    now, following = (whole.fields.get(role, {}).values() for role in ("observations", "next_observations"))
    if following and [each.width for each in following] != [each.width for each in now]:
        raise GailkitError(
            f"{whole.where}: next observations and observations differ in width. Name them with --column "
            "next_observations=NAMES, or leave them out with --column next_observations=."
        )
    for recording in unfold(job, whole):
        marks = read_marks(job, recording)
        check_env_column(job, recording, marks)
        for rearrange in (in_order, with_actions_moved_up):
            if changed := rearrange(job, recording, marks):
                recording, marks = changed, read_marks(job, changed)
        yield from _Cutter(job, recording, marks, divide(job, recording, marks)).episodes()


class _Cutter:
    def __init__(self, job: Job, recording: Recording, marks: Marks, division: Division) -> None:
        self.job, self.recording, self.marks, self.division = job, recording, marks, division
        self.starts = division.starts
        self.stops = np.r_[self.starts[1:], marks.rows]
        self.fields = dict(recording.fields)
        observations = recording.one("observations")
        self.finals = len(observations) - marks.rows
        """How many final observations have rows of their own: none, the last episode's, or every episode's."""
        if self.finals not in (0, 1, len(self.starts)):
            steps = next(recording.one(role) for role in recording.fields if len(recording.one(role)) == marks.rows)
            raise GailkitError(
                f"{observations.where} has {len(observations):,} rows, and {steps.where} has {marks.rows:,}. "
                "Give one observation for each step, and at most one more for each episode."
            )
        for role in marks.others.keys() & {"rewards", *END_FLAGS}:
            if len(marks.others[role]) != len(self.starts):
                check_rows(marks.others[role], recording.one("actions" if "actions" in self.fields else "observations"))
        if "rewards" in marks.others:
            job.note("It has a reward for each episode and none for each step, so rewards are left out.")
            del self.fields["rewards"]
        self.blank, self.ends = marks.flag("blank"), marks.flag(*END_FLAGS)
        self.is_reset_step = marks.after_ends() & division.reset_steps

    def episodes(self) -> Iterator[Episode]:
        endings = self._endings()
        for index, (start, stop) in enumerate(zip(self.starts.tolist(), self.stops.tolist(), strict=True)):
            if self.is_reset_step[start]:
                self.job.tally("Steps left out because a vector environment only reset in them: {}.", 1)
                start += 1
            if start < stop:
                check_steps(self.recording, self.marks, start, stop)
                episode = self._episode(index, start, stop)
                episode = replace(self._with_success(episode, index), ending=endings[index], seed=self._seed(index))
                yield self._with_action_masks(episode, index, start - self.starts[index])

    def _episode(self, index: int, start: int, stop: int) -> Episode:
        steps = stop - start - self._has_final_row(start, stop)
        shift = index if self.finals > 1 else 0
        has_more = self.finals > 1 or (self.finals == 1 and stop == self.marks.rows)
        # A reset step's row holds the final observation of the episode before it.
        has_more |= bool(self.is_reset_step[stop])
        parts = self._read("observations", start + shift, stop + shift + has_more)
        is_wrong = self.division.next_is_reset and self.ends[stop - 1]
        if "next_observations" in self.fields and steps == stop - start and not (has_more or is_wrong):
            last = list(self._read("next_observations", stop - 1, stop).values())
            if not all(np.isnan(each).all() for each in last):
                pairs = zip(parts.items(), last, strict=True)
                parts = {key: np.concatenate([now, end.reshape(1, *now.shape[1:])]) for (key, now), end in pairs}
        actions, rewards = (
            _side_by_side(self._read(role, start, start + steps)) if role in self.fields else None
            for role in ("actions", "rewards")
        )
        if actions is not None and actions.dtype.kind in "iu" and actions.shape[1:] == (1,):
            actions = actions[:, 0]
        if rewards is not None and np.isnan(rewards).all():
            rewards = None
        # The validator would find gaps too, but cannot name the line.
        read = [*(("observations", each) for each in parts.values()), ("actions", actions), ("rewards", rewards)]
        for role, values in read if "line" in self.fields else ():
            if values is not None and values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
                raise GailkitError(
                    f"{self.recording.where}: {self.recording.place(start + int(np.argwhere(~finite)[0, 0]))} has an "
                    f"empty, NaN or infinite value among its {role}. Fill it in, or remove its episode."
                )
        observations = self._combine(parts)
        if self.job.tasks:
            rows = start - self.starts[index] + np.arange(len(next(iter(parts.values()))))
            key = (next(iter(parts)) if len(parts) == 1 else "") or "state"
            named = observations if isinstance(observations, dict) else {key.replace("/", "."): observations}
            observations = named | {TASK: self._tasks(index).take(rows, mode="clip")}
        return Episode(steps, observations, actions, flat_rewards(rewards))

    def _has_final_row(self, start: int, stop: int) -> bool:
        """Whether the last row is no step, and only holds the final observation."""
        by_row = self.marks.by_row.keys()
        if self.fields.keys().isdisjoint({"actions", "rewards", "next_observations"}) and by_row.isdisjoint(END_FLAGS):
            return not self.finals and stop - start != self.job.limit
        # Where only flags end episodes, a gap among the actions with no flag before it is a mistake, and not an end.
        flags_only = by_row & set(END_FLAGS) and by_row.isdisjoint({"episode", "step", "first"})
        return bool(stop - start > 1 and self.blank[stop - 1] and (not flags_only or self.ends[stop - 2 : stop].any()))

    def _read(self, role: str, start: int, stop: int) -> dict[str, np.ndarray]:
        return {key: array.rows(start, stop) for key, array in self.fields[role].items()}

    def _combine(self, parts: dict[str, np.ndarray]) -> Nested:
        """One vector, in the order of the keys. They stay apart beside an image, or for a Dict space."""
        space = self.job.header.observation_space if self.job.env_space is None else self.job.env_space
        has_image = any(holds_images(each) for each in self.fields["observations"].values())
        is_nested = isinstance(space, spaces.Dict | spaces.Tuple) or (has_image and len(parts) > 1)
        if not is_nested:
            return _side_by_side(parts)
        return nest({tuple(filter(None, key.split("/"))): values for key, values in parts.items()})

    def _endings(self) -> list[Ending]:
        marks, last = self.marks, self.stops - 1
        flags = {role: marks.flag(role) for role in END_FLAGS if role in marks.by_row}
        flags = {role: each[last] | (self.blank[last] & each[np.maximum(last - 1, 0)]) for role, each in flags.items()}
        flags |= {role: as_flags(each.rows(), each.where) for role, each in marks.others.items() if role in END_FLAGS}
        terminated, truncated, done = (flags.get(role, np.zeros(len(last), bool)) for role in END_FLAGS)
        timed_out = done & ~terminated & ("terminated" in flags)
        self.job.states_endings = "truncated" in flags or bool(timed_out.any())
        # Logs often put `done` under the name `terminated`. It is then set at every time limit as well.
        is_really_done = not self.recording.declared and not (truncated & ~terminated).any()
        truncated = timed_out | (truncated & (is_really_done | ~terminated))
        ended = terminated | done | (self.division.ended and not flags)
        ended[-1] &= not self.division.last_is_cut_off
        return np.select([truncated, ended], ["truncated", "terminated"], "unknown").tolist()

    def _of_episode(self, role: str, index: int) -> np.ndarray | None:
        """An episode's entries, whether the array has one for each episode, step or observation."""
        array, start, stop = self.marks.others.get(role), self.starts[index], self.stops[index]
        if array is None:
            return None
        if len(array) == len(self.starts):
            return array.rows(index, index + 1)
        if len(array) == self.marks.rows:
            return array.rows(start, stop)
        if len(array) == self.marks.rows + len(self.starts):
            return array.rows(start + index, stop + index + 1)
        self.job.note(f"The {role} array is left out after all, because it fits neither the steps nor the episodes.")
        return None

    def _tasks(self, index: int) -> np.ndarray:
        """The number of each row's task. A row without one has the first that its episode names."""
        labels = self._of_episode("task", index)
        texts = [] if labels is None else list(map(label_text, labels.flat))
        if not (first := next(filter(None, texts), None)):
            raise GailkitError(f"{self.recording.where} has an episode without a task. Add it, or pass --column task=.")
        return np.array([(self.job.tasks or {})[text or first] for text in texts])

    def _with_success(self, episode: Episode, index: int) -> Episode:
        if (values := self._of_episode("success", index)) is None:
            return episode
        if not np.isin(flags := values[~np.isnan(values)], (0, 1)).all():
            self.job.note("Success is left out where it is neither true nor false.")
            return episode
        return with_success_flags(episode, flags, is_stepwise=len(values) > 1)

    def _with_action_masks(self, episode: Episode, index: int, skipped: int) -> Episode:
        if (masks := self._of_episode("action_masks", index)) is None:
            return episode
        if are_action_masks(masks := masks[skipped : skipped + episode.steps], episode.steps):
            return replace(episode, action_masks=masks.astype(bool))
        self.job.note("The action masks are left out after all, because they are not a row of flags for each step.")
        return episode

    def _seed(self, index: int) -> int | None:
        """Only one for each episode can be the seed of its reset."""
        if "seed" in self.marks.others and len(self.marks.others["seed"]) == len(self.starts):
            with suppress(ValueError, TypeError):
                seed = self.marks.others["seed"].rows(index, index + 1).item()
                return int(seed) if int(seed) >= 0 else None
        return None


def _side_by_side(parts: dict[str, np.ndarray]) -> np.ndarray:
    if len(parts) == 1:
        return next(iter(parts.values()))
    return np.concatenate([values.reshape(len(values), -1) for values in parts.values()], axis=1)
