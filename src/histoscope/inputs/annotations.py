"""Reading the shapes of an annotation file of any format."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import shapely

from histoscope.errors import FileError, require_file
from histoscope.geometry import Points
from histoscope.inputs.annotation_xml import read_xml
from histoscope.inputs.geojson import read_geojson
from histoscope.inputs.shapes import MAX_BYTES, MAX_SHAPES, Shape

GEOJSON_SUFFIXES = ".geojson", ".json"
XML_SUFFIXES = ".xml", ".annotations"
_MAX_COORDINATE_PX = 10_000_000


def read_shapes(path: Path, origin_px: tuple[int, int]) -> list[Shape]:
    require_file(path, max_bytes=MAX_BYTES)
    if path.suffix.lower() in GEOJSON_SUFFIXES:
        shapes = read_geojson(path, origin_px)
    elif path.suffix.lower() in XML_SUFFIXES:
        shapes = read_xml(path)
    else:
        remedy = "Give GeoJSON from QuPath, or XML from ASAP, ImageScope or HALO."
        raise FileError(path, "this is not an annotation file of a known kind", remedy)
    if len(shapes) > MAX_SHAPES:
        raise FileError(path, f"the file is over the limit of {MAX_SHAPES:,} shapes", "Export only what is needed.")
    require_on_a_slide(path, shapely.get_coordinates([shape.geometry_px for shape in shapes]))
    return shapes


def require_on_a_slide(path: Path, points_px: Points) -> None:
    if not (np.abs(points_px) <= _MAX_COORDINATE_PX).all():
        cause = f"a coordinate is missing or beyond the limit of {_MAX_COORDINATE_PX:,} pixels"
        raise FileError(path, cause, "Give positions in level-0 pixels.")


def listed(labels: Iterable[str]) -> str:
    names = [repr(label[:40]) for label in sorted(set(labels))]
    return ", ".join(names[:8]) + (" and more" if len(names) > 8 else "")


def require_classes(path: Path, asked: Iterable[str], labels: Iterable[str]) -> set[str]:
    """The labels that the user's class names stand for, whatever their letter case."""
    present = set(labels)
    wanted = {name.casefold() for name in asked}
    if missing := wanted - {label.casefold() for label in present}:
        raise FileError(path, f"it has no class {listed(missing)}", f"Its classes are {listed(present) or 'none'}.")
    return {label for label in present if label.casefold() in wanted}
