"""What only a TIFF's own tables tell: its scale, its gaps, and levels for the direct path."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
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
    stored = _stored_tiles(level_pages[0])
    levels: list[Level] = []
    for level, page in zip(slide.levels, level_pages, strict=True):
        if page is not None and page is not level_pages[0] and _has_lost_tiles(page, level, stored):
            continue
        if page is not None and direct and has_jpeg_tiles(page):
            level = JpegLevel(resources.enter_context(slide.path.open("rb")), page, level.downsample)
            resources.callback(level.forget_tiles)
        levels.append(level)
    return replace(slide, levels=levels, empty_tiles=_empty_tiles(stored))


def _has_lost_tiles(page: TiffPage, level: Level, stored_at_level_0: Mask) -> bool:
    """Whether a level lacks something that level 0 has, which would pass for glass."""
    gaps = (tile.scaled(level.downsample).grown(-1) for tile in _empty_tiles(_stored_tiles(page)))
    return any(stored_at_level_0.under(gap).any() for gap in gaps)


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


def _stored_tiles(page: TiffPage) -> Mask:
    """One cell for each tile."""
    rows, columns = -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth)
    cells = np.resize(np.array(page.databytecounts) > 0, (rows, columns))
    return Mask(cells, BoxPx(0, 0, columns * page.tilewidth, rows * page.tilelength))


def _empty_tiles(stored: Mask) -> list[BoxPx]:
    width_px, height_px = map(int, stored.cell_px)
    empty = np.argwhere(~stored.cells).tolist()
    return [BoxPx(column * width_px, row * height_px, width_px, height_px) for row, column in empty]
