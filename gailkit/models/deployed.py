"""A policy's way in from raw observations and out to the environment's actions, in tensor operations that ONNX has."""

from collections.abc import Callable

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from gailkit.envs.actions import ContinuousActions
from gailkit.envs.nested import KeyPath, leaf_name
from gailkit.envs.observations import ObservationLayout, Observations
from gailkit.envs.spaces import leaf_spaces
from gailkit.envs.vector_parts import VectorPart
from gailkit.models.cores.base import twice_differentiable
from gailkit.models.policy import Policy
from gailkit.models.vision import VisionLayout


def input_type(layout: ObservationLayout, path: KeyPath, space: spaces.Space) -> type:
    """A leaf that counts from an origin is float64, since float32 would lose what varies in it."""
    if path in layout.byte_images:
        return np.uint8
    if any(part.origin is not None and path in (part.path, part.minus) for part in layout.parts):
        return np.float64
    return np.float32 if isinstance(space, spaces.Box) else np.int64


class TensorLayouts:
    """What the policy's observation and action layouts do in NumPy, for tensors on its device."""

    def __init__(self, policy: Policy, layout: ObservationLayout | None = None) -> None:
        """`layout` takes the place of the policy's own, for a discriminator's view."""
        self.policy, self.layout = policy, layout or policy.observations
        self.parts = [_TensorPart(part, policy.device) for part in self.layout.parts]
        actions = policy.actions
        self.bounds = self.origin = None
        if isinstance(actions, ContinuousActions):
            self.bounds = [policy.tensor(bound.astype(np.float32)) for bound in (actions.low, actions.high)]
            self.origin = None if actions.origin is None else torch.tensor(actions.origin, device=policy.device)
        else:
            self.starts = policy.tensor(actions.starts)

    def encode(self, leaf: Callable[[KeyPath], Tensor]) -> Observations[Tensor]:
        """A batch of raw observations, as a function that looks up a leaf -> observations [B]."""
        layout = self.layout
        raw = layout.raw if isinstance(layout, VisionLayout) else layout
        vectors = [part.encode(leaf) for part in self.parts]
        images = [_rows(leaf(path)) for path in raw.images]
        if raw.pixel_type is not np.uint8:
            images = [torch.where(each.float().isfinite(), each.float(), 0.0) for each in images]
        if isinstance(layout, VisionLayout):
            vectors.append(layout.perception(torch.cat(images, 1)))
            images = []
        first = (vectors or images)[0]
        nothing = torch.zeros(first.shape[0], 0, device=first.device)
        return Observations(torch.cat(vectors, 1) if vectors else nothing, torch.cat(images, 1) if images else nothing)

    def to_env(self, raw_actions: Tensor) -> Tensor:
        """[B, A] -> [B, *the space's shape], within the bounds."""
        space = self.policy.actions.space
        if self.bounds is None:
            actions = raw_actions + self.starts
        else:
            actions = torch.minimum(torch.maximum(raw_actions, self.bounds[0]), self.bounds[1])
            if self.origin is not None:
                actions = actions.double() + self.origin
            elif np.dtype(space.dtype).kind != "f":
                actions = actions.round().long()
        return actions.reshape(raw_actions.shape[0], *(space.shape or ()))


class _TensorPart:
    def __init__(self, part: VectorPart, device: torch.device) -> None:
        self.part, columns = part, part.columns
        self.origin = None if part.origin is None else torch.tensor(part.origin, device=device)
        self.rates = None if part.periods is None else torch.tensor(2 * np.pi / part.periods, device=device).float()
        self.values = None
        """For one-hot entries, the value that each stands for."""
        if part.categories is not None:
            starts, counts = part.categories
            values = [start + np.arange(count) for start, count in zip(starts, counts, strict=True)]
            self.values, columns = torch.tensor(np.concatenate(values), device=device), np.repeat(columns, counts)
        self.columns = torch.tensor(columns, device=device)

    def encode(self, leaf: Callable[[KeyPath], Tensor]) -> Tensor:
        kept = _rows(self.part.leaf(leaf)).index_select(1, self.columns)
        if self.rates is not None:
            radians = kept.float() * self.rates
            return torch.cat([radians.cos(), radians.sin()], dim=1)
        if self.values is not None:
            return (kept == self.values).float()
        return (kept if self.origin is None else kept - self.origin).float()


def _rows(leaf: Tensor) -> Tensor:
    return leaf.reshape(leaf.shape[0], -1)


class DeployedPolicy(nn.Module):
    """(each leaf of the observation [B, ...], the action mask [B, M], the state [B, S]) -> (action, next state).

    It takes one greedy step. Only a policy that was trained with masks takes one, and only one with memory or chunks
    has a state.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, self.layouts = policy, TensorLayouts(policy)
        self.leaves: dict[KeyPath, spaces.Space] = dict(leaf_spaces(policy.observations.space))
        state = ["state"] if policy.acting_state_size else []
        mask = ["action_mask"] if policy.observations.masks else []
        self.input_names = [leaf_name(path) for path in self.leaves] + mask + state
        self.output_names = ["action", *(f"next_{name}" for name in state)]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        policy = self.policy
        seen = self.layouts.encode(dict(zip(self.leaves, inputs, strict=False)).__getitem__)
        if masks := policy.observations.masks:
            # A padded logit copies its neighbour's flag, which does no harm, because the head forbids it anyway.
            columns = torch.tensor((np.cumsum(masks.exists) - 1).tolist())
            seen = Observations(seen.vector, seen.pixels, inputs[len(self.leaves)].index_select(1, columns))
        state = inputs[-1] if policy.acting_state_size else torch.zeros(inputs[0].shape[0], 0)
        with twice_differentiable():  # This makes a core use plain operations, which ONNX has.
            raw_actions, state = policy.act(seen, state)
        action = self.layouts.to_env(raw_actions)
        return (action, state) if policy.acting_state_size else (action,)
