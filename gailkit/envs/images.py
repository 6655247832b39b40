"""Which arrays are images, and which of their axes are the height and the width."""

from typing import Any

import numpy as np
from gymnasium import spaces

_SMALLEST_IMAGE_SIDE = 12
_SMALLEST_BARE_SIDE = 32


def is_image(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and is_image_array(space.shape, space.dtype)


def is_image_array(shape: tuple[int, ...], dtype: Any) -> bool:
    """Whether one frame has two long axes side by side, and at most two more, for colours and for stacked frames.

    Floats and 16-bit numbers may also be a table, such as the last 16 readings of 20 sensors. So they need longer
    sides, or else an axis that holds one grey or three colours.
    """
    dtype = np.dtype(dtype)
    if len(shape) not in (2, 3, 4) or not (dtype.kind == "f" or dtype in (np.uint8, np.uint16, np.int16)):
        return False
    if dtype == np.uint8 and len(shape) < 4:
        return sorted(shape)[-2] >= _SMALLEST_IMAGE_SIDE
    *channels, height, width = (shape[axis] for axis in channels_first(shape))
    has_colours = dtype == np.uint8 or bool({1, 3} & {*channels})
    return min(height, width) >= (_SMALLEST_IMAGE_SIDE if has_colours else _SMALLEST_BARE_SIDE)


def counts_as_image(space: spaces.Space, images: str) -> bool:
    """`images` is the setting `policy.images`."""
    if images != "all" and space.dtype != np.uint8:
        return False
    return is_image(space) and not (images == "unstacked" and len(space.shape or ()) == 4)


def channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The order of an image's axes that puts its height and width last. The axes before them are its channels."""
    if len(shape) == 4:
        # Height and width are the longest two neighbours, as in (4, 96, 96, 3), (4, 3, 96, 96) and (96, 96, 3, 4).
        height = max((1, 2, 0), key=lambda axis: min(shape[axis : axis + 2]))
    else:
        height = 1 if len(shape) == 3 and shape[0] <= shape[2] else 0
    return (*range(height), *range(height + 2, len(shape)), height, height + 1)
