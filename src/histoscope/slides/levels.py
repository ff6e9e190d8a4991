"""What a format has to provide: stored levels that fetch pixels."""

from typing import Protocol

import cv2
import numpy as np
from PIL import Image

from histoscope.geometry import BoxPx, Pixels


class DamagedPixelsError(Exception):
    """Stored pixels cannot be decoded."""


class Level(Protocol):
    """One stored resolution. Threads may read it at the same time."""

    @property
    def downsample(self) -> float: ...

    def read(self, box: BoxPx, reduction: int) -> Pixels:
        """Read the level made 1, 2, 4 or 8 times smaller. The box counts in those pixels, and is inside the level."""


def on_white(image: Image.Image) -> Pixels:
    """Unscanned areas are transparent, and would turn black if alpha were just dropped."""
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        if image.getchannel("A").getextrema()[0] != 255:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(image.convert("RGB"))


def resized(pixels: Pixels, width_px: int, height_px: int) -> Pixels:
    if pixels.shape[:2] == (height_px, width_px):
        return pixels
    interpolation = cv2.INTER_AREA if width_px < pixels.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width_px, height_px), interpolation=interpolation), np.uint8)


def white(box: BoxPx) -> Pixels:
    return np.full((box.height_px, box.width_px, 3), 255, np.uint8)
