"""Reading labelled images into frames, by the same route as a slide that is counted."""

import cv2
import numpy as np

from histoscope.errors import FileError
from histoscope.inputs.labelled_images import LabelledImage
from histoscope.slides.opening import open_slide
from histoscope.training.frames import Frame, Kind
from histoscope.training.networks import UM_PER_PX

_MAX_CROP_UM = 40
_MAX_FRAME_MM2 = 10
_PADDING_LEVEL = 10


def load_frame(image: LabelledImage) -> Frame:
    with open_slide(image.path, scale=image.scale) as slide:
        canvas = slide.canvas
        if image.scale.to_mm2(canvas.width_px * canvas.height_px) > _MAX_FRAME_MM2:
            raise FileError(
                image.path, f"it is over the limit of {_MAX_FRAME_MM2} mm² for training", "Cut it into parts."
            )
        if not canvas.grown(1).contains(np.vstack([image.mitoses_px, image.look_alikes_px])).all():
            raise FileError(image.path, "one of its labels lies outside it", "Give labels in this image's pixels.")
        view = slide.view(image.scale.to_px(UM_PER_PX))
        rgb = view.read(canvas.scaled(1 / view.downsample))
    rgba = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), np.uint8)
    # Crops from the edge of an image come padded with black.
    black = (rgb.max(axis=2) <= _PADDING_LEVEL).view(np.uint8)
    rgba[cv2.dilate(cv2.erode(black, np.ones((3, 3))), np.ones((7, 7))) > 0] = 255, 255, 255, 0
    kind: Kind = "crop" if max(rgb.shape) * UM_PER_PX <= _MAX_CROP_UM else "field"
    return Frame(
        rgba,
        image.mitoses_px / view.downsample,
        image.look_alikes_px / view.downsample,
        f"{image.source}/{image.case}",
        kind if image.fully_annotated else "unlabelled",
    )
