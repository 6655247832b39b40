from itertools import product

import numpy as np

from gailkit.maths.seeds import derived_seed, stream


def test_a_stream_is_the_same_in_every_process():
    crc32_of_123456789 = 0xCBF43926
    expected = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(crc32_of_123456789, 2)))
    assert stream(0, "123456789", 2).random(4).tolist() == expected.random(4).tolist()


def test_neighbouring_seeds_purposes_and_indices_share_no_draws():
    draws = [stream(*key).random(10) for key in product(range(4), ["policy", "critic"], range(4))]
    assert len(np.unique(draws)) == 320


def test_derived_seeds_are_distinct_repeatable_plain_integers_that_any_library_takes():
    seeds = [derived_seed(2**70, "check", index) for index in range(50)]
    assert len(set(seeds)) == 50
    assert all(type(seed) is int and 0 <= seed < 2**31 for seed in seeds)
    assert derived_seed(2**70, "check", 7) == seeds[7]
