import numpy as np
import pytest
import shapely
from PIL import Image
from support import DATA, drawn_pixels, needs_data

import histoscope
from histoscope.slides.tissue import find_tissue

THUMBNAILS = DATA / "slides/thumbnails"


@pytest.fixture
def left_half_tissue():
    return drawn_pixels((1024, 512), outline_um=shapely.box(-9, -9, 512, 999))


def tissue_share(tmp_path, pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "image.png", compress_level=1)
    return histoscope.inspect_slide(tmp_path / "image.png", um_per_px=0.5).tissue_share


@pytest.mark.parametrize(
    "colour",
    [(243, 243, 243), (0, 0, 0), (232, 226, 238), (120, 120, 120), (20, 140, 110), (25, 55, 150), (215, 30, 50)],
    ids=["glass", "black", "tinted glass", "grey", "green pen", "blue pen", "red pen"],
)
def test_background_and_ink_are_not_tissue(tmp_path, left_half_tissue, colour):
    left_half_tissue[:, 1024:] = colour

    assert tissue_share(tmp_path, left_half_tissue) == pytest.approx(0.5, abs=0.03)


def test_transparent_background_is_glass_whatever_its_colour(tmp_path):
    rgba = np.dstack([drawn_pixels((512, 512)), np.full((1024, 1024), 255)])
    rgba[512:, :, 3] = 0

    assert tissue_share(tmp_path, rgba) == pytest.approx(0.5, abs=0.02)


def test_pale_tissue_is_found(tmp_path, left_half_tissue):
    assert tissue_share(tmp_path, 243 - (243.0 - left_half_tissue) * 0.25) == pytest.approx(0.5, abs=0.02)


def test_tissue_as_dark_as_ink_is_found(tmp_path):
    assert tissue_share(tmp_path, drawn_pixels((512, 512)) * (0.25, 0.15, 0.28)) == 1


def test_image_that_is_all_tissue(tmp_path):
    assert tissue_share(tmp_path, drawn_pixels((512, 512))) == 1


def test_image_that_is_all_glass_fails_rather_than_counting_zero(tmp_path):
    assert tissue_share(tmp_path, np.random.default_rng(0).normal((238, 233, 240), 3, (800, 800, 3))) == 0
    with pytest.raises(histoscope.FileError, match="no H&E-stained tissue"):
        histoscope.count_mitoses(tmp_path / "image.png", um_per_px=0.5)


@needs_data
@pytest.mark.parametrize("name", ["black_pen_no_tissue", "coverslip_edge", "green_pen_fat", "red_pen"])
def test_real_artefacts_are_left_out(name):
    thumbnail = Image.open(THUMBNAILS / f"{name}.jpg")
    artefact = (
        np.asarray(Image.open(THUMBNAILS / f"{name}_artefact_mask.png").convert("L").resize(thumbnail.size)) > 127
    )

    assert find_tissue(np.asarray(thumbnail))[artefact].mean() < 0.15


@needs_data
@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("black_pen_no_tissue", 0, 0),
        ("pale_large", 0.3, 0.42),
        ("pale_small", 0.05, 0.09),
        ("small_tissue_dirt", 0.04, 0.08),
        ("red_pen", 0.45, 0.6),
        ("coverslip_edge", 0.45, 0.62),
    ],
)
def test_real_tissue_is_kept(name, least, most):
    assert least <= histoscope.inspect_slide(THUMBNAILS / f"{name}.jpg").tissue_share <= most
