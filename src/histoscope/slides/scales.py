"""The scale that a file states, if it states one that can be believed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from defusedxml import ElementTree
from tifffile import RESUNIT, TiffFile

from histoscope.geometry import Scale

# Anything else is a placeholder, or a print resolution.
_BELIEVABLE_UM_PER_PX = 0.05, 10.0
_SQUARE_TOLERANCE = 0.01
_UM_PER_OME_UNIT = {"nm": 1e-3, "\N{MICRO SIGN}m": 1.0, "\N{GREEK SMALL LETTER MU}m": 1.0, "um": 1.0, "mm": 1e3}


@dataclass(frozen=True, slots=True)
class StatedScale:
    scale: Scale | None
    origin: str
    """Where the scale was found, or why there is none."""


UNSTATED = StatedScale(None, "the file does not say how large its pixels are")


def from_scanner(properties: Mapping[str, str]) -> StatedScale:
    if "openslide.mpp-x" not in properties:
        return UNSTATED
    width_um = float(properties["openslide.mpp-x"])
    return _checked(width_um, float(properties.get("openslide.mpp-y", width_um)), "scanner metadata")


def from_tiff(tiff: TiffFile) -> StatedScale:
    if tiff.ome_metadata:
        return _from_ome(tiff.ome_metadata)
    page = tiff.pages.first
    # Dots per inch are what image editors write for printing, whatever the picture shows.
    if page.resolutionunit != RESUNIT.CENTIMETER or not all(page.resolution):
        return UNSTATED
    return _checked(1e4 / page.resolution[0], 1e4 / page.resolution[1], "TIFF resolution")


def _from_ome(xml: str) -> StatedScale:
    try:
        pixels = ElementTree.fromstring(xml).findall(".//{*}Pixels")[0]
        width_um, height_um = (
            float(pixels.attrib[f"PhysicalSize{axis}"]) * _UM_PER_OME_UNIT[pixels.get(f"PhysicalSize{axis}Unit", "um")]
            for axis in "XY"
        )
    except (ElementTree.ParseError, LookupError, ValueError):
        return UNSTATED
    return _checked(width_um, height_um, "OME metadata")


def _checked(width_um: float, height_um: float, origin: str) -> StatedScale:
    if not _BELIEVABLE_UM_PER_PX[0] <= width_um <= _BELIEVABLE_UM_PER_PX[1]:
        return StatedScale(None, f"the file's {width_um:.4g} µm per pixel is no microscope's scale")
    if not math.isclose(width_um, height_um, rel_tol=_SQUARE_TOLERANCE):
        return StatedScale(None, f"the file's pixels are not square ({width_um:.4g} by {height_um:.4g} µm)")
    return StatedScale(Scale(round((width_um + height_um) / 2, 9)), origin)
