"""The direct path: a TIFF's JPEG tiles, decoded straight to the reduced size."""

import threading
from functools import lru_cache
from typing import BinaryIO

import numpy as np
import simplejpeg
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffPage

from histoscope.geometry import BoxPx, Pixels
from histoscope.slides.levels import DamagedPixelsError

# Without this segment a decoder takes RGB tiles for YCbCr, and the colours are silently wrong.
_ADOBE_RGB_MARKER = bytes.fromhex("FFEE000E 41646F6265 0064 0000 0000 00")
_MAX_TILE_SIDE_PX = 4096
# Enough for the tiles that a row of blocks shares with the next, so that each is decoded once.
_CACHED_STORED_PX = 32_000_000


def has_jpeg_tiles(page: TiffPage) -> bool:
    return (
        page.is_tiled
        and page.compression == COMPRESSION.JPEG
        and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
        and (page.samplesperpixel, page.bitspersample, page.planarconfig) == (3, 8, PLANARCONFIG.CONTIG)
        and all(side_px % 8 == 0 and side_px <= _MAX_TILE_SIDE_PX for side_px in (page.tilewidth, page.tilelength))
    )


class JpegLevel:
    def __init__(self, file: BinaryIO, page: TiffPage, downsample: float) -> None:
        self.downsample = downsample
        self._file = file
        self._lock = threading.Lock()
        self._offsets = np.array(page.dataoffsets)
        self._sizes = np.array(page.databytecounts)
        self._tile_width_px, self._tile_height_px = page.tilewidth, page.tilelength
        self._columns = -(-page.imagewidth // page.tilewidth)
        self._rows = -(-page.imagelength // page.tilelength)
        tables = page.jpegtables[:-2] if page.jpegtables else b"\xff\xd8"
        self._header = tables + (_ADOBE_RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b"")
        self._tile = lru_cache(_CACHED_STORED_PX // (page.tilewidth * page.tilelength))(self._decode)

    def read(self, box: BoxPx, reduction: int) -> Pixels:
        width_px, height_px = self._tile_width_px // reduction, self._tile_height_px // reduction
        pixels = np.empty((box.height_px, box.width_px, 3), np.uint8)
        for row in range(box.y_px // height_px, -(-box.bottom_px // height_px)):
            rows, tile_rows = _shared_span(box.y_px, box.bottom_px, row * height_px, height_px)
            for column in range(box.x_px // width_px, -(-box.right_px // width_px)):
                columns, tile_columns = _shared_span(box.x_px, box.right_px, column * width_px, width_px)
                tile = self._tile(row, column, reduction)
                pixels[rows, columns] = 255 if tile is None else tile[tile_rows, tile_columns]
        return pixels

    def forget_tiles(self) -> None:
        self._tile.cache_clear()

    def _decode(self, row: int, column: int, reduction: int) -> Pixels | None:
        index = row * self._columns + column
        if row >= self._rows or column >= self._columns or not self._sizes[index]:
            return None
        shape = self._tile_height_px // reduction, self._tile_width_px // reduction, 3
        try:
            with self._lock:
                self._file.seek(self._offsets[index])
                stored = self._file.read(self._sizes[index])
            # The buffer caps what a damaged header can make the decoder allocate.
            tile: Pixels = simplejpeg.decode_jpeg(
                self._header + stored[2:], min_height=shape[0], min_width=shape[1], buffer=np.empty(shape, np.uint8)
            )
        except (ValueError, OSError) as error:
            raise DamagedPixelsError(str(error)) from error
        if tile.shape != shape:
            raise DamagedPixelsError("a tile has the wrong size")
        return tile


def _shared_span(start_px: int, stop_px: int, tile_start_px: int, tile_side_px: int) -> tuple[slice, slice]:
    """Where a box and a tile overlap along one axis, counted from the start of each."""
    low_px, high_px = max(start_px, tile_start_px), min(stop_px, tile_start_px + tile_side_px)
    return slice(low_px - start_px, high_px - start_px), slice(low_px - tile_start_px, high_px - tile_start_px)
