"""The part of a slide that a user has outlined."""

from collections.abc import Sequence
from pathlib import Path

import shapely
from shapely.geometry.base import BaseGeometry

from histoscope.errors import FileError
from histoscope.inputs.annotations import listed, read_shapes, require_classes
from histoscope.inputs.shapes import Shape

_QUPATH_IGNORED = "Ignore*"


def read_region(
    path: Path, *, origin_px: tuple[int, int] = (0, 0), classes: Sequence[str] = (), excluded: Sequence[str] = ()
) -> BaseGeometry:
    """The outlines of `classes`, less their holes and less the outlines of the `excluded` classes.

    With no `classes`, the file must have only one besides the excluded ones: another might mark necrosis.
    """
    outlines = [shape for shape in read_shapes(path, origin_px) if shapely.get_dimensions(shape.geometry_px) == 2]
    labels = {shape.label for shape in outlines}
    left_out = require_classes(path, excluded, labels) | {_QUPATH_IGNORED}
    kept = require_classes(path, classes, labels) or labels - left_out
    if not classes and len({label.casefold() for label in kept}) > 1:
        remedy = "Name those to count in with --region-class, and any to cut out with --exclude-class."
        raise FileError(path, f"its outlines are of several classes: {listed(kept)}", remedy)
    region_px = _area_of(outlines, kept) - _area_of(outlines, left_out)
    if region_px.is_empty:
        raise FileError(path, "it outlines no area to count in", "Draw the region as a polygon or a rectangle.")
    shapely.prepare(region_px)
    return region_px


def _area_of(outlines: Sequence[Shape], labels: set[str]) -> BaseGeometry:
    def union(label: str, *, holes: bool) -> BaseGeometry:
        drawn = [shape.geometry_px for shape in outlines if (shape.label, shape.is_hole) == (label, holes)]
        return shapely.union_all(shapely.make_valid(drawn, method="structure", keep_collapsed=False))

    return shapely.union_all([union(label, holes=False) - union(label, holes=True) for label in sorted(labels)])
