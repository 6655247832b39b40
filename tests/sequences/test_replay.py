import numpy as np
from gailkit.discriminator.transitions import Replay, Transitions

from gailkit.envs.observations import Observations


def numbered(start, stop):
    """Transition n holds n in its first field, n + 1 in its second, and so on."""
    rows = np.arange(start, stop, dtype=np.float32)[:, None]
    pixels = rows.astype(np.uint8)
    return Transitions(Observations(rows, pixels + 1), rows + 2, Observations(rows + 3, pixels + 4), rows + 5)


def held(replay):
    return set(replay.sample(200, np.random.default_rng(0)).observations.vector.ravel())


def test_a_part_filled_ring_gives_only_what_was_added():
    replay = Replay(8, numbered(0, 1))
    replay.add(numbered(1, 4))
    assert held(replay) == {1, 2, 3}


def test_the_oldest_transitions_make_way():
    replay = Replay(5, numbered(0, 1))
    for start in (1, 4, 7):
        replay.add(numbered(start, start + 3))
    assert held(replay) == {5, 6, 7, 8, 9}


def test_more_than_fits_leaves_the_latest():
    replay = Replay(3, numbered(0, 1))
    replay.add(numbered(1, 9))
    assert held(replay) == {6, 7, 8}


def test_the_fields_of_a_transition_stay_together_and_keep_their_types():
    replay = Replay(5, numbered(0, 1))
    replay.add(numbered(1, 8))
    sample = replay.sample(20, np.random.default_rng(0))
    assert (np.diff(np.hstack(sample.arrays())) == 1).all()
    assert sample.observations.pixels.dtype == np.uint8
