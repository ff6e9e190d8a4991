"""One row per slide, for spreadsheets and for people."""

from histoscope.outputs.pages import render, verdict, what_was_searched
from histoscope.store.files import csv_text, write_file
from histoscope.store.mitoses import REPORT_FILE, MitosesRecord
from histoscope.store.results_folder import INDEX_FILE, SUMMARY_FILE, Entry, Failure, ResultsFolder

_COLUMNS = (
    *("slide", "status", "message", "count", "area_mm2", "count_per_mm2", "median_count", "scheme"),
    *("provisional_score", "reviewed", "field_shape", "mitoses", "tissue_mm2", "searched", "um_per_px", "source"),
)
# Excel on Windows would garble these.
_PLAIN_UNITS = str.maketrans("²\N{MICRO SIGN}", "2u")


def write_summary(folder: ResultsFolder) -> None:
    entries = folder.entries
    rows = ([row.get(column) for column in _COLUMNS] for row in map(_row, entries))
    write_file(folder.path / SUMMARY_FILE, csv_text(_COLUMNS, rows))
    write_file(folder.path / INDEX_FILE, render("index.html", entries=entries, report_file=REPORT_FILE))


def _row(entry: Entry) -> dict[str, object]:
    record = entry.outcome
    row = {"status": "failed", "message": record.message} if isinstance(record, Failure) else _figures(record)
    message = str(row["message"]).translate(_PLAIN_UNITS)
    return {**row, "slide": entry.name, "message": message, "source": record.source.counted_path}


def _figures(record: MitosesRecord) -> dict[str, object]:
    return {
        "status": "ok",
        "message": " ".join([verdict(record), what_was_searched(record), *record.notes]),
        "count": record.hotspot.count,
        "area_mm2": round(record.hotspot.area_mm2, 4),
        "count_per_mm2": round(record.hotspot.count_per_mm2, 2),
        "median_count": record.fields.median_count,
        "scheme": record.grading and record.grading.scheme,
        "provisional_score": record.grading and record.grading.provisional_score,
        "reviewed": "false",
        "field_shape": record.hotspot.shape,
        "mitoses": record.mitoses,
        "tissue_mm2": record.tissue_mm2 and round(record.tissue_mm2, 4),
        "searched": record.searched,
        "um_per_px": record.um_per_px,
    }
