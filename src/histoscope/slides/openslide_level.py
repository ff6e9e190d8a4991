"""Levels of any format that OpenSlide opens."""

import openslide

from histoscope.geometry import BoxPx, Pixels
from histoscope.slides.levels import DamagedPixelsError, on_white, resized


class OpenSlideLevel:
    def __init__(self, handle: openslide.OpenSlide, index: int) -> None:
        self._handle = handle
        self._index = index
        self._reported_downsample = handle.level_downsamples[index]
        # OpenSlide divides the levels' sizes, which were rounded, and so reports 4.000195 for 4.
        whole = round(self._reported_downsample)
        sides_px = zip(handle.dimensions, handle.level_dimensions[index], strict=True)
        is_whole = all(abs(full_px / whole - level_px) < 2 for full_px, level_px in sides_px)
        self.downsample = float(whole) if is_whole else self._reported_downsample

    def read(self, box: BoxPx, reduction: int) -> Pixels:
        stored = box.scaled(reduction)
        corner_px = round(stored.x_px * self._reported_downsample), round(stored.y_px * self._reported_downsample)
        try:
            image = self._handle.read_region(corner_px, self._index, (stored.width_px, stored.height_px))
        except openslide.OpenSlideError as error:
            raise DamagedPixelsError(str(error)) from error
        return resized(on_white(image), box.width_px, box.height_px)
