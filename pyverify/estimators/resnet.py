"""A small ResNet that regresses the amplitude, with the plain or the bias-corrected loss.

It reads a central window of two planes: the whitened map, and that map correlated with the
whitened source. Both are linear in the map, so a source is injected by adding its own planes.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pyverify.core.tensors import as_tensor, choose_device, to_maps
from pyverify.core.types import Complexes, Floats
from pyverify.estimators.base import Arrays, Card, Estimator, prefixed, under
from pyverify.estimators.whitening import Whitener, in_pieces, load_module, module_arrays

MAX_WIDTH = 256
_PIECE_PIXELS = 2**19


class _Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, hidden: Tensor) -> Tensor:
        change: Tensor = self.second(functional.silu(self.first(hidden)))
        return hidden + change


class ResNet(nn.Module):
    """Three stages, each at half the resolution of the last, then a residual dense head."""

    def __init__(self, window: int, width: int) -> None:
        super().__init__()
        self.window, self.width = window, width
        channels = (2, width, 2 * width, 2 * width)
        self.stages = nn.Sequential()
        for before, after in pairwise(channels):
            self.stages.extend([nn.Conv2d(before, after, 3, stride=2, padding=1), _Block(after)])
        side = window // 8
        # Pooling alone would lose the source's position, so the head also reads the centre.
        self.read = nn.Linear(2 * channels[-1], 4 * width)
        self.centre = side // 2
        self.hidden = nn.Linear(4 * width, 4 * width)
        self.write = nn.Linear(4 * width, 1)

    def forward(self, planes: Tensor) -> Tensor:
        """One number for each of (n, 2, window, window)."""
        maps = self.stages(planes.contiguous(memory_format=torch.channels_last))
        features = self.read(
            torch.cat([maps[..., self.centre, self.centre], maps.mean(dim=(2, 3))], dim=1)
        )
        output: Tensor = self.write(features + functional.silu(self.hidden(features)))
        return output[:, 0]


@dataclass(eq=False, repr=False)
class ResNetEstimator(Estimator):
    """Â = middle + σ_MF·network(d − middle·τ), where `middle` is the prior's mean."""

    whitener: Whitener
    network: ResNet
    middle: float
    device: torch.device

    def estimate(self, maps: Floats) -> Floats:
        """The amplitudes."""

        def work(piece: Floats) -> Floats:
            planes = (
                self.cropped(self.planes(self.whitener(piece))) - self.middle * self.source_planes
            )
            return np.asarray(self.network(planes).cpu().numpy(), float)

        return self.middle + self.card.sigma_mf * in_pieces(work, maps, _PIECE_PIXELS)

    def planes(self, modes: Complexes) -> Tensor:
        """Both planes of whole maps, (n, 2, ny, nx), each with unit variance on noise."""
        return to_maps(as_tensor(modes, self.device)[:, None] * self._filters, self.whitener.grid)

    def cropped(self, planes: Tensor) -> Tensor:
        """The network's window."""
        side = self.network.window
        top, left = (centre - side // 2 for centre in self.whitener.grid.centre)
        return planes[..., top : top + side, left : left + side]

    @cached_property
    def source_planes(self) -> Tensor:
        """The window's planes for a source of unit amplitude."""
        return self.cropped(self.planes(self.whitener.template[None]))

    @cached_property
    def _filters(self) -> Tensor:
        grid = self.whitener.grid
        image = np.fft.ifftshift(grid.inverse(self.whitener.template))
        matched = np.fft.rfft2(image).conj() / self.whitener.information**0.5
        return as_tensor(np.stack([np.ones(grid.mode_shape), matched]), self.device)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """The whitener and the network."""
        settings = {
            "window": self.network.window,
            "width": self.network.width,
            "middle": self.middle,
        }
        return settings, prefixed("whitener", self.whitener.state()) | prefixed(
            "network", module_arrays(self.network)
        )

    @classmethod
    def restore(cls, card: Card, arrays: Arrays, device: str | None) -> Self:
        """From those."""
        settings, where = card.settings, choose_device(device)
        network = new_network(settings["window"], min(settings["width"], MAX_WIDTH))
        load_module(network, under("network", arrays))
        return cls(
            card,
            Whitener(**under("whitener", arrays)),
            network.to(where),
            float(settings["middle"]),
            where,
        )


def new_network(window: int, width: int) -> ResNet:
    """A network, made without touching torch's global generator."""
    with torch.random.fork_rng(devices=[]):
        return ResNet(window, width)
