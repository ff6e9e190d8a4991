"""Turning files and folders into a list of slides."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from histoscope.slides.opening import SLIDE_SUFFIXES, dicom_series
from histoscope.store.mitoses import RECORD_FILE
from histoscope.store.results_folder import source_of


def find_slides(paths: Iterable[Path]) -> list[Path]:
    """Each slide once. A path that leads to no slide stays in the list, so that it fails where users will see it."""
    slides: dict[str, Path] = {}
    for path in paths:
        for slide in (os.path.isdir(path) and list(_slides_in(path))) or [path]:
            series = dicom_series(slide) if slide.suffix.lower() == ".dcm" else None
            slides.setdefault(series or source_of(slide), slide)
    return list(slides.values())


def _slides_in(folder: Path) -> Iterator[Path]:
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=unreadable.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if RECORD_FILE not in files:
            paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
            yield from (path for path in paths if path.suffix.lower() in SLIDE_SUFFIXES)
    yield from (Path(error.filename) for error in unreadable)
