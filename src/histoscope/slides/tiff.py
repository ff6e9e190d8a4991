"""What only a TIFF's own tables tell: its scale, its gaps, and levels for the direct path."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile, TiffPage

from histoscope.errors import FileError
from histoscope.geometry import BoxPx
from histoscope.slides import scales
from histoscope.slides.jpeg_level import JpegLevel, has_jpeg_tiles
from histoscope.slides.levels import Level
from histoscope.slides.mask import Mask
from histoscope.slides.slide import RECOPY, Slide


def with_tiff_structure(slide: Slide, resources: ExitStack, *, direct: bool) -> Slide:
    try:
        with TiffFile(slide.path) as tiff:
            pages = [page for page in tiff.pages if isinstance(page, TiffPage)]
            stated_scale = slide.stated_scale if slide.format == "aperio" else scales.from_tiff(tiff)
            tiled = [page for page in pages if page.is_tiled]
            needed_bytes = max((np.add(page.dataoffsets, page.databytecounts).max() for page in tiled), default=0)
    except ValueError as error:
        raise FileError(slide.path, f"this TIFF is truncated or damaged ({error})", RECOPY) from error
    if needed_bytes > slide.path.stat().st_size:
        raise FileError(slide.path, "the file is truncated: it ends before its last tile", RECOPY)
    slide = replace(slide, stated_scale=stated_scale, images=_count_images(pages, slide))

    level_pages = [next((page for page in tiled if _is_level(page, slide, level)), None) for level in slide.levels]
    if level_pages[0] is None:
        return slide
    stored = Mask(_stored_tiles(level_pages[0]), _tiled_extent(level_pages[0]))
    levels: list[Level] = []
    for level, page in zip(slide.levels, level_pages, strict=True):
        if page is None:
            levels.append(level)
        elif any(stored.under(tile.scaled(level.downsample).grown(-1)).any() for tile in _empty_tiles(page)):
            continue  # It lacks something that level 0 has, which would pass for glass.
        elif direct and has_jpeg_tiles(page):
            levels.append(
                jpeg_level := JpegLevel(resources.enter_context(slide.path.open("rb")), page, level.downsample)
            )
            resources.callback(jpeg_level.forget_tiles)
        else:
            levels.append(level)
    return replace(slide, levels=levels, empty_tiles=_empty_tiles(level_pages[0]))


def _count_images(pages: Sequence[TiffPage], slide: Slide) -> int:
    """Levels, thumbnails and labels are not images of their own."""

    def is_image(page: TiffPage) -> bool:
        is_large = 4 * page.imagewidth * page.imagelength > slide.canvas.width_px * slide.canvas.height_px
        is_like_the_first = page.is_tiled == pages[0].is_tiled and (page.is_tiled or is_large)
        is_level = any(_is_level(page, slide, level) for level in slide.levels[1:])
        return is_like_the_first and not page.is_reduced and not is_level

    return max(sum(map(is_image, pages)), 1)


def _is_level(page: TiffPage, slide: Slide, level: Level) -> bool:
    width_px, height_px = slide.canvas.width_px / level.downsample, slide.canvas.height_px / level.downsample
    return abs(page.imagewidth - width_px) < 2 and abs(page.imagelength - height_px) < 2


def _stored_tiles(page: TiffPage) -> NDArray[np.bool_]:
    rows, columns = -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth)
    return np.resize(np.array(page.databytecounts) > 0, (rows, columns))


def _tiled_extent(page: TiffPage) -> BoxPx:
    rows, columns = _stored_tiles(page).shape
    return BoxPx(0, 0, columns * page.tilewidth, rows * page.tilelength)


def _empty_tiles(page: TiffPage) -> list[BoxPx]:
    width_px, height_px = page.tilewidth, page.tilelength
    empty = np.argwhere(~_stored_tiles(page)).tolist()
    return [BoxPx(column * width_px, row * height_px, width_px, height_px) for row, column in empty]
