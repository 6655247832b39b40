"""Files with a row for each step and flags between episodes: D4RL, d3rlpy 1 and stable-baselines 2."""

from collections.abc import Iterator

import numpy as np

from gailkit.demos.episode import Episode
from gailkit.demos.formats.arrays import Array, Arrays, blocks, open_arrays
from gailkit.demos.formats.job import Job
from gailkit.demos.formats.rows import Rows, any_flag, as_flags, jumps, split, to_episode
from gailkit.errors import GailkitError

OBSERVATIONS = "observations", "obs", "states"
ACTIONS = "actions", "acts", "acs"
_TERMINATED = "terminals", "terminations", "terminated", "dones", "done"
_TRUNCATED = "timeouts", "truncations", "truncated"


def read_d4rl(job: Job) -> Iterator[Episode]:
    with open_arrays(job.path) as file:
        flags = _present(terminated=file.find(*_TERMINATED), truncated=file.find(*_TRUNCATED))
        following = _present(next_observations=file.find("next_observations", "next_obs", "next_states"))
        job.states_endings = "truncated" in flags and not {"dones", "done"} & set(file.names)
        marks = _marks(job, file)
        if not (marks or following or job.limit):
            raise GailkitError(
                f"{job.path} marks no episode's end. Pass --max-episode-steps N, or --env ID to use its time limit."
            )
        # Files without timeouts count steps against the limit, as D4RL's own loader does.
        limit = None if following or "truncated" in marks else job.limit
        if not (following or "truncated" in flags):
            job.note(
                f"It has no timeouts, so an episode also ends after {limit:,} steps."
                if limit
                else "It has no timeouts. If episodes also ended at a time limit, pass --env or --max-episode-steps."
            )

        def boundaries(rows: Rows) -> np.ndarray:
            return any_flag(rows, *marks)[:-1] | (jumps(rows) if following else False)

        for rows in split(_steps(file, flags, following), boundaries, job.path, limit):
            if len(rows["observations"]) == 1:
                job.note("Some episodes have one step. The flags may mark goals in one long walk, and not resets.")
            yield to_episode(rows)


def _marks(job: Job, file: Arrays) -> list[str]:
    """The flags that end episodes, of those that are ever set."""
    marks, has_runs = [], False
    for name, array in _present(terminated=file.find(*_TERMINATED), truncated=file.find(*_TRUNCATED)).items():
        flags = as_flags(array.take(len(array)), array.where)
        marks += [name] if flags.any() else []
        has_runs |= name == "terminated" and 2 * (flags[1:] & flags[:-1]).sum() > flags.sum()
    if has_runs and "truncated" in marks:
        job.note("Its terminal flags come in runs, so they mark being at a goal. Only timeouts end episodes.")
        return ["truncated"]
    return marks


def read_d3rlpy(job: Job) -> Iterator[Episode]:
    """`episode_terminals` ends an episode, and `terminals` says whether the task did."""
    job.states_endings = True
    with open_arrays(job.path) as file:
        flags = {"terminated": file.need("terminals"), "truncated": file.need("episode_terminals")}
        yield from map(to_episode, split(_steps(file, flags), lambda rows: rows["truncated"][:-1], job.path))


def read_stable_baselines(job: Job) -> Iterator[Episode]:
    """`episode_starts` marks an episode's first step."""
    with open_arrays(job.path) as file:
        steps, count = _steps(file, {"first": file.need("episode_starts")}), 0
        for rows in split(steps, lambda rows: rows["first"][1:], job.path):
            count += 1
            yield to_episode(rows, "terminated")
        if (returns := file.find("episode_returns")) is not None:
            job.check_total("episodes", len(returns), count)


def _present(**arrays: Array | None) -> dict[str, Array]:
    return {name: array for name, array in arrays.items() if array is not None}


def _steps(file: Arrays, flags: dict[str, Array], more: dict[str, Array] | None = None) -> Iterator[Rows]:
    usual = _present(
        observations=file.need(*OBSERVATIONS), actions=file.find(*ACTIONS), rewards=file.find("rewards", "rews")
    )
    row = 0
    for block in blocks(usual | flags | (more or {})):
        yield block | {name: as_flags(block[name], array.where, row) for name, array in flags.items()}
        row += len(block["observations"])
