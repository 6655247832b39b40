"""The one table of names for roles. It serves columns, arrays, JSON keys and the names of files alike."""

import re
from functools import lru_cache

from gailkit.common.errors import GailkitError, suggest

_OBSERVATION = "observations?|obs?|states?"
_ID = "(_?(ids?|idxs?|index|indexes|indices|numbers?|num|no|nr))"
_EPISODE = "(episodes?|eps?|trajectory|trajectories|trajs?|trial|demo|rollout|path)"
_WHOSE = "(?:(?:current|expert|demo|human)_)?"

VECTORS = {
    "next_observations": (
        rf"{_WHOSE}(?:(?:next|new)_?(?:{_OBSERVATION}|s)|(?:{_OBSERVATION}|s)_(?:next|new|prime|tp1))"
    ),
    "observations": rf"{_WHOSE}(?:{_OBSERVATION})|agent_pos|[so](?=_?\d|$)",
    "actions": rf"{_WHOSE}(?:actions?|acts?|acs?)|[au](?=_?\d|$)",
}
"""These are stems. A vector may come in parts, which add a number or a name: obs_0, state.x, action/gripper."""
SCALARS = {
    "rewards": r"(step_|expert_)?rewards?|rews?|r",
    "episode": rf"({_EPISODE}|run|game){_ID}|episodes?|ep|trajectory|traj|trial|demo|rollout|run|game",
    "step": rf"(step|t|time_?steps?|frame){_ID}?",
    "env": rf"(env|worker)({_ID})?|agent_index",
    "task": rf"task({_ID}|_name)?",
    "first": r"episode_starts?|is_first|first|new_episode",
    "terminated": r"(is_)?(terminateds?|terminals?|terminations?)",
    "truncated": r"(is_|time_?limit_)?(truncateds?|truncations?|time_?outs?)",
    "done": r"(is_|episode_)?(dones?|last|end)|episode_terminals",
    "success": r"(is_|task_)?(success(es|ful)?|succeeded)",
    "action_masks": r"(infos?_)?action_masks?",
    "seed": r"(episode_|reset_)?seeds?",
    "starts": rf"({_EPISODE}_)?(starts|start{_ID}|offsets)",
    "ends": rf"({_EPISODE}_)?(ends|end{_ID}|boundaries|splits)|indices",
    "lengths": rf"({_EPISODE}_)?(lengths?|lens?)",
}
ROLES = (*VECTORS, *SCALARS)
END_FLAGS = "terminated", "truncated", "done"
FLAGS = "first", *END_FLAGS
INDICES = "starts", "ends", "lengths"
"""These have an entry for each episode."""
LABELS = "episode", "env", "task"
"""These may be text."""

# LeRobot puts a step's outcome under `next`, and Gymnasium's loggers put some of it under `info`.
_SCALAR = re.compile(
    r"(?:next_|infos?_(?=.*(?:succe|trunc)))?(?:{})(?:_(?:buf|buffer|list|array|flags?))?".format(
        "|".join(f"(?P<{role}>{pattern})" for role, pattern in SCALARS.items())
    )
)
_NOT_A_PART = re.compile(
    r"(^|_)((log_?)?(p|probs?|probability|logits?)|name|label|mask|next|prev|previous|is_pad|datagen_info)(_|$)"
)
_DESCRIPTION = re.compile(
    r"(space|shape|dim|dimension|size|d?type|name|label|key|meaning|map|mapping|bound|scale|mean|std|var|low|high)s?"
)
_BOOKKEEPING = re.compile(
    r"(unnamed_\d+|index|time|timestamps?|discounts?|(infos?|metadata)(_.*)?"
    r"|(total|cum|cumulative|episode)_(reward|return)s?)?"
)
_ACTION_LIKE = re.compile(r"action|(^|_)(acts?|ctrl|controls?|cmd|commands?|torques?)(_|$|\d)")


@lru_cache(maxsize=2**17)
def plain(name: str) -> str:
    """ "Next Obs[0]" and "nextObs.0" -> "next_obs_0"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", spaced.lower()).strip("_")


@lru_cache(maxsize=2**17)
def parse(name: str) -> tuple[str | None, str, str]:
    """The role that a name suggests, its stem and its part: "obs.cube_x" -> ("observations", "obs", "cube_x")."""
    # A unit in brackets, as in "Reward (points)", is no part of a scalar's name.
    bare = plain(re.sub(r"\s*[(\[][^\d()\[\]][^()\[\]]*[)\]]\s*$", "", name))
    if match := _SCALAR.fullmatch(bare):
        return next(role for role in SCALARS if match[role]), bare, ""
    for role, pattern in VECTORS.items():
        if match := re.fullmatch(rf"({pattern})(?:_(.+)|(\d+))?", plain(name)):
            return role, match[1], match[2] or match[3] or ""
    return None, "", plain(name)


def role_of(name: str) -> str | None:
    return parse(name)[0]


def is_about_a_vector(name: str) -> bool:
    """Such as action_prob, which begins like a part of the action and is none."""
    return bool(_NOT_A_PART.search(parse(name)[2]))


def may_describe_a_vector(name: str) -> bool:
    """Such as action_space or obs_mean. It is still a part of the vector if it has a value for each step."""
    return bool(_DESCRIPTION.fullmatch(parse(name)[2]))


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(plain(name))) and not is_action_like(name)


def is_action_like(name: str) -> bool:
    return bool(_ACTION_LIKE.search(plain(name)))


def role_named(text: str) -> str:
    """A role in `--column`, under any of the names that its data goes by."""
    role, _, part = (text, "", "") if text in ROLES else parse(text)
    if role is None or part:
        raise GailkitError(f"--column has no role '{text}'. {suggest(text, ROLES)}")
    return role


def role_in_file_name(stem: str) -> tuple[str | None, str]:
    """The role of a file that holds one field, and what it shares with the other fields' files.

    "expert_actions_3" -> ("actions", "expert_*_3"). Words such as `episode` and `run` mostly number a file, so they
    give it a role only where they are its whole name.
    """
    words = re.findall(r"[a-z]+|[0-9]+", plain(stem))
    for size in range(len(words), 0, -1):
        for start in range(len(words) - size + 1):
            name = "_".join(words[start : start + size])
            role, _, part = parse(name)
            is_vague = role in (*LABELS, "step", "seed", "success") and size < len(words)
            if role and not part and len(name) > 2 and not is_vague and not re.match(f"{_WHOSE}(?<=_)", name):
                return role, "_".join([*words[:start], "*", *words[start + size :]])
    return None, stem
