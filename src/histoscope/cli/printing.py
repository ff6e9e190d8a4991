"""Messages and progress, on stderr."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from histoscope.progress import Progress

if TYPE_CHECKING:
    from histoscope import Entry

_LOG_INTERVAL_S = 5.0


def say(message: str) -> None:
    """File names may hold control characters, which a terminal would obey."""
    print("".join(letter if letter.isprintable() else "?" for letter in message), file=sys.stderr)


def say_entry(entry: "Entry", out: Path) -> None:
    from histoscope import Failure
    from histoscope.outputs.pages import area_text, verdict, what_was_searched
    from histoscope.store.mitoses import REPORT_FILE

    record = entry.outcome
    if isinstance(record, Failure):
        say(f"Failed. {record.message}")
        return
    hotspot = record.hotspot
    mitoses = "1 mitosis" if hotspot.count == 1 else f"{hotspot.count} mitoses"
    say(f"{entry.name}: {mitoses} in {area_text(hotspot.area_mm2)} ({hotspot.count_per_mm2:.1f} per mm²)")
    for line in (
        verdict(record),
        what_was_searched(record),
        *record.notes,
        f"Report: {out / entry.name / REPORT_FILE}",
    ):
        say(f"  {line}")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A live bar on a terminal, and a line every few seconds in a log."""
    if not sys.stderr.isatty():
        yield _logged_progress()
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}"),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeRemainingColumn(),
    )
    with rich.Progress(*columns, console=Console(stderr=True, soft_wrap=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)

        def show(activity: str, done: int, total: int) -> None:
            if activity != bar.tasks[0].description:
                bar.reset(task, description=activity)
            bar.update(task, completed=done, total=total)

        yield show


def _logged_progress() -> Progress:
    last_s = time.monotonic()
    last_shown = ""

    def log(activity: str, done: int, total: int) -> None:
        nonlocal last_s, last_shown
        line = f"{activity}: {done / total:.0%}"
        if time.monotonic() - last_s >= _LOG_INTERVAL_S and line != last_shown:
            last_s, last_shown = time.monotonic(), line
            say(line)

    return log
