"""Reading `--keep-obs`, which names the parts of an observation that the networks see."""

import re

import numpy as np

from gailkit.common.errors import GailkitError, suggest
from gailkit.envs.nested import KeyPath


def parse_indices(keep: str, size: int) -> np.ndarray:
    kept: set[int] = set()
    for item in keep.replace(" ", "").split(","):
        match = re.fullmatch(r"([0-9]{1,9})|([0-9]{0,9}):([0-9]{0,9})", item)
        if match is None:
            raise GailkitError(f"--keep-obs cannot read '{item}'. Give indices or ranges, such as 0,2 or 0:5.")
        single, start, stop = match.groups()
        chosen = range(int(single), int(single) + 1) if single else range(int(start or 0), int(stop or size))
        if not chosen or chosen.stop > size:
            raise GailkitError(
                f"--keep-obs {item} does not fit an observation of {size} values. "
                f"Use indices from 0 to {size - 1}; a range leaves out its end."
            )
        kept.update(chosen)
    return np.array(sorted(kept))


def paths_under_keys(keep: str, paths: list[KeyPath]) -> list[KeyPath]:
    prefixes = {"/".join(path[:depth]): path[:depth] for path in paths for depth in range(1, len(path) + 1)}
    wanted = []
    for key in (item.strip() for item in keep.split(",")):
        if key not in prefixes:
            raise GailkitError(f"--keep-obs: the observation has no key '{key}'. {suggest(key, prefixes)}")
        wanted.append(prefixes[key])
    return [path for path in paths if any(path[: len(prefix)] == prefix for prefix in wanted)]
