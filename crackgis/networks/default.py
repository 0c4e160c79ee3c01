"""Defines the default network, a small U-Net that never works at full resolution."""

from torch import Tensor, nn
from torch.nn import functional

from crackgis.networks.blocks import conv_unit, crack_head


class DefaultNet(nn.Module):
    """Maps (N, 3, H, W) grey levels 0..255 to (N, 1, H, W) logits. H and W are multiples of 16.

    A stride-4 stem and a pixel-shuffle head keep every hidden layer at a sixteenth of the pixels or fewer.
    """

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        fine, middle, coarse = width, 3 * width // 2, 5 * width // 2
        self.settings = {"width": width}
        self.encode_4 = nn.Sequential(conv_unit(3, fine, 6, 4), conv_unit(fine, fine))
        self.encode_8 = nn.Sequential(conv_unit(fine, middle, 3, 2), conv_unit(middle, middle))
        self.encode_16 = conv_unit(middle, coarse, 3, 2)
        self.context = nn.Sequential(*(conv_unit(coarse, coarse) for _ in range(3)))
        self.lateral_16 = conv_unit(coarse, middle, 1)
        self.decode_8 = conv_unit(middle, middle)
        self.lateral_8 = conv_unit(middle, fine, 1)
        self.decode_4 = conv_unit(fine, fine)
        self.head = crack_head(fine, 16, 3)

    def forward(self, rgb: Tensor, guidance: Tensor | None = None) -> Tensor:
        """Returns the logits. Only a teacher has `guidance`, which is added to the coarsest features."""
        at_4 = self.encode_4((rgb - 128) / 64)
        at_8 = self.encode_8(at_4)
        at_16 = self.encode_16(at_8) if guidance is None else self.encode_16(at_8) + guidance
        at_16 = at_16 + self.context(at_16)
        at_8 = self.decode_8(at_8 + functional.interpolate(self.lateral_16(at_16), scale_factor=2.0))
        at_4 = self.decode_4(at_4 + functional.interpolate(self.lateral_8(at_8), scale_factor=2.0))
        return functional.pixel_shuffle(self.head(at_4), 4)
