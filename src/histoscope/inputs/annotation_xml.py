"""The XML of ASAP, ImageScope and HALO."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml import ElementTree
from shapely.geometry.base import BaseGeometry

from histoscope.errors import FileError
from histoscope.inputs.shapes import Shape, polygon_through

# ImageScope numbers its types, and HALO names them.
_ELLIPSES = {"2", "Ellipse"}
_ARROW = "3"
_MEASUREMENTS = {"4", "Ruler", "Measurement"}


def read_xml(path: Path) -> list[Shape]:
    try:
        root = ElementTree.fromstring(path.read_bytes())
        if root.tag == "ASAP_Annotations":
            return list(_asap_shapes(root))
        if root.tag == "Annotations":
            return list(_layered_shapes(root))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FileError(path, f"this is not valid annotation XML ({str(error)[:80]})", "Export it again.") from error
    raise FileError(path, "this XML is not from ASAP, ImageScope or HALO", "Export the shapes as GeoJSON.")


def _asap_shapes(root: Element) -> Iterator[Shape]:
    for annotation in root.iterfind("Annotations/Annotation"):
        vertices = sorted(annotation.iterfind("Coordinates/Coordinate"), key=lambda vertex: int(vertex.get("Order", 0)))
        corners_px = [_position_px(vertex) for vertex in vertices]
        group = annotation.get("PartOfGroup", "").strip()
        label, kind = "" if group == "None" else group, annotation.get("Type")
        if kind == "PointSet":
            yield Shape(shapely.MultiPoint(corners_px), label)
        elif kind == "Dot" and corners_px:
            yield Shape(shapely.Point(np.mean(corners_px, axis=0)), label)
        elif kind not in _MEASUREMENTS:
            yield Shape(polygon_through(corners_px), label)


def _layered_shapes(root: Element) -> Iterator[Shape]:
    for layer in root.iterfind("Annotation"):
        for region in layer.iterfind("Regions/Region"):
            if region.get("Type") not in _MEASUREMENTS:
                corners_px = [_position_px(vertex) for vertex in region.iterfind("Vertices/*")]
                geometry = _layered_geometry(corners_px, region.get("Type"))
                yield Shape(geometry, layer.get("Name", "").strip(), is_hole=region.get("NegativeROA") == "1")


def _layered_geometry(corners_px: list[tuple[float, float]], kind: str | None) -> BaseGeometry:
    if len(corners_px) == 1:
        return shapely.Point(corners_px[0])
    if kind == _ARROW:
        return shapely.LineString(corners_px)
    if len(corners_px) != 2:
        return polygon_through(corners_px)
    first, second = np.array(corners_px)
    unit = shapely.Point(0, 0).buffer(1, quad_segs=32) if kind in _ELLIPSES else shapely.box(-1, -1, 1, 1)
    return shapely.transform(unit, lambda points: (first + second + points * (second - first)) / 2)


def _position_px(vertex: Element) -> tuple[float, float]:
    # These programs write numbers in the computer's locale, and never group thousands.
    return float(vertex.attrib["X"].replace(",", ".")), float(vertex.attrib["Y"].replace(",", "."))
