"""Count mitoses on H&E whole slides."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from histoscope.api.count import count_mitoses, count_slides
    from histoscope.api.demo import run_demo
    from histoscope.api.hotspot import find_hotspot, save_hotspot
    from histoscope.api.inspection import SlideFacts, inspect_slide
    from histoscope.api.mitotic_count import MitoticCount
    from histoscope.api.train import train_mitoses
    from histoscope.errors import FileError, HistoscopeError, OptionError
    from histoscope.store.results_folder import Entry, Failure

__all__ = [
    "Entry",
    "Failure",
    "FileError",
    "HistoscopeError",
    "MitoticCount",
    "OptionError",
    "SlideFacts",
    "count_mitoses",
    "count_slides",
    "find_hotspot",
    "inspect_slide",
    "run_demo",
    "save_hotspot",
    "train_mitoses",
]

# Imported on first use, so that `histoscope --help` loads no library for images or networks.
_NAMES_BY_MODULE = {
    "api.count": ("count_mitoses", "count_slides"),
    "api.demo": ("run_demo",),
    "api.hotspot": ("find_hotspot", "save_hotspot"),
    "api.inspection": ("SlideFacts", "inspect_slide"),
    "api.mitotic_count": ("MitoticCount",),
    "api.train": ("train_mitoses",),
    "errors": ("FileError", "HistoscopeError", "OptionError"),
    "store.results_folder": ("Entry", "Failure"),
}


def __getattr__(name: str) -> object:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
