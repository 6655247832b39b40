"""Which columns of a table are the observation, the action and the rest: by their names, or as the user says."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from gailkit.demos.formats.job import listed, natural_order
from gailkit.errors import GailkitError, suggest

_OBSERVATION = "observations?|obs|states?"
_ID = "(_?(id|idx|index|number|num|no|nr))?"
# A vector's columns add a part's number or name to the stem.
_VECTORS = {
    "next_observations": rf"(?:next|new)_?(?:{_OBSERVATION}|s)|(?:{_OBSERVATION})_(?:next|new|prime|tp1)",
    "observations": rf"(?:current_)?(?:{_OBSERVATION})|[so](?=_?\d|$)",
    "actions": r"(?:expert_)?actions?|acts?|acs|[au](?=_?\d|$)",
}
_SCALARS = {
    "rewards": r"(step_)?rewards?|rews?|r",
    "episode": rf"(episode|ep|trajectory|traj|trial|demo|rollout|run|game){_ID}",
    "step": rf"(step|t|time_?step|frame){_ID}",
    "first": r"episode_starts?|is_first|first",
    "terminated": r"(is_)?(terminated|terminals?|terminations?)",
    "truncated": r"(is_|time_?limit_)?(truncated|truncations?|timeouts?)",
    "done": r"(is_|episode_)?(dones?|last|end)",
}
_NOT_PARTS = re.compile(r"(^|_)(log_?)?(p|probs?|probability|logits?|name|label|mask|next|prev|previous)(_|$)")
ROLES = (*_VECTORS, *_SCALARS)
Columns = dict[str, list[int]]


def _plain(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", spaced.lower()).strip("_")


def role_named(text: str) -> str:
    """A role in `--column`, under any of the names that its columns go by."""
    for role, pattern in (_VECTORS | _SCALARS).items():
        if re.fullmatch(pattern, _plain(text)):
            return role
    raise GailkitError(f"--column has no role '{text}'. {suggest(text, ROLES)}")


def assign(names: Sequence[str] | None, width: int, given: Mapping[str, Sequence[str]], path: Path) -> Columns:
    """The columns of each role that the table has. A role given as empty is left out."""
    columns = {
        role: [index for key in keys for index in _pick(key, names, width, path)] for role, keys in given.items()
    }
    plain = [_plain(name) for name in names or ()]
    for role in ROLES:
        if role not in columns:
            taken = {index for indices in columns.values() for index in indices}
            free = {index: name for index, name in enumerate(plain) if index not in taken}
            columns[role] = _guess(role, free, names or (), path)
        if role in _SCALARS and len(columns[role]) > 1:
            raise _ambiguous(role, [names[index] if names else index for index in columns[role]], path)
    return {role: indices for role, indices in columns.items() if indices}


def _guess(role: str, free: dict[int, str], names: Sequence[str], path: Path) -> list[int]:
    if role in _SCALARS:
        found = [index for index, name in free.items() if re.fullmatch(_SCALARS[role], name)]
        # Steps serve only to check the order, which two candidates are not worth an error for.
        return found[:1] if role == "step" else found
    matches = {index: re.fullmatch(rf"({_VECTORS[role]})(?:_(.+)|(\d+))?", name) for index, name in free.items()}
    parts = {index: (match[1], match[2] or match[3] or "") for index, match in matches.items() if match}
    parts = {index: part for index, part in parts.items() if not _NOT_PARTS.search(part[1])}
    stems, suffixes = {stem for stem, _ in parts.values()}, [suffix for _, suffix in parts.values()]
    if len(stems) > 1 or len(set(suffixes)) < len(suffixes) or ("" in suffixes and len(suffixes) > 1):
        raise _ambiguous(role, [names[index] for index in parts], path)
    # Alphabetical order puts obs_10 before obs_2.
    return (
        sorted(parts, key=lambda index: natural_order(parts[index][1]))
        if all(map(str.isdecimal, suffixes))
        else list(parts)
    )


def _pick(key: str, names: Sequence[str] | None, width: int, path: Path) -> list[int]:
    """A name, a pattern with *, a position from 0, or a range of positions."""
    lowered, wanted = [name.lower() for name in names or ()], key.strip().lower()
    found = [index for index, name in enumerate(lowered) if name == wanted]
    found = found or [
        index for index, name in enumerate(lowered) if "*" in wanted and fnmatch.fnmatchcase(name, wanted)
    ]
    if not found and (match := re.fullmatch(r"([0-9]{1,6})(?::([0-9]{1,6}))?", wanted)):
        found = list(range(int(match[1]), int(match[2] or int(match[1]) + 1)))
    if not found or found[-1] >= width:
        cure = suggest(key, names) if names else f"It has no header, so give positions from 0 to {width - 1}."
        raise GailkitError(f"{path} has no column '{key}'. {cure}")
    return found


def _ambiguous(role: str, candidates: Sequence[object], path: Path) -> GailkitError:
    return GailkitError(
        f"{path}: the {role} could be in several columns ({listed(candidates)}). Choose with --column {role}=NAMES."
    )
