"""Where a policy's states and actions differ from the demos', entry by entry."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from gailkit.envs.actions import ContinuousActions
from gailkit.envs.nested import KeyPath, leaf_name
from gailkit.envs.observations import ObservationLayout
from gailkit.envs.vector_parts import VectorPart
from gailkit.evaluation.offline import own_values
from gailkit.maths.moments import mean_and_std
from gailkit.models.policy import Policy

Names = Mapping[str, list[str]]
"""What a file calls the entries of each array, such as "observation.state" or "action"."""


@dataclass(frozen=True)
class Entry:
    """The values that one entry of the observation or action took on each side."""

    name: str
    is_action: bool
    policy: np.ndarray
    demos: np.ndarray

    @cached_property
    def gap(self) -> float:
        """Wasserstein-1, in the demos' deviations: how far the values must move, on average, to match."""
        distance = scipy.stats.wasserstein_distance(self.policy, self.demos)
        return float(distance / mean_and_std(self.demos[:, None])[1][0])


def compare_entries(
    policy: Policy, played: tuple[np.ndarray, np.ndarray], demos: tuple[np.ndarray, np.ndarray | None], names: Names
) -> list[Entry]:
    """Each side is its observation vectors [N, D] and its action features [N, F], which demos may lack."""
    ours, theirs = (own_values(policy.observations, side[0]).T for side in (played, demos))
    entries = [
        Entry(name, False, *values)
        for name, *values in zip(observation_names(policy.observations, names), ours, theirs, strict=True)
    ]
    if demos[1] is not None:
        ours, theirs = ((side + np.array(policy.settings.action_origin or 0)).T for side in (played[1], demos[1]))
        entries += [
            Entry(name, True, *values) for name, *values in zip(_action_names(policy, names), ours, theirs, strict=True)
        ]
    return entries


def pooled(runs: list[list[Entry]]) -> list[Entry]:
    """The entries of several runs as one, the largest gap first."""
    runs = [entries for entries in runs if entries]
    merged = [
        Entry(
            same[0].name,
            same[0].is_action,
            np.concatenate([entry.policy for entry in same]),
            np.concatenate([entry.demos for entry in same]),
        )
        for same in zip(*runs, strict=False)
    ]
    return sorted(merged, key=lambda entry: -entry.gap)


def observation_names(layout: ObservationLayout, given: Names) -> list[str]:
    """One for each entry of the vector."""
    sizes = {part.path: math.prod(part.space.shape or ()) for part in layout.own_parts}
    return [name for part in layout.parts for name in _part_names(part, sizes, given)]


def _part_names(part: VectorPart, sizes: dict[KeyPath, int], given: Names) -> list[str]:
    if part.pair is not None and part.minus is not None:
        i, j, gain = part.pair
        own, other = (entry_names(leaf_name(path), sizes[path], given) for path in (part.path, part.minus))
        return [f"{own[i]} - {'' if gain == 1 else f'{gain:.3g} '}{other[j]}"]
    stem = leaf_name(part.path) if part.minus is None else f"({leaf_name(part.path)} - {leaf_name(part.minus)})"
    names = _one_hot(entry_names(stem, sizes[part.path], given), part.columns, part.categories)
    return names if part.periods is None else [f"{function}({name})" for function in ("cos", "sin") for name in names]


def _action_names(policy: Policy, given: Names) -> list[str]:
    actions = policy.actions
    categories = None if isinstance(actions, ContinuousActions) else (actions.starts, actions.counts)
    return _one_hot(entry_names("action", actions.size, given), np.arange(actions.size), categories)


def entry_names(array: str, size: int, given: Names) -> list[str]:
    """The file's own names, if it has one for each entry."""
    if len(set(own := given.get(array, []))) == len(own) == size:
        # A robot's commands often have the names of the joints that it observes.
        observed = {name for other, names in given.items() if other != "action" for name in names}
        return [f"action {name}" if array == "action" and name in observed else name for name in own]
    return [array] if size == 1 else [f"{array}[{entry}]" for entry in range(size)]


def _one_hot(names: list[str], columns: np.ndarray, categories: tuple[np.ndarray, np.ndarray] | None) -> list[str]:
    names = [names[column] for column in columns]
    if categories is None:
        return names
    choices = zip(names, *categories, strict=True)
    return [f"{name} = {start + value}" for name, start, count in choices for value in range(count)]
