import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from gailkit import GailkitError
from gailkit.envs.spaces import check_supported, describe, leaf_spaces, space_from_json, space_to_json

TWO = spaces.Discrete(2)
LEAVES = [
    spaces.Box(-np.inf, np.inf, (2, 3), np.float64),
    spaces.Box(np.float32([-0.4, 0]), np.float32([0.4, np.inf])),
    spaces.Box(0, 255, (2, 2, 3), np.uint8),
    spaces.Box(-1, 1, ()),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]),
    spaces.MultiBinary(3),
    spaces.MultiBinary([2, 2]),
]


def containers(members):
    tuples = st.lists(members, min_size=1, max_size=3).map(spaces.Tuple)
    return tuples | st.dictionaries(st.sampled_from("abc"), members, min_size=1).map(spaces.Dict)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.recursive(st.sampled_from(LEAVES), containers, max_leaves=5))
def test_spaces_round_trip_through_json(space):
    assert space_from_json(space_to_json(space)) == space


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.sampled_from([*LEAVES, spaces.Dict(a=TWO)]),
    st.integers(0, 4),
    st.sampled_from([None, -1, 1.5, 10**30, "object", "Text", [], [-1], [10**9, 10**9], [[1], 2], {}, {"a": 1}]),
)
def test_a_damaged_description_gives_a_space_or_a_value_error(space, index, value):
    plain = json.loads(space_to_json(space))
    plain[list(plain)[index % len(plain)]] = value
    try:
        parsed = space_from_json(json.dumps(plain))
    except ValueError:
        return
    assert isinstance(parsed, spaces.Space)


@pytest.mark.parametrize(
    "plain", [{"type": "Box", "shape": [10**6] * 2, "dtype": "f"}, {"type": "MultiBinary", "n": 10**12}]
)
def test_a_huge_space_is_refused(plain):
    with pytest.raises(ValueError, match="past the limit"):
        space_from_json(json.dumps(plain))


def test_the_order_of_keys_does_not_matter():
    one, other = spaces.Dict([("b", TWO), ("a", LEAVES[0])]), spaces.Dict([("a", LEAVES[0]), ("b", TWO)])
    assert describe(one) == describe(other) == "Dict(a: Box(2, 3), b: Discrete(2))"
    assert [path for path, _ in leaf_spaces(one)] == [("a",), ("b",)]


def test_spaces_that_hold_different_data_are_described_differently():
    assert len({describe(space) for space in [*LEAVES, spaces.Discrete(3)]}) == len(LEAVES) + 1


@pytest.mark.parametrize(
    ("observation_space", "action_space", "message"),
    [
        (spaces.Dict(mission=spaces.Text(5)), TWO, r"Text observations \(at 'mission'\)"),
        (spaces.Dict({1: TWO}), TWO, "a key that is not text"),
        (TWO, spaces.Tuple([TWO]), "Tuple actions"),
    ],
)
def test_unsupported_spaces_are_refused_by_name(observation_space, action_space, message):
    with pytest.raises(GailkitError, match=message):
        check_supported(observation_space, action_space)
