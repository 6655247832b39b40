import enum
import functools
import io
import logging
import threading
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from gailkit import GailkitError
from gailkit.runs.snapshots import capture, restore
from tests.synthetic import make_settings


class Part:
    SAVED = ("array", "tensors", "recent", "generator", "count", "function", "later")

    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)
        self.array, self.tensors = self.generator.random(3), [torch.full((2,), float(seed))]
        self.recent, self.count = deque([{"a": seed}] * seed, maxlen=5), np.int64(seed)
        self.function, self.later = print, seed or None


def through_a_file(saved):
    torch.save(saved, buffer := io.BytesIO())
    return torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)


def test_a_part_comes_back_in_place_through_a_file_that_holds_no_objects():
    old, new = Part(2), Part(0)
    tensor = new.tensors[0]
    restore(new, through_a_file(capture(old)))
    assert (new.array.tolist(), tensor.tolist()) == (old.array.tolist(), [2, 2])
    assert (new.recent, new.recent.maxlen, new.count, new.function, new.later) == (old.recent, 5, 2, print, 2)
    assert new.generator.random() == old.generator.random()


def test_an_array_of_another_shape_is_never_broadcast():
    with pytest.raises(ValueError, match=r"shape \(1,\) where the settings need \(3,\)"):
        restore(np.zeros(3), torch.ones(1))


class Open:
    """It saves whatever it has, as an optimizer does."""

    def __init__(self, **attributes):
        vars(self).update(attributes)

    @property
    def SAVED(self):
        return tuple(vars(self))


def resumed(new, old):
    return restore(new, through_a_file(capture(old)))


@dataclass(frozen=True)
class Moments:
    mean: float
    seen: set


Point, Phase = namedtuple("Point", "x y"), enum.IntEnum("Phase", "EARLY LATE")
REMADE = [
    (set(), {1, "a", (2, 3)}),
    (frozenset(), frozenset({4})),
    ((), (1, (2.5, None), b"x")),
    (deque(maxlen=3), deque([(1, 2)], maxlen=3)),
    ({}, {"a": [{1}], (1, 2): None}),
    (np.zeros(2, np.float32), np.float32([1, 2])),
    (torch.zeros(2), torch.ones(2)),
    (torch.zeros(2, requires_grad=True), torch.ones(2, requires_grad=True)),
    ([1], None),
]
NEEDS_A_START = [
    (Moments(0.0, set()), Moments(1.5, {2})),
    (Point(0, 0), Point(1, 2)),
    (Phase.EARLY, Phase.LATE),
    (Counter(a=1), Counter(a=3)),
    (defaultdict(int), defaultdict(int, a=1)),
]


@pytest.mark.parametrize(("start", "value"), [*REMADE, *NEEDS_A_START])
def test_a_value_comes_back_with_its_type(start, value):
    assert repr(resumed(Open(value=start), Open(value=value)).value) == repr(value)


@pytest.mark.parametrize("start", [{}, {"value": None}], ids=["absent", "None"])
@pytest.mark.parametrize("value", [value for _, value in REMADE])
def test_an_attribute_that_was_made_during_training_comes_back_with_its_type(start, value):
    assert repr(resumed(Open(**start), Open(value=value)).value) == repr(value)


def test_random_streams_go_on():
    old = Open(numpy=np.random.default_rng(5), torch=torch.Generator().manual_seed(5))
    new = resumed(Open(torch=torch.Generator()), old)
    assert new.numpy.random() == old.numpy.random()
    assert torch.rand((), generator=new.torch) == torch.rand((), generator=old.torch)


def test_a_table_by_parameter_follows_the_new_parameters():
    old, new = torch.nn.Parameter(torch.ones(1)), torch.nn.Parameter(torch.ones(1))
    assert resumed(Open(velocity={new: 0.0}), Open(velocity={old: 2.0})).velocity[new] == 2


@pytest.mark.parametrize("value", [*(value for _, value in NEEDS_A_START), torch.nn.Linear(1, 1), Part(1)])
def test_an_object_that_the_new_part_lacks_is_named_with_the_cure(value):
    with pytest.raises(GailkitError, match=r"Open\.value, an object.*Make it in __init__"):
        resumed(Open(value=None), Open(value=value))


@pytest.mark.parametrize(
    "constant",
    [
        lambda: 0,
        torch.optim.Adam,
        functools.partial(max, 1),
        np.tanh,
        torch.tanh,
        Part(0).__init__,
        np,
        torch.device("cpu"),
        make_settings().ppo,
        logging.getLogger("mine"),
    ],
)
def test_code_and_descriptions_are_left_to_the_new_part(constant):
    assert resumed(Open(value=constant), Open(value=constant)).value is constant
    assert not hasattr(resumed(Open(), Open(value=constant)), "value")


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (object(), "value has the type object"),
        ({"guard": [threading.Lock()]}, r"value\['guard'\]\[0\] has the type lock"),
        (np.array([None]), "value has the type ndarray"),
        ({object(): 1}, "value has a key of the type object"),
    ],
)
def test_what_a_checkpoint_cannot_hold_is_named_with_the_cure(value, named):
    with pytest.raises(GailkitError, match=rf"Open\.{named}.*state_dict.*SAVED"):
        capture(Open(value=value))


def test_what_format_1_could_not_save_keeps_its_new_value():
    assert restore(Open(seen={1}, count=0), {"seen": None, "count": 3}).__dict__ == {"seen": {1}, "count": 3}
