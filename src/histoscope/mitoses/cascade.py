"""The fast estimator: a tiny screener looks at all tissue, and a classifier at what it proposes."""

import math

import numpy as np
from numpy.typing import NDArray

from histoscope.errors import FileError
from histoscope.geometry import BoxPx, Pixels, Points, Scale
from histoscope.mitoses.candidates import find_candidates, screener_margin_px
from histoscope.mitoses.detections import Detections
from histoscope.models.folder import Model
from histoscope.models.runtime import Graph
from histoscope.progress import Progress, silent
from histoscope.slides.mask import Mask
from histoscope.slides.slide import Slide
from histoscope.slides.stream import blocks_covering, map_blocks

BLOCK_PX = 512
# The two halves of an anaphase are one figure.
_SAME_FIGURE_UM = 10.0
# What the edge of a scan leaves of a resting nucleus looks like a metaphase plate.
_EDGE_UM = 2.0
_COARSEST_OVER_MODEL = 1.3
_CROPS_AT_ONCE = 2


class Cascade:
    def __init__(self, model: Model, *, workers: int) -> None:
        self._workers = workers
        description = self._description = model.description
        self._screener_margin_px = screener_margin_px(description.screener.window_px, description.screener_stride_px)
        window_px = description.classifier.window_px
        self._margin_px = max(self._screener_margin_px, window_px // 2 + description.screener_stride_px)
        screened_px = BLOCK_PX + 2 * self._screener_margin_px
        self._screener = Graph(model.graphs[description.screener.file], (1, screened_px, screened_px))
        self._classifier = Graph(model.graphs[description.classifier.file], (_CROPS_AT_ONCE, window_px, window_px))

    def require_fine_enough(self, slide: Slide) -> Scale:
        scale = slide.require_scale()
        coarsest_um_per_px = _COARSEST_OVER_MODEL * self._description.um_per_px
        if scale.um_per_px > coarsest_um_per_px:
            raise FileError(
                slide.path,
                f"{scale.um_per_px:.4g} µm per pixel is too coarse to see mitoses; the limit is {coarsest_um_per_px:g}",
                "Use a scan at 20x or 40x. If this scale is wrong, pass the true one, for example --um-per-px 0.25.",
            )
        return scale

    def detect(self, slide: Slide, tissue: Mask, progress: Progress = silent) -> Detections:
        """Every mitosis and near miss in the tissue, best first, at whole level-0 pixels."""
        scale = self.require_fine_enough(slide)
        view = slide.view(scale.to_px(self._description.um_per_px))
        blocks = blocks_covering(tissue.bounds.scaled(1 / view.downsample), BLOCK_PX)
        reach_px = self._description.screener_stride_px
        blocks = [block for block in blocks if tissue.under(block.grown(reach_px).scaled(view.downsample)).any()]
        found = []
        for part in map_blocks(self._detect_in_block, view, blocks, workers=self._workers, margin_px=self._margin_px):
            found.append(part)
            progress("Finding mitoses", len(found), len(blocks))
        in_view = Detections.joined(found)
        detections = Detections(np.floor(in_view.points_px * view.downsample), in_view.scores)
        judged = slide.bounds.grown(-round(scale.to_px(_EDGE_UM))).contains(detections.points_px)
        return detections[judged & tissue.covers(detections.points_px)].merged(scale.to_px(_SAME_FIGURE_UM))

    def _detect_in_block(self, block: BoxPx, pixels: Pixels) -> Detections:
        thresholds = self._description.thresholds
        read, screened = block.grown(self._margin_px), block.grown(self._screener_margin_px)
        points_px, screener_logits = find_candidates(
            self._screener(pixels[screened.slices_in(read)][None])[0],
            window_px=self._description.screener.window_px,
            stride_px=self._description.screener_stride_px,
            min_logit=thresholds.candidate_logit,
        )
        points_px += self._margin_px - self._screener_margin_px
        crops = _cut(pixels, points_px, self._description.classifier.window_px)
        weight = thresholds.screener_weight
        judged = self._classify(crops)
        # A second, mirrored look steadies the score, and is spent only on the few that might count.
        likely = weight * screener_logits + (1 - weight) * judged >= thresholds.second_look_logit
        judged[likely] = (judged[likely] + self._classify(crops[likely, ::-1, ::-1].swapaxes(1, 2))) / 2
        logits = weight * screener_logits + (1 - weight) * judged
        detections = Detections(points_px + np.array([read.x_px, read.y_px]), (1 / (1 + np.exp(-logits))).round(4))
        return detections[detections.scores >= thresholds.near_miss]

    def _classify(self, crops: Pixels) -> NDArray[np.float64]:
        batches = np.resize(crops, (math.ceil(len(crops) / _CROPS_AT_ONCE), _CROPS_AT_ONCE, *crops.shape[1:]))
        return np.array([self._classifier(batch) for batch in batches], np.float64).ravel()[: len(crops)]


def _cut(pixels: Pixels, centres_px: Points, side_px: int) -> Pixels:
    corners_px = np.floor(centres_px - side_px / 2 + 0.5).astype(int).tolist()
    crops = [pixels[y_px : y_px + side_px, x_px : x_px + side_px] for x_px, y_px in corners_px]
    return np.array(crops, np.uint8).reshape(-1, side_px, side_px, 3)
