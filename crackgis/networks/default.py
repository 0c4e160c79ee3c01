"""The default network: a small U-Net that never works at full resolution."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class DefaultNet(nn.Module):
    """(N, 3, H, W) grey levels 0..255 to (N, 1, H, W) logits. H and W are multiples of 16.

    A stride-4 stem and a pixel-shuffle head keep every hidden layer at a sixteenth of the pixels or fewer.
    """

    def __init__(self, channels: Sequence[int] = (32, 48, 80)) -> None:
        super().__init__()
        fine, middle, coarse = channels
        self.settings = {"channels": list(channels)}
        self.encode_4 = nn.Sequential(_conv(3, fine, 6, 4), _conv(fine, fine))
        self.encode_8 = nn.Sequential(_conv(fine, middle, 3, 2), _conv(middle, middle))
        self.encode_16 = _conv(middle, coarse, 3, 2)
        self.context = nn.Sequential(*(_conv(coarse, coarse) for _ in range(3)))
        self.lateral_16 = _conv(coarse, middle, 1)
        self.decode_8 = _conv(middle, middle)
        self.lateral_8 = _conv(middle, fine, 1)
        self.decode_4 = _conv(fine, fine)
        self.head = nn.Conv2d(fine, 16, 3, padding=1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -3.0)  # cracks are rare

    def forward(self, rgb: Tensor) -> Tensor:
        at_4 = self.encode_4((rgb - 128) / 64)
        at_8 = self.encode_8(at_4)
        at_16 = self.encode_16(at_8)
        at_16 = at_16 + self.context(at_16)
        at_8 = self.decode_8(at_8 + functional.interpolate(self.lateral_16(at_16), scale_factor=2.0))
        at_4 = self.decode_4(at_4 + functional.interpolate(self.lateral_8(at_8), scale_factor=2.0))
        return functional.pixel_shuffle(self.head(at_4), 4)
