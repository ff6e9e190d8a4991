"""Writing a pyramidal JPEG slide, for the demo and the benchmarks."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import simplejpeg
from tifffile import TiffWriter

from histoscope.geometry import BoxPx, Pixels, Scale
from histoscope.slides.levels import resized, white

_TILE_PX = 256
_LEVEL_STEP = 4
_SMALLEST_LEVEL_PX = 1024


def write_slide(path: Path, canvas: BoxPx, scale: Scale, draw: Callable[[BoxPx], Pixels], *, quality: int = 80) -> None:
    """Write a tiled TIFF whose levels are 4 times apart, as Aperio's are. `draw` is asked for each tile of level 0."""
    px_per_cm = 1e4 / scale.um_per_px
    with TiffWriter(path, bigtiff=True) as tiff:
        while True:
            columns, rows = -(-canvas.width_px // _TILE_PX), -(-canvas.height_px // _TILE_PX)
            smaller = BoxPx(0, 0, columns + _LEVEL_STEP, rows + _LEVEL_STEP).scaled(_TILE_PX / _LEVEL_STEP)
            next_level = white(smaller)
            tiff.write(
                _encoded_tiles(draw, columns, rows, quality, next_level),
                shape=(canvas.height_px, canvas.width_px, 3),
                dtype=np.uint8,
                tile=(_TILE_PX, _TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                subfiletype=int(px_per_cm < 1e4 / scale.um_per_px),
                resolution=(px_per_cm, px_per_cm),
                resolutionunit="centimeter",
                metadata=None,
            )
            if max(canvas.width_px, canvas.height_px) <= _SMALLEST_LEVEL_PX:
                return
            canvas, px_per_cm, draw = canvas.scaled(1 / _LEVEL_STEP), px_per_cm / _LEVEL_STEP, _cutter(next_level)


def _encoded_tiles(
    draw: Callable[[BoxPx], Pixels], columns: int, rows: int, quality: int, next_level: Pixels
) -> Iterator[bytes]:
    """Fills `next_level` on the way."""
    for row, column in np.ndindex(rows, columns):
        tile = BoxPx(column * _TILE_PX, row * _TILE_PX, _TILE_PX, _TILE_PX)
        pixels = np.ascontiguousarray(draw(tile))
        shrunk = tile.scaled(1 / _LEVEL_STEP)
        _cutter(next_level)(shrunk)[:] = resized(pixels, shrunk.width_px, shrunk.height_px)
        yield simplejpeg.encode_jpeg(pixels, quality, colorsubsampling="420")


def _cutter(pixels: Pixels) -> Callable[[BoxPx], Pixels]:
    return lambda box: pixels[box.y_px : box.bottom_px, box.x_px : box.right_px]
