"""Turning raw observations of any supported space into the arrays that networks read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from gymnasium import spaces

from gailkit.common.errors import GailkitError
from gailkit.envs.images import counts_as_image
from gailkit.envs.keep_obs import parse_indices, paths_under_keys
from gailkit.envs.masks import MaskLayout
from gailkit.envs.nested import leaf_at
from gailkit.envs.spaces import leaf_spaces
from gailkit.envs.vector_parts import (
    angle_part,
    difference_part,
    goal_offsets,
    vector_part,
)

if TYPE_CHECKING:  # Workers import this module, and need no settings.
    from gailkit.config.schema import PolicySettings
    from gailkit.envs.view import View

Array = TypeVar("Array", bound=Any)
Other = TypeVar("Other", bound=Any)


@dataclass(frozen=True, slots=True)
class Observations(Generic[Array]):
    """Encoded observations, as NumPy arrays or tensors. Indexing applies to the leading axes of all four."""

    vector: Array
    """[..., D] float32: Box values, and discrete values one-hot."""
    pixels: Array
    """[..., P] every image, flattened: uint8 if they all are, and else float32. P is 0 without images."""
    allowed: Array = None  # type: ignore[assignment]
    """[..., M] bool: the action mask, with a flag for each of the policy's logits. M is 0 without masks."""
    view: Array = None  # type: ignore[assignment]
    """[..., V] float32: the discriminator's own view, which no policy reads. V is 0 where it has none."""

    def __post_init__(self) -> None:
        if self.allowed is None:
            object.__setattr__(self, "allowed", self.vector[..., :0] != 0)
        if self.view is None:
            object.__setattr__(self, "view", self.vector[..., :0])

    def __getitem__(self, index: Any) -> "Observations[Array]":
        return Observations(self.vector[index], self.pixels[index], self.allowed[index], self.view[index])

    def __setitem__(self, index: Any, other: "Observations[Array]") -> None:
        self.vector[index], self.pixels[index], self.allowed[index] = other.vector, other.pixels, other.allowed
        self.view[index] = other.view

    def __len__(self) -> int:
        return len(self.vector)

    def map(self, function: Callable[[Array], Other]) -> "Observations[Other]":
        return Observations(function(self.vector), function(self.pixels), function(self.allowed), function(self.view))

    def with_masks(self, given: Any, masks: MaskLayout | None) -> "Observations[Array]":
        """These observations [N], with a user's masks for them, as the environment gives those."""
        if masks is None:
            raise GailkitError("There are action_masks, and the policy's actions are continuous. Leave them out.")
        flags = masks.flags(given)[None] if len(self) == 1 else masks.rows(given, len(self))
        return replace(self, allowed=masks.encode(flags))  # type: ignore[arg-type]

    @staticmethod
    def join(function: Callable[[list[Any]], Any], parts: Sequence["Observations"]) -> "Observations":
        """Combine several with a function such as `np.stack` or `torch.cat`."""
        return Observations(*(function([getattr(part, name) for part in parts]) for name in Observations.__slots__))


class ObservationLayout:
    """Which parts of an observation space are kept, and where each lands in `Observations`.

    `keep` is `--keep-obs`: indices and ranges (`0:5`, `0,2`) for an array, keys for a Dict, members for a Tuple.
    `kinds` says which leaves are images, as `policy.images` does.
    With `masks`, each observation carries its action mask.
    With `goal_offset`, the vector ends with `desired_goal - achieved_goal`, where the observation has both.
    The vector counts from `origin`, where there is one: see `policy.origin`.
    Those are its `own_parts`. After them come the cosine and sine of each entry that has one of the `periods`, and then
    the `differences`: see the policy's settings of those names.
    """

    view: "View | None" = None
    """Set for a run whose discriminator has one. Stepping an environment then fills in `Observations.view`."""

    def __init__(
        self,
        space: spaces.Space,
        keep: str | None = None,
        kinds: str = "all",
        masks: MaskLayout | None = None,
        goal_offset: bool = False,
        origin: Sequence[float] = (),
        periods: Sequence[float] = (),
        differences: Sequence[tuple[int, int, float]] = (),
    ) -> None:
        self.space, self.keep, self.masks = space, keep, masks
        leaves = dict(leaf_spaces(space))
        images = {path for path, leaf in leaves.items() if counts_as_image(leaf, kinds)}
        columns = None
        if keep is not None and isinstance(space, spaces.Dict):
            leaves = {path: leaves[path] for path in paths_under_keys(keep, list(leaves))}
        elif keep is not None and isinstance(space, spaces.Tuple):
            members = parse_indices(keep, len(space))
            leaves = {path: leaf for path, leaf in leaves.items() if int(path[0].rpartition("_")[2]) in members}
        elif keep is not None:
            if images:
                raise GailkitError("--keep-obs cannot select within an image. Crop it in an environment wrapper.")
            columns = parse_indices(keep, int(np.prod(space.shape or ())))
        self.images = {path: tuple(leaf.shape or ()) for path, leaf in leaves.items() if path in images}
        self.byte_images = {path for path in images if dict(leaf_spaces(space))[path].dtype == np.uint8}
        self.pixel_type = np.uint8 if self.byte_images >= self.images.keys() else np.float32
        self.parts = [vector_part(path, leaf, columns) for path, leaf in leaves.items() if path not in images]
        self.parts += goal_offsets(self.parts) if goal_offset else []
        self.vector_size = sum(part.size for part in self.parts)
        ends = np.cumsum([part.size for part in self.parts])[:-1]
        if (whole := checked_origin(origin, self.vector_size, "policy.origin")) is not None:
            pairs = zip(self.parts, np.split(whole, ends), strict=True)
            self.parts = [replace(part, origin=share) if share.any() else part for part, share in pairs]
        self.own_parts = list(self.parts)
        if (whole := checked_origin(periods, self.vector_size, "policy.periods")) is not None:
            pairs = zip(self.own_parts, np.split(whole, ends), strict=True)
            self.parts += [angle_part(part, share) for part, share in pairs if share.any()]
        self.parts += [difference_part(self.own_parts, *each) for each in differences]
        self.vector_size = sum(part.size for part in self.parts)

    @staticmethod
    def of(space: spaces.Space, settings: "PolicySettings", masks: MaskLayout | None = None) -> "ObservationLayout":
        derived = settings.goal_offset, settings.origin, settings.periods, settings.differences
        return ObservationLayout(space, settings.keep_obs, settings.images, masks, *derived)

    @property
    def frame_bytes(self) -> int:
        """The size of one observation's pixels."""
        return sum(map(math.prod, self.images.values())) * np.dtype(self.pixel_type).itemsize

    @property
    def continuous(self) -> np.ndarray:
        """[D] bool: the entries of the vector that are continuous, and so are worth standardising."""
        flags = [np.full(part.size, isinstance(part.space, spaces.Box)) for part in self.parts]
        return np.concatenate([*flags, np.zeros(0, bool)])

    @property
    def real(self) -> np.ndarray:
        """[D] bool: the entries that are real numbers. The whole numbers of a Box are often codes, with no order."""
        flags = [np.full(part.size, part.is_real) for part in self.parts]
        return np.concatenate([*flags, np.zeros(0, bool)])

    def on_cpu(self) -> "ObservationLayout":
        """The layout for another process. Only one with an image encoder can be anywhere else."""
        return self

    def encode(self, raw: Any) -> Observations[np.ndarray]:
        """Raw observations with one leading axis -> new arrays [N, D] and [N, P], with every action allowed."""
        vectors = [part.encode(raw) for part in self.parts]
        images = [np.array(leaf_at(raw, path), self.pixel_type) for path in self.images]
        if self.pixel_type is np.float32:  # A depth camera gives infinity or NaN where it sees nothing.
            images = [np.nan_to_num(image, copy=False, posinf=0, neginf=0) for image in images]
        rows = len((vectors or images)[0])
        pixels = [image.reshape(rows, -1) for image in images]
        allowed = self.masks.unrestricted(rows) if self.masks else np.empty((rows, 0), bool)
        return Observations(_side_by_side(vectors, rows, np.float32), _side_by_side(pixels, rows, np.uint8), allowed)


def checked_origin(origin: Sequence[float], size: int, setting: str) -> np.ndarray | None:
    if len(origin) not in (0, size):
        raise GailkitError(f"{setting} has {len(origin)} values for {size} entries. Leave it out.")
    return np.array(origin, np.float64) if any(origin) else None


def _side_by_side(arrays: list[np.ndarray], rows: int, dtype: type) -> np.ndarray:
    if not arrays:
        return np.empty((rows, 0), dtype)
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=1)
