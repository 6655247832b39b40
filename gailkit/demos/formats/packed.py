"""Files that state their episodes' lengths: the original GAIL code's, openai/baselines' and imitation's npz."""

from collections.abc import Iterator

import numpy as np

from gailkit.demos.episode import Episode
from gailkit.demos.formats.arrays import Array, check_rows, open_arrays
from gailkit.demos.formats.job import Job
from gailkit.demos.formats.rows import as_flags, to_episode
from gailkit.errors import GailkitError


def read_gail(job: Job) -> Iterator[Episode]:
    with open_arrays(job.path) as file:
        yield from _padded(file.need("obs_B_T_Do"), file.need("a_B_T_Da"), file.find("r_B_T"), file.need("len_B"))


def read_baselines(job: Job) -> Iterator[Episode]:
    with open_arrays(job.path) as file:
        rewards = file.find("rews")
        if rewards is None:
            job.note("It has no reward for each step, so the returns are left unknown.")
        yield from _padded(file.need("obs"), file.need("acs"), rewards, file.find("lens", "ep_lens"))


def _padded(observations: Array, actions: Array, rewards: Array | None, lengths: Array | None) -> Iterator[Episode]:
    """Arrays [episodes, longest, ...], padded on the right."""
    arrays = {"observations": observations, "actions": actions} | ({} if rewards is None else {"rewards": rewards})
    for array in arrays.values():
        check_rows(array, len(observations), "one for each episode")
        if len(array.shape) < 2 or array.shape[1] != observations.shape[1]:
            raise GailkitError(f"{array.where} has the shape {array.shape}. Store it as (episodes, steps, ...).")
    longest = observations.shape[1]
    if lengths is not None:
        check_rows(lengths, len(observations), "one for each episode")
    for index in range(len(observations)):
        steps = longest if lengths is None else lengths.take(1).item()
        if lengths is not None and not (1 <= steps <= longest and steps % 1 == 0):
            raise GailkitError(f"{lengths.where} is {steps} for episode {index}. Store a length from 1 to {longest}.")
        yield to_episode({name: array.take(1)[0, : int(steps)] for name, array in arrays.items()}, "terminated")


def read_imitation(job: Job) -> Iterator[Episode]:
    """`indices` cuts the actions. Each episode has one observation more, and `terminal` is set at time limits too."""
    with open_arrays(job.path) as file:
        observations, actions, rewards = file.need("obs"), file.need("acts"), file.find("rews")
        indices, terminal = file.need("indices"), file.need("terminal")
        lengths = np.diff([0, *indices.take(len(indices)).ravel().tolist(), len(actions)])
        if (wrong := np.flatnonzero(~(lengths >= 1) | (lengths % 1 != 0))).size:
            raise GailkitError(f"{indices.where} gives episode {wrong[0]} {lengths[wrong[0]]} steps. Save it again.")
        check_rows(observations, len(actions) + len(lengths), "one for each action and one more for each episode")
        check_rows(terminal, len(lengths), "one for each episode")
        if rewards is not None:
            check_rows(rewards, len(actions), "one for each action")
        for steps, ended in zip(map(int, lengths), as_flags(terminal.take(len(terminal)), terminal.where), strict=True):
            rows = {"observations": observations.take(steps + 1), "actions": actions.take(steps)}
            rows |= {} if rewards is None else {"rewards": rewards.take(steps)}
            yield to_episode(rows, "terminated" if ended else "unknown")
