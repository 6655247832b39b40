import numpy as np

from gailkit.envs.nested import leaf_at, leaves, map_leaves, stack

SAMPLES = [{"pair": (index, np.full(2, index / 2)), "flag": True} for index in range(3)]


def test_stacking_names_a_tuples_members():
    expected = {"pair": {"_index_0": [0, 1, 2], "_index_1": [[0, 0], [0.5, 0.5], [1, 1]]}, "flag": [True] * 3}
    np.testing.assert_equal(stack(SAMPLES), expected)


def test_stacking_copies():
    sample = np.zeros(2)
    assert not np.shares_memory(stack([sample]), sample)


def test_a_path_leads_to_the_same_values_in_a_stack_and_in_a_sample():
    found = dict(leaves(stack(SAMPLES)))
    assert list(found) == [("pair", "_index_0"), ("pair", "_index_1"), ("flag",)]
    for path, values in found.items():
        np.testing.assert_equal(values[2], leaf_at(SAMPLES[2], path))


def test_mapping_keeps_the_structure():
    np.testing.assert_equal(map_leaves(lambda values: values[1:], stack(SAMPLES)), stack(SAMPLES[1:]))
