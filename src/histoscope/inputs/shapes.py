"""What every annotation format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass

import shapely
from shapely.geometry.base import BaseGeometry

MAX_BYTES = 200_000_000
MAX_SHAPES = 1_000_000


@dataclass(frozen=True, slots=True)
class Shape:
    geometry_px: BaseGeometry
    """In level-0 pixels from the canvas corner."""
    label: str
    is_hole: bool = False
    name: str = ""


def polygon_through(corners_px: Sequence[Sequence[float]]) -> BaseGeometry:
    """Too few corners give an empty polygon, as a stray click should."""
    return shapely.Polygon(corners_px) if len(corners_px) >= 3 else shapely.Polygon()
