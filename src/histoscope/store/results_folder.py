"""A folder of results: which slide has which name, and what became of each."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from histoscope.store.files import printable, was_interrupted, write_file
from histoscope.store.mitoses import (
    GEOJSON_FILE,
    MASK_FILE,
    MITOSES_FILE,
    RECORD_FILE,
    REPORT_FILE,
    MitosesRecord,
    Source,
)

SUMMARY_FILE = "summary.csv"
INDEX_FILE = "index.html"
_FAILURES = ".failed"
_MAX_NAME_BYTES = 200


class Failure(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    source: Source
    message: str


@dataclass(frozen=True, slots=True)
class Entry:
    """What became of one input."""

    name: str
    outcome: MitosesRecord | Failure


class ResultsFolder:
    """Holds what earlier runs left too, so that a summary is always of the whole folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._outcomes: dict[str, MitosesRecord | Failure] = {}
        for file in path.glob(f"*/{RECORD_FILE}"):
            self._outcomes[file.parent.name] = _read(file, MitosesRecord)
        for file in path.glob(f"{_FAILURES}/*.json"):
            self._outcomes[file.stem] = _read(file, Failure)
        self._names = {outcome.source: name for name, outcome in self._outcomes.items()}
        self._taken = {name.casefold() for name in (*self._outcomes, SUMMARY_FILE, INDEX_FILE)}

    @property
    def entries(self) -> list[Entry]:
        return [Entry(name, self._outcomes[name]) for name in sorted(self._outcomes, key=str.casefold)]

    def name_for(self, source: Source) -> str:
        """The name that this source had before, or else its stem, numbered if another source has that."""
        if source not in self._names:
            stem = _folder_name(source.stem)
            numbered = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
            self._names[source] = next(name for name in numbered if self._is_free(name))
            self._taken.add(self._names[source].casefold())
        return self._names[source]

    def _is_free(self, name: str) -> bool:
        """A name is not free if results would replace a file of the user's."""
        folder = self.path / name
        is_occupied = any(
            os.path.lexists(folder / file) for file in (MITOSES_FILE, GEOJSON_FILE, MASK_FILE, REPORT_FILE)
        )
        is_users = os.path.isfile(folder) or (is_occupied and not was_interrupted(folder))
        return name.casefold() not in self._taken and not is_users

    def note(self, entry: Entry) -> None:
        """Record an outcome. A failure leaves the files of an earlier success where they are."""
        failure_path = self.path / _FAILURES / f"{entry.name}.json"
        self._outcomes[entry.name] = entry.outcome
        if isinstance(entry.outcome, Failure):
            write_file(failure_path, entry.outcome.model_dump_json())
        else:
            failure_path.unlink(missing_ok=True)


def forget_failures_of_missing_files(path: Path) -> None:
    """A mistyped path would otherwise stay in the summary for ever, and keep the right file from its name."""
    for file in path.glob(f"{_FAILURES}/*.json"):
        if not all(map(os.path.lexists, _read(file, Failure).source.paths)):
            file.unlink(missing_ok=True)


def _folder_name(stem: str) -> str:
    return stem.replace("\\", "_").encode()[:_MAX_NAME_BYTES].decode(errors="ignore").strip(". ") or "slide"


def _read(path: Path, kind: type[MitosesRecord] | type[Failure]) -> MitosesRecord | Failure:
    try:
        return kind.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        message = f"{path.name} is damaged, or from a newer release. Upgrade histoscope, or delete it."
        return Failure(source=Source.of(points=path), message=printable(message))
