"""GeoJSON, as QuPath writes it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import shapely.geometry
from shapely.geometry.base import BaseGeometry

from histoscope.errors import FileError
from histoscope.inputs.shapes import Shape

HOTSPOT_CLASS = "Hot spot"


def read_geojson(path: Path, origin_px: tuple[int, int]) -> list[Shape]:
    """QuPath counts from the corner of the scanned area, which `origin_px` locates on the canvas."""
    try:
        features = list(_features(json.loads(path.read_bytes())))
        geometries = [shapely.geometry.shape(feature.get("geometry", feature)) for feature in features]
        moved = shapely.transform(np.array(geometries, object), lambda points_px: points_px + origin_px)
        return [
            _shape(geometry, feature.get("properties") or {}) for geometry, feature in zip(moved, features, strict=True)
        ]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, shapely.errors.ShapelyError) as error:
        cause = f"this is not valid GeoJSON ({str(error)[:80]})"
        raise FileError(path, cause, "Export it again; in QuPath, File > Export objects as GeoJSON.") from error


def _features(content: Any) -> Iterator[dict[str, Any]]:
    for feature in content if isinstance(content, list) else content.get("features", [content]):
        if feature.get("geometry", feature) is not None:
            yield feature


def _shape(geometry: BaseGeometry, properties: dict[str, Any]) -> Shape:
    classification = properties.get("classification") or properties.get("class") or properties.get("label") or ""
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", []))
    return Shape(geometry, str(classification).strip(), name=str(properties.get("name") or "").strip())
