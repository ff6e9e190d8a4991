"""Matching detections to annotated mitoses, one to one."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from histoscope.geometry import Points

MATCH_RADIUS_UM = 7.5


@dataclass(frozen=True, slots=True)
class Tally:
    true_hits: int
    false_hits: int
    misses: int

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        rows = [(0, 0, 0), *((tally.true_hits, tally.false_hits, tally.misses) for tally in tallies)]
        return cls(*map(sum, zip(*rows, strict=True)))

    @property
    def precision(self) -> float:
        return self.true_hits / max(self.true_hits + self.false_hits, 1)

    @property
    def recall(self) -> float:
        return self.true_hits / max(self.true_hits + self.misses, 1)

    @property
    def f1(self) -> float:
        return 2 * self.true_hits / max(2 * self.true_hits + self.false_hits + self.misses, 1)


def match(found_px: Points, annotated_px: Points, radius_px: float) -> NDArray[np.bool_]:
    """Which detections are true. In the order given, each takes the nearest free annotation within the radius."""
    is_free = np.ones(len(annotated_px), bool)
    is_true = np.zeros(len(found_px), bool)
    for index, point_px in enumerate(found_px):
        distances_px = np.where(is_free, np.linalg.norm(annotated_px - point_px, axis=1), np.inf)
        if distances_px.min(initial=np.inf) <= radius_px:
            is_free[distances_px.argmin()] = False
            is_true[index] = True
    return is_true
