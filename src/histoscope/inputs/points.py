"""Anyone's mitoses, from a table or an annotation file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
import shapely
from numpy.typing import NDArray

from histoscope.errors import FileError
from histoscope.geometry import Points, Scale
from histoscope.inputs import annotations
from histoscope.inputs.annotations import listed
from histoscope.inputs.tables import Table, read_table

_HEADINGS = {
    **{f"{axis}_px": [axis, f"{axis} pixels", f"centre {axis}", f"center {axis}", f"centroid {axis}"] for axis in "xy"},
    **{f"{axis}_um": [] for axis in "xy"},
    **{f"qupath_{axis}_px": [f"Centroid {axis} px"] for axis in "xy"},
    **{f"qupath_{axis}_um": [f"Centroid {axis} um"] for axis in "xy"},
    "label": ["classification", "class", "category"],
    "slide": ["image", "file", "filename"],
}
_POSITIONS = [(f"{frame}x_{unit}", f"{frame}y_{unit}") for frame in ("", "qupath_") for unit in ("px", "um")]
_MAX_CELL_UM = 60
_MITOSIS = re.compile(r"mitos|mitot", re.IGNORECASE)
_NEGATION = re.compile(r"(?<![a-z])(no|not|non\w*)(?![a-z])|notmito|like|neg|false|reject|miss|mimic", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class MarkedPoints:
    points_px: Points
    left_out: dict[str, int]
    """The number of points in each class that was not taken for mitoses."""


def read_points(
    path: Path,
    scale: Scale,
    *,
    origin_px: tuple[int, int] = (0, 0),
    classes: Sequence[str] = (),
    slide: Path | None = None,
) -> MarkedPoints:
    """Read the points of `classes`. By default: the classes named for mitosis, or the only class there is."""
    if path.suffix.lower() in annotations.GEOJSON_SUFFIXES + annotations.XML_SUFFIXES:
        points_px, labels = _from_shapes(path, scale, origin_px)
    else:
        points_px, labels = _from_table(path, scale, origin_px, slide)
    taken = annotations.require_classes(path, classes, labels) or _mitosis_classes(path, set(labels))
    is_taken = np.array([label in taken for label in labels], bool)
    return MarkedPoints(points_px[is_taken], dict(Counter(label for label in labels if label not in taken)))


def _mitosis_classes(path: Path, labels: set[str]) -> set[str]:
    possible = {label for label in labels if not _NEGATION.search(normalize("NFKC", label))}
    named = {label for label in possible if _MITOSIS.search(normalize("NFKC", label))}
    if len({label.casefold() for label in possible}) <= 1 and len(possible) == len(labels):
        return possible
    if named and "" not in labels:
        return named
    remedy = 'Name the classes to count with --class; --class "" stands for points without one.'
    raise FileError(path, f"it is unclear which of its classes are mitoses: {listed(labels)}", remedy)


def _from_shapes(path: Path, scale: Scale, origin_px: tuple[int, int]) -> tuple[Points, list[str]]:
    """A point marks a figure, and so does an outline no larger than a cell."""
    shapes = [shape for shape in annotations.read_shapes(path, origin_px) if not shape.is_hole]
    marks = np.array([shape.geometry_px for shape in shapes], object)
    left, top, right, bottom = shapely.bounds(marks).T
    is_cell = (shapely.get_dimensions(marks) == 2) & (np.fmax(right - left, bottom - top) <= scale.to_px(_MAX_CELL_UM))
    marks[is_cell] = shapely.centroid(marks[is_cell])
    marks[shapely.get_dimensions(marks) != 0] = None
    points_px, owners = shapely.get_coordinates(marks, return_index=True)
    if shapes and not len(points_px):
        raise FileError(path, "it has no points, and no outlines as small as a cell", "Pass a region with --region.")
    return points_px, [shapes[owner].label for owner in owners]


def _from_table(path: Path, scale: Scale, origin_px: tuple[int, int], slide: Path | None) -> tuple[Points, list[str]]:
    table = read_table(path, _HEADINGS, required=_POSITIONS)
    x_name, y_name = next(names for names in _POSITIONS if set(names) <= table.columns.keys())
    points_px = table.numbers(x_name, y_name) / (scale.um_per_px if x_name.endswith("um") else 1)
    points_px += origin_px if x_name.startswith("qupath") else 0
    annotations.require_on_a_slide(path, points_px)
    rows = _rows_of_one_slide(table, slide)
    labels = table.texts("label")
    return points_px[rows], [labels[row] for row in rows]


def _rows_of_one_slide(table: Table, slide: Path | None) -> NDArray[np.intp]:
    names = table.texts("slide")
    if len(set(names) - {""}) <= 1:
        return np.arange(len(names))
    rows = np.flatnonzero([slide is not None and slide.stem in (name, Path(name).stem) for name in names])
    if not len(rows) or "" in names:
        remedy = "Save one file for each slide, or name the slide in every row and pass one of them with --slide."
        raise FileError(table.path, f"it holds the points of several slides: {listed(names)}", remedy)
    return rows
