"""What a run imitates: which of the demonstrated episodes, and how each of them is taken to have ended."""

from dataclasses import dataclass

import numpy as np

from gailkit.common.errors import warn
from gailkit.config.decision import Decision
from gailkit.config.schema import Settings
from gailkit.data.episode import Episode, with_steps
from gailkit.data.expert_data import Endings, settle_endings
from gailkit.data.preference import Preference, prefer
from gailkit.envs.observations import ObservationLayout
from gailkit.runs.folder import RunRecord

_STRETCHES = 5


@dataclass(frozen=True)
class Target:
    episodes: list[Episode]
    endings: Endings
    preferred: list[int] | None
    """Where the episodes stand among all that were given, if some were set aside."""
    decisions: list[Decision]


def choose_target(
    episodes: list[Episode],
    layout: ObservationLayout,
    settings: Settings,
    time_limit: int | None,
    resumed: RunRecord | None = None,
) -> Target:
    """A resumed run keeps the episodes that it began with."""
    own, decisions = settings.demos, []
    # A motion clip simply stops.
    unknown_ends = "truncated" if settings.run.algo == "amp" and own.unknown_ends == "auto" else own.unknown_ends
    endings, assumption = settle_endings(episodes, time_limit, unknown_ends)
    terminated, count = endings.terminated, len(episodes)
    if resumed is not None:
        preference = Preference(np.isin(np.arange(count), resumed.preferred_episodes or range(count)), "")
    elif own.all_episodes:
        preference = Preference(np.ones(count, bool), "--all-demos asks for that.")
    elif own.endings is not None:
        preference = _by_ending(terminated, own.endings)
    else:
        preference = prefer(episodes, terminated, layout)
    kept = preference.kept
    chosen = np.flatnonzero(kept).tolist()
    episodes = [episodes[index] for index in chosen]
    if own.endings is None:  # Without the falls, it may show that the others were all cut to one length.
        endings, assumption = settle_endings(episodes, time_limit, unknown_ends)
    else:  # If every episode fails in the end, the way there is imitated, and the end is not.
        endings = Endings(endings.lengths[kept], terminated[kept] & (own.endings == "good"))
    if assumption and not settings.run.offline:  # Cloning does not read how an episode ended.
        warn(assumption)
        decisions.append(Decision("unknown endings", assumption))
    share = "All episodes count alike." if kept.all() else f"{kept.sum()} of {count} episodes are the target."
    decisions.append(Decision("demos", f"{share} {preference.reason}"))
    if not preference.is_informed and 0 < terminated.sum() < count:
        doubt = (
            f"{terminated.sum()} of {count} episodes terminate, and the others are cut off. No return or success flag "
            "says which are better, so all are imitated. If terminating is the goal, pass --endings good; if it is a "
            "failure, pass --endings bad."
        )
        warn(doubt)
        decisions.append(Decision("endings", doubt))
    if settings.run.offline and len(episodes) == 1 and episodes[0].steps >= 2 * _STRETCHES:
        warn(f"The target is one episode, so it is cloned as {_STRETCHES} stretches, of which some are held out.")
        episodes = _in_stretches(episodes[0], _STRETCHES)
        endings = Endings(np.array([each.steps for each in episodes]), np.zeros(_STRETCHES, bool))
    return Target(episodes, endings, None if kept.all() else chosen, decisions)


def _in_stretches(episode: Episode, count: int) -> list[Episode]:
    """Consecutive parts, for cloning. They have no rewards or success, by which one could outdo another."""
    bare = Episode(episode.steps, episode.observations, episode.actions, action_masks=episode.action_masks)
    bounds = [episode.steps * index // count for index in range(count + 1)]
    return [with_steps(bare, part, part) for part in map(slice, bounds, bounds[1:])]


def _by_ending(terminated: np.ndarray, meaning: str) -> Preference:
    is_good = terminated == (meaning == "good")
    if not is_good.any():
        warn(f"By --endings {meaning}, every episode is a failure. All are imitated, for want of a better one.")
        is_good = ~is_good
    return Preference(is_good, f"--endings says that terminating is {meaning}.")
