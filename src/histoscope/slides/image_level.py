"""A plain PNG, JPEG or TIFF image as a slide of one level."""

import cv2
import numpy as np

from histoscope.geometry import BoxPx, Pixels
from histoscope.slides.levels import resized


class ImageLevel:
    downsample = 1.0

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels

    def read(self, box: BoxPx, reduction: int) -> Pixels:
        stored = box.scaled(reduction)
        pixels = self._pixels[stored.y_px : stored.bottom_px, stored.x_px : stored.right_px]
        below_px, beside_px = stored.height_px - pixels.shape[0], stored.width_px - pixels.shape[1]
        whole = cv2.copyMakeBorder(pixels, 0, below_px, 0, beside_px, cv2.BORDER_REPLICATE)
        return resized(np.asarray(whole, np.uint8), box.width_px, box.height_px)
