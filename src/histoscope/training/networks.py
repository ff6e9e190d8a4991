"""The two networks of the cascade. Both take RGB from 0 to 255, channels first, and return the logit first."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

UM_PER_PX = 0.5
BACKBONE = "resnet18.a1_in1k"


class Screener(nn.Module):
    """Maps an image to cells of (logit, x offset, y offset), the offsets pointing at the figure, in cells.

    No layer pads, so a cell depends on its own window alone and never on where a block ends.
    """

    window_px = 39
    stride_px = 8

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = 3
        for outputs, stride in [(16, 2), (32, 2), (32, 1), (64, 2), (64, 1)]:
            layers += [nn.Conv2d(inputs, outputs, 3, stride, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
            inputs = outputs
        self.layers = nn.Sequential(*layers, nn.Conv2d(inputs, 3, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        cells: Tensor = self.layers((rgb - 160) / 64)
        return cells


class Classifier(nn.Module):
    """The first three stages of a ResNet18, on a window enlarged to 64 px."""

    window_px = 40

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = timm.create_model(BACKBONE, pretrained=pretrained, features_only=True, out_indices=[3])
        self.head = nn.Conv2d(256, 1, 1)
        # Blurs colour and leaves brightness sharp. Sharp colour tells scanners apart, and says little about mitosis.
        kernel = ((torch.eye(3) - 1 / 3) / 9)[:, :, None, None].repeat(1, 1, 3, 3)
        kernel[:, :, 1, 1] += 1 / 3
        self.colour_blur = nn.Buffer(kernel)

    def forward(self, rgb: Tensor) -> Tensor:
        softened = functional.conv2d((rgb - 160) / 64, self.colour_blur, padding=1)
        enlarged = functional.interpolate(softened, size=(64, 64), mode="bilinear")
        features = self.backbone(enlarged.contiguous(memory_format=torch.channels_last))[0]
        logits: Tensor = self.head(functional.adaptive_avg_pool2d(features, 1))
        return logits
