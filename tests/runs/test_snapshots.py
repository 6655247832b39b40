import io
from collections import deque

import numpy as np
import pytest
import torch

from gailkit.runs.snapshots import capture, restore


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
