"""From the live parts of a run to tensors and plain values, and back. Nothing is pickled.

A part names the attributes that change during training in `SAVED`, or has `state_dict` and `load_state_dict`. Those
names are keys of the checkpoint format, so renaming one needs a migration.
"""

from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor

_PLAIN = (bool, int, float, str, type(None))


def capture(part: Any) -> Any:
    """The result may share memory with the part. What has no plain form, such as a function, becomes None."""
    if hasattr(part, "SAVED"):
        return {name: capture(getattr(part, name)) for name in part.SAVED}
    if hasattr(part, "state_dict"):
        return capture(part.state_dict())
    if isinstance(part, Tensor):
        return part.detach().cpu()
    if isinstance(part, np.ndarray):
        return torch.from_numpy(part.copy() if min(part.strides, default=0) < 0 else part)
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    if isinstance(part, np.generic):
        return part.item()
    if isinstance(part, dict):
        return {key: capture(value) for key, value in part.items()}
    if isinstance(part, list | tuple | deque):
        return [capture(value) for value in part]
    return part if isinstance(part, _PLAIN) else None


@torch.no_grad()
def restore(part: Any, saved: Any) -> Any:
    """Give a newly built part the captured values, in place where it can be, and return it."""
    if hasattr(part, "SAVED"):
        for name in part.SAVED:
            before = getattr(part, name)
            if (after := restore(before, saved[name])) is not before:
                setattr(part, name, after)
    elif hasattr(part, "load_state_dict"):
        part.load_state_dict(saved)
    elif isinstance(part, Tensor | np.ndarray):
        if tuple(saved.shape) != part.shape:
            raise ValueError(f"an array has shape {tuple(saved.shape)} where the settings need {tuple(part.shape)}")
        part.copy_(saved) if isinstance(part, Tensor) else np.copyto(part, saved.numpy())
    elif isinstance(part, np.random.Generator):
        part.bit_generator.state = saved
    elif isinstance(part, dict):
        return {key: restore(part.get(key), value) for key, value in saved.items()}
    elif isinstance(part, list | tuple | deque):
        likes = part if len(part) == len(saved) else [None] * len(saved)
        values = [restore(like, value) for like, value in zip(likes, saved, strict=True)]
        return deque(values, part.maxlen) if isinstance(part, deque) else type(part)(values)
    elif isinstance(part, (*_PLAIN, np.generic)):
        return saved
    return part
