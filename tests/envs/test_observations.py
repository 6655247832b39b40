import numpy as np
import pytest
from gymnasium import spaces

from gailkit import GailkitError
from gailkit.envs.images import is_image
from gailkit.envs.nested import stack
from gailkit.envs.observations import ObservationLayout, Observations

BOX, IMAGE = spaces.Box(-9, 9, (2, 3)), spaces.Box(0, 255, (12, 12), np.uint8)
ONE = spaces.Box(-9, 9, (1,))
NESTED = spaces.Dict({"z": ONE, "arm": spaces.Dict(mode=spaces.Discrete(2), angle=ONE), "camera": IMAGE})
NESTED_VALUE = {"z": [7], "arm": {"mode": 1, "angle": [5]}, "camera": np.arange(144).reshape(12, 12)}


def encode_one(space, value, keep=None):
    layout = ObservationLayout(space, keep)
    encoded = layout.encode(stack([value]))
    assert (encoded.vector.dtype, encoded.pixels.dtype) == (np.float32, np.uint8)
    assert encoded.vector.shape == (1, layout.vector_size)
    return encoded[0]


@pytest.mark.parametrize(
    ("space", "value", "vector"),
    [
        (BOX, [[0, 1, 2], [3, 4, 5]], [0, 1, 2, 3, 4, 5]),
        (spaces.Box(-9, 9, ()), 2.5, [2.5]),
        (spaces.Discrete(3, start=-1), 0, [0, 1, 0]),
        (spaces.MultiDiscrete([2, 3], start=[0, 5]), [1, 5], [0, 1, 1, 0, 0]),
        (spaces.MultiBinary(3), [1, 0, 1], [1, 0, 1]),
        (spaces.Tuple([spaces.Discrete(2), ONE]), (0, [4]), [1, 0, 4]),
        (spaces.Tuple([ONE] * 12), tuple([each] for each in range(12)), list(range(12))),
    ],
)
def test_boxes_are_flattened_and_discrete_values_become_one_hot(space, value, vector):
    assert encode_one(space, value).vector.tolist() == vector


def test_a_dict_is_read_in_the_order_of_its_sorted_keys_with_images_apart():
    encoded = encode_one(NESTED, NESTED_VALUE)
    assert (encoded.vector.tolist(), encoded.pixels.tolist()) == ([5, 0, 1, 7], list(range(144)))
    assert ObservationLayout(NESTED).continuous.tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    ("keep", "vector"),
    [("0", [0]), ("4, 0", [0, 4]), ("1:3", [1, 2]), (":2,4:", [0, 1, 4, 5]), ("0:2,1,5:6", [0, 1, 5])],
)
def test_keep_obs_takes_indices_and_ranges(keep, vector):
    assert encode_one(BOX, np.arange(6).reshape(2, 3), keep).vector.tolist() == vector


@pytest.mark.parametrize(
    ("keep", "vector", "pixels"), [("arm", [5, 0, 1], 0), ("z, arm/angle", [5, 7], 0), ("camera", [], 144)]
)
def test_keep_obs_takes_keys(keep, vector, pixels):
    encoded = encode_one(NESTED, NESTED_VALUE, keep)
    assert (encoded.vector.tolist(), len(encoded.pixels)) == (vector, pixels)


def test_keep_obs_counts_members_and_discrete_entries_and_not_one_hot_columns():
    assert encode_one(spaces.Tuple([spaces.Discrete(3), ONE]), (2, [4]), "1").vector.tolist() == [4]
    assert encode_one(spaces.MultiDiscrete([2, 3]), [0, 2], "1").vector.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("space", "keep", "message"),
    [
        *((BOX, keep, "cannot read") for keep in ["", "-1", "a", "0,", "0:4:2"]),
        *((BOX, keep, "from 0 to 5") for keep in ["6", "0:7", "3:3", "4:2"]),
        (NESTED, "camra", "Did you mean 'camera'"),
        (IMAGE, "0", "within an image"),
    ],
)
def test_a_bad_keep_obs_is_explained(space, keep, message):
    with pytest.raises(GailkitError, match=message):
        ObservationLayout(space, keep)


@pytest.mark.parametrize("value", [[2, 0], [0, -1]])
def test_a_discrete_value_outside_its_space_does_not_spill_into_its_neighbour(value):
    with pytest.raises(GailkitError, match="outside its space"):
        encode_one(spaces.MultiDiscrete([2, 3]), value)


@pytest.mark.parametrize("space", [BOX, IMAGE])
def test_an_environment_may_reuse_its_array(space):
    raw = np.ones((2, *space.shape), space.dtype)
    encoded = ObservationLayout(space).encode(raw)
    raw[:] = 0
    assert np.hstack([encoded.vector, encoded.pixels]).all()


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((84, 84), np.uint8, True),
        ((3, 64, 64), np.uint8, True),
        ((64, 64, 3), np.uint8, True),
        ((64, 64, 3), np.float32, True),
        ((128,), np.uint8, False),
        ((4, 128), np.uint8, False),
        ((7, 7, 3), np.uint8, False),
        ((4, 96, 96, 3), np.uint8, True),
        ((4, 84, 84, 1), np.uint8, True),
        ((4, 3, 96, 96), np.uint8, True),
        ((4, 96, 96, 3), np.float32, True),
        ((16, 7, 7, 20), np.uint8, False),
    ],
)
def test_an_image_has_two_long_axes(shape, dtype, expected):
    assert is_image(spaces.Box(0, 255, shape, dtype)) == expected


def test_indexing_and_joining_treat_vector_and_pixels_alike():
    rows = Observations(np.array([[1], [2]]), np.array([[10], [20]]))
    rows[0] = rows[1].map(lambda part: -1 * part)
    joined = Observations.join(np.concatenate, [rows, rows[:1]])
    assert (len(joined), joined.vector.tolist(), joined.pixels.tolist()) == (3, [[-2], [2], [-2]], [[-20], [20], [-20]])
