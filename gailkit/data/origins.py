"""Where the observations and actions of a task count from, so that float32 keeps what varies in them."""

from collections.abc import Sequence

import numpy as np

from gailkit.data.episode import Episode
from gailkit.data.expert_data import measured_among
from gailkit.envs.actions import ActionLayout, ContinuousActions
from gailkit.envs.observations import ObservationLayout
from gailkit.envs.vector_parts import VectorPart
from gailkit.maths.moments import origin_of


def can_lose_digits(part: VectorPart) -> bool:
    return part.categories is None and not np.can_cast(part.space.dtype or bool, np.float32)


def measured_origins(
    layout: ObservationLayout, actions: ActionLayout, episodes: Sequence[Episode]
) -> dict[str, list[float]]:
    """The settings `policy.origin` and `policy.action_origin`. Each is empty where it would be all zeros."""
    episodes = measured_among(episodes)
    seen: list[float] = []
    for part in layout.own_parts:
        if episodes and can_lose_digits(part):
            seen += origin_of(np.concatenate([part.kept(each.observations) for each in episodes])).tolist()
        else:
            seen += [0.0] * part.size
    taken: list[float] = []
    if isinstance(actions, ContinuousActions) and actions.space.dtype == np.float64:
        shown = [each.actions.reshape(-1, actions.size) for each in episodes if each.actions is not None]
        bounds = np.nan_to_num([actions.space.low.ravel(), actions.space.high.ravel()], posinf=0, neginf=0)
        taken = origin_of(np.concatenate(shown) if shown else bounds.clip(-1e30, 1e30)).tolist()
    return {"policy.origin": seen if any(seen) else [], "policy.action_origin": taken if any(taken) else []}
