"""Defines the networks' building blocks. `docs/networks.md` gives the choices made for CFM-Net and BC-DUnet."""

import torch
from torch import Tensor, nn

_FIRST_LOGIT = -3.0  # cracks are rare


def conv_unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Returns a convolution with batch normalisation and a ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def double_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv_unit(inputs, outputs), conv_unit(outputs, outputs))


def crack_head(inputs: int, outputs: int, kernel: int) -> nn.Module:
    """Returns a network's last convolution, which starts by calling little a crack."""
    head = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    assert head.bias is not None
    nn.init.constant_(head.bias, _FIRST_LOGIT)
    return head


def _perceptron(channels: int, outputs: int) -> nn.Sequential:
    hidden = max(channels // 16, 4)
    return nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Cbam(nn.Module):
    """Applies channel attention, and then spatial attention (CFM-Net, equation 1)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.perceptron = _perceptron(channels, channels)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.perceptron(x.mean((2, 3))) + self.perceptron(x.amax((2, 3)))).sigmoid()[..., None, None]
        return x * self.spatial(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()


class GatedFusion(nn.Module):
    """Passes a skip connection through a reset gate and a select gate (CFM-Net, equations 3 to 8)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reset = nn.Conv2d(2 * channels, channels, 1)
        self.select = nn.Conv2d(2 * channels, channels, 1)
        self.fuse = conv_unit(2 * channels, channels)

    def forward(self, encoded: Tensor, decoded: Tensor) -> Tensor:
        both = torch.cat([decoded, encoded], 1)
        fused = self.fuse(torch.cat([self.reset(both).sigmoid() * encoded, decoded], 1))
        return decoded + self.select(both).sigmoid() * (fused - decoded)


class MorphologyBlock(nn.Module):
    """Mixes five kernel shapes by weights that the input sets (CFM-Net's MGMSIB, equations 10 to 16)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, channels, (h, w), padding=(h // 2, w // 2), groups=channels, bias=False),
                nn.Conv2d(channels, channels, 1),
            )
            for h, w in ((3, 3), (1, 3), (3, 1), (5, 5), (7, 7))
        )
        self.perceptron = _perceptron(channels, len(self.branches))

    def forward(self, x: Tensor) -> Tensor:
        weights = self.perceptron(x.mean((2, 3))).softmax(1)[..., None, None, None]
        first, *rest = (weights[:, k] * branch(x) for k, branch in enumerate(self.branches))
        return sum(rest, first)


class DenseBlock(nn.Module):
    """Runs four 3 x 3 convolutions, each on the input and all before it, through a bottleneck (BC-DUnet's DCFEM)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        later = (
            nn.Sequential(conv_unit(inputs + n * outputs, outputs, 1), conv_unit(outputs, outputs)) for n in (1, 2, 3)
        )
        self.layers = nn.ModuleList([conv_unit(inputs, outputs), *later])

    def forward(self, x: Tensor) -> Tensor:
        maps = [x]
        for layer in self.layers:
            maps.append(layer(torch.cat(maps, 1)))
        return maps[-1]


class StrongConv(nn.Module):
    """Runs a 3 x 3 convolution whose channels are scaled by what the whole map holds."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(channels, channels, 3, padding=1)
        self.overall = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.spatial(x) * self.overall(x.mean((2, 3)))[..., None, None]


class BackgroundElimination(nn.Module):
    """Weights the input by attention between channels, from three strong convolutions (BC-DUnet's BEM)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.branches = nn.ModuleList(StrongConv(channels) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        first, second, third = (branch(x).permute(0, 2, 3, 1).flatten(1, 2).float() for branch in self.branches)
        with torch.autocast(x.device.type, enabled=False):  # a sum over every pixel overflows half precision
            attention = (first.transpose(1, 2) @ second / first.shape[1]).softmax(2)
            weights = ((third @ attention.transpose(1, 2)).softmax(2) * self.channels).to(x.dtype)
        return x * weights.reshape(x.shape[0], x.shape[2], x.shape[3], self.channels).permute(0, 3, 1, 2)


class CrossAttention(nn.Module):
    """Weights each row and each column, and fuses those with their product and their maximum (BC-DUnet's CAM)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.rows = nn.Conv2d(channels, channels, 1)
        self.columns = nn.Conv2d(channels, channels, 1)
        self.fuse = conv_unit(4 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        # Weights average 1, or they would depend on the tile's size.
        rows = self.rows(x.mean(3, keepdim=True)).softmax(2) * x.shape[2]
        columns = self.columns(x.mean(2, keepdim=True)).softmax(3) * x.shape[3]
        by_rows, by_columns = x * rows, x * columns
        return self.fuse(torch.cat([by_rows, by_columns, by_rows * columns, x * torch.maximum(rows, columns)], 1))
