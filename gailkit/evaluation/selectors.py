"""What makes one checkpoint better than another."""

from typing import Protocol

import numpy as np

from gailkit.collectors.episodes import Played


class Selector(Protocol):
    def __call__(self, episodes: list[Played]) -> float:
        """The cost of the policy that played these greedy episodes. The least is best. `DemoDistance` is one."""


def negative_return(episodes: list[Played]) -> float:
    return -float(np.mean([episode.env_return for episode in episodes]))
