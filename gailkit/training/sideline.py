"""Running independent parts of an update beside the policy's."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import torch

from gailkit.policies.policy import Policy
from gailkit.settings.schema import Settings

Result = TypeVar("Result")


class Sideline:
    """Small networks gain little from threads within an operation, so each network gets a thread of its own.

    The results are the same with and without threads. A run with under two workers was meant to take one core, and
    the general Fisher route switches kernels for the whole process, so neither gets any.
    """

    def __init__(self, settings: Settings, policy: Policy) -> None:
        keeps_kernels = policy.is_built_in and settings.trpo.fisher == "auto"
        threaded = (settings.rollout.workers or 0) > 1 and keeps_kernels
        self._pool = (
            ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),))
            if threaded
            else None
        )

    def start(self, function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """Returns a function that waits for the result."""
        return self._pool.submit(function, *arguments).result if self._pool else partial(function, *arguments)
