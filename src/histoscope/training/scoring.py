"""Scoring a finished model on held-out images, exactly as `mitoses count` would run it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from histoscope.evaluation.matching import MATCH_RADIUS_UM, Tally, match
from histoscope.inputs.labelled_images import LabelledImage
from histoscope.mitoses.cascade import Cascade
from histoscope.models.folder import Accuracy
from histoscope.slides.opening import open_slide
from histoscope.slides.survey import survey

_TRIED_LOGITS = np.linspace(-2, 4, 121)
_SMOOTHING_LOGITS = 0.35
_NEGLIGIBLE_F1 = 0.03


@dataclass(frozen=True, slots=True)
class ScoredImage:
    image: LabelledImage
    area_mm2: float
    scores: NDArray[np.float64]
    is_true: NDArray[np.bool_]

    def tally(self, threshold: float) -> Tally:
        hits = self.is_true[self.scores >= threshold]
        true_hits = int(hits.sum())
        return Tally(true_hits, len(hits) - true_hits, len(self.image.mitoses_px) - true_hits)


def score_image(cascade: Cascade, image: LabelledImage) -> ScoredImage:
    with open_slide(image.path, scale=image.scale) as slide:
        tissue = survey(slide, workers=1).tissue
        found = cascade.detect(slide, tissue)
    is_true = match(found.points_px, image.mitoses_px, image.scale.to_px(MATCH_RADIUS_UM))
    return ScoredImage(image, image.scale.to_mm2(tissue.area_px2), found.scores, is_true)


def choose_threshold(validation: Sequence[ScoredImage]) -> float:
    """The strictest score whose F1 is as good as the best, since false hits raise a maximum.

    F1 is averaged over sources and smoothed, because a few figures make a jagged curve.
    """
    thresholds = 1 / (1 + np.exp(-_TRIED_LOGITS))
    f1s = [
        [Tally.total(scored.tally(threshold) for scored in source).f1 for threshold in thresholds]
        for source in _by_source(validation).values()
    ]
    nearness = np.exp(-0.5 * ((_TRIED_LOGITS - _TRIED_LOGITS[:, None]) / _SMOOTHING_LOGITS) ** 2)
    smoothed = nearness @ np.mean(f1s, axis=0) / nearness.sum(axis=1)
    return round(float(thresholds[smoothed >= smoothed.max() - _NEGLIGIBLE_F1].max()), 3)


def measure(
    images: Sequence[ScoredImage], role: Literal["validation", "test"], threshold: float, trained_sources: set[str]
) -> list[Accuracy]:
    rows = []
    for name, source in _by_source(images).items():
        tally = Tally.total(scored.tally(threshold) for scored in source)
        rows.append(
            Accuracy(
                source=name,
                role=role,
                source_in_training=name in trained_sources,
                cases=sorted({scored.image.case for scored in source}),
                area_mm2=round(sum(scored.area_mm2 for scored in source), 3),
                true_hits=tally.true_hits,
                false_hits=tally.false_hits,
                misses=tally.misses,
                precision=round(tally.precision, 3),
                recall=round(tally.recall, 3),
                f1=round(tally.f1, 3),
            )
        )
    return rows


def _by_source(images: Sequence[ScoredImage]) -> dict[str, list[ScoredImage]]:
    names = sorted({scored.image.source for scored in images})
    return {name: [scored for scored in images if scored.image.source == name] for name in names}
