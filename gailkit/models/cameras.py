"""From one image to features: the built-in CNN, or an encoder of the user's own."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from gailkit.common.plugins import Registry
from gailkit.envs.images import channels_first
from gailkit.envs.observations import ObservationLayout
from gailkit.models.keypoints import Keypoints
from gailkit.models.networks import output_size

MakeEncoder: TypeAlias = Callable[..., nn.Module]
"""((channels, height, width), the wanted size, its own settings) -> a module from [N, C, H, W] to [N, features]."""

_SAMPLED_FRAMES = 256


class CNN(nn.Sequential):
    """Strided convolutions shrink an image until no side is over `widest`, and a linear layer reads that map."""

    def __init__(self, shape: tuple[int, int, int], size: int, widest: int = 6, least_layers: int = 2) -> None:
        super().__init__()
        channels, height, width = shape
        while len(self) < 2 * least_layers or max(height, width) > widest:
            is_first = not len(self)
            stride = 4 if is_first and min(height, width) >= 32 else 2 if max(height, width) > widest else 1
            kernel, filters = max(3, 2 * stride - 1), 16 if is_first else 32
            self.extend([nn.Conv2d(channels, filters, kernel, stride, padding=kernel // 2), nn.ReLU(inplace=True)])
            channels, height, width = filters, math.ceil(height / stride), math.ceil(width / stride)
        # The layer norm gives image features the same scale as the standardised vector beside them.
        self.extend([nn.Flatten(), nn.Linear(channels * height * width, size)])
        self.append(nn.LayerNorm(size, elementwise_affine=False))


ENCODERS: Registry[MakeEncoder] = Registry("encoder", "gailkit.encoders", {"cnn": CNN, "keypoints": Keypoints})


def register_encoder(name: str, encoder: MakeEncoder) -> None:
    """Make `policy.encoder=name` build `encoder((channels, height, width), size)` for each camera.

    That is any module from images in [0, 1] to [N, features]. Weights with `requires_grad=False` are never trained, so
    a pretrained network can be used unchanged. A frozen encoder is not among the policy's `parameters()`.
    """
    ENCODERS.register(name, encoder)


class Camera(nn.Module):
    """Flattened images [N, P] -> features [N, size]. The network reads (image - background) x contrast.

    That is from 0 to 1, as a pretrained network expects: bytes by their type, and other numbers by the demos' range.
    If it is `centred`, the background is the demos' mean frame instead, and the rest has unit variance. A ball of four
    pixels would otherwise go unnoticed.
    """

    background: Tensor
    contrast: Tensor

    def __init__(self, shape: tuple[int, ...], is_bytes: bool, make: Callable[[Any], nn.Module], centred: bool) -> None:
        super().__init__()
        self.shape = shape if len(shape) > 2 else (1, *shape)
        self.order = channels_first(self.shape)
        *frames_and_colours, height, width = (self.shape[axis] for axis in self.order)
        self.image_shape = math.prod(frames_and_colours), height, width
        self.centred, self.is_fitted = centred, centred or not is_bytes
        self.register_buffer("background", torch.zeros(self.image_shape), persistent=self.is_fitted)
        self.register_buffer("contrast", torch.tensor(1 / 255 if is_bytes else 1.0), persistent=self.is_fitted)
        self.network = make(self.image_shape)
        self.size = output_size(self.network, self.image_shape, "image encoder")

    def images(self, pixels: Tensor) -> Tensor:
        """[N, P] -> [N, channels, height, width], in the type that they came in."""
        return pixels.reshape(-1, *self.shape).permute(0, *(axis + 1 for axis in self.order)).flatten(1, -3)

    def foreground(self, pixels: Tensor) -> Tensor:
        return self.images(pixels).to(self.background.dtype, copy=True).sub_(self.background).mul_(self.contrast)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(self.foreground(pixels)).flatten(1)

    def fit(self, pixels: Tensor) -> None:
        if not self.is_fitted:
            return
        images = self.images(pixels[:: math.ceil(len(pixels) / _SAMPLED_FRAMES)]).to(self.background)
        self.background.copy_(images.mean(0) if self.centred else images.min())
        spread = (images - self.background).std() if self.centred else images.max() - images.min()
        # A camera that hardly changes must not magnify a flicker of one grey level.
        least = images.abs().max() / 255
        self.contrast.copy_(torch.where(least > 0, 1 / torch.maximum(spread, least), 1.0))


class Cameras(nn.ModuleList):
    """All of an observation's images [N, P] -> [N, size]."""

    def __init__(self, layout: ObservationLayout, make: Callable[[Any], nn.Module], centred: bool = False) -> None:
        super().__init__(
            Camera(shape, path in layout.byte_images, make, centred) for path, shape in layout.images.items()
        )
        self.pixel_counts = [math.prod(shape) for shape in layout.images.values()]
        self.size: int = sum(camera.size for camera in self.children())  # type: ignore[misc]

    def split(self, pixels: Tensor) -> list[tuple[Any, Tensor]]:
        """Each camera with its own pixels."""
        return list(zip(self, pixels.split(self.pixel_counts, dim=-1), strict=True))

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat([camera(own) for camera, own in self.split(pixels)], dim=-1)

    def fit(self, pixels: Tensor) -> None:
        for camera, own in self.split(pixels):
            camera.fit(own)

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device
