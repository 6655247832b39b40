"""Independent random streams from one seed."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    """A generator of its own for each purpose, so that one part's draws never shift another's.

    Neighbouring seeds share nothing, as they would with `seed + index`.
    """
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index)))


def derived_seed(seed: int, purpose: str, index: int = 0) -> int:
    """For a library that wants a plain integer."""
    return int(stream(seed, purpose, index).integers(2**31))
