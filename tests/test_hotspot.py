import csv
import gzip
from collections import defaultdict

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data, rows_of, write_geojson, write_points

import histoscope
from histoscope.geometry import BoxPx, Scale
from histoscope.mitoses.hotspot import search_fields
from histoscope.slides.mask import Mask

seeds = st.integers(0, 2**32 - 1)


def hotspot_of(tmp_path, points_px, region=None, **options):
    region_file = region and write_geojson(tmp_path / "region.geojson", ("Tumor", region))
    points_file = write_points(tmp_path / "points.csv", np.reshape(points_px, (-1, 2)))
    return histoscope.find_hotspot(points_file, region=region_file, **{"um_per_px": 1, **options})


def in_field(points, x, y, width, height):
    return ((points >= (x, y)) & (points < (x + width, y + height))).all(axis=1)


def area_inside(hotspot):
    return shapely.make_valid(shapely.MultiPolygon([(ring, []) for ring in hotspot.outline_px]))


@needs_data
def test_maximum_of_every_ccmct_slide(tmp_path):
    points = defaultdict(list)
    with gzip.open(DATA / "ccmct/annotations.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            if row["label"] == "mitosis":
                points[row["slide"]].append((row["x_px"], row["y_px"]))
    expected = {row["slide"]: int(row["max_count"]) for row in rows_of(DATA / "ccmct/expected/max_count.csv")}

    found = {slide: hotspot_of(tmp_path, points[slide], um_per_px=0.2533).hotspot for slide in expected}

    assert len(expected) == 32
    assert {slide: hotspot.count for slide, hotspot in found.items()} == expected
    assert {(hotspot.width_px, hotspot.height_px) for hotspot in found.values()} == {(7017, 5263)}


@given(seeds, st.integers(1, 120), st.sampled_from([0.25, 2, 40]), st.booleans())
def test_maximum_equals_brute_force(tmp_path, seed, count, um_per_px, on_a_lattice):
    random = np.random.default_rng(seed)
    width, height = int(1777.639 / um_per_px), int(1333.229 / um_per_px)
    points = random.uniform(-1, 2, (count, 2)) * (width, height)
    if on_a_lattice:
        points = random.integers(0, 4, (count, 2)) * (width, height) + random.choice([-1, -0.5, 0, 1], (count, 2))

    hotspot = hotspot_of(tmp_path, points, um_per_px=um_per_px).hotspot

    across, down = (
        (along >= along[:, None]) & (along < along[:, None] + side)
        for along, side in zip(points.T, (width, height), strict=True)
    )
    assert hotspot.count == (across.astype(int) @ down.T).max()
    assert hotspot.count == in_field(points, hotspot.x_px, hotspot.y_px, width, height).sum()


@given(seeds, st.integers(0, 400))
def test_maximum_over_valid_fields_equals_brute_force_at_every_pixel(seed, count):
    random = np.random.default_rng(seed)
    cell_px, width, height = 5, 200, 150
    cells = np.ones((90, 110), bool)
    for x, y, side in random.integers((45, 0, 1), (110, 90, 25), (6, 3)):
        cells[y : y + side, x : x + side] = False
    points = random.integers(0, (550, 450), (count, 2))

    hotspot = search_fields(points + 1000.0, Mask(cells, BoxPx(1000, 1000, 550, 450)), Scale(10), 3).hotspot

    def sums(image, box_height, box_width):
        totals = np.pad(image.cumsum(0).cumsum(1), [(1, 0), (1, 0)])
        rows = totals[box_height:] - totals[:-box_height]
        return rows[:, box_width:] - rows[:, :-box_width]

    counts = sums(np.histogram2d(*points.T[::-1], (450, 550), [(0, 450), (0, 550)])[0], height, width)
    ys, xs = (np.round(np.arange(side) / cell_px).astype(int) for side in counts.shape)
    valid = (sums(cells, 30, 40) >= 0.95 * 1200)[np.ix_(ys, xs)]
    assert hotspot.count == counts[valid].max() == counts[hotspot.y_px - 1000, hotspot.x_px - 1000]
    assert valid[hotspot.y_px - 1000, hotspot.x_px - 1000]


@given(seeds, st.integers(0, 60))
def test_grown_field_equals_the_best_of_every_centre(seed, count):
    random = np.random.default_rng(seed)
    cells = np.zeros((40, 150), bool)
    cells[3:9], cells[20:24, 30:120], cells[9:40, 70:73] = True, True, True
    centres = np.argwhere(cells)[:, ::-1] + 0.5
    points = random.choice(centres, count) + random.uniform(-0.5, 0.5, (count, 2))

    search = search_fields(points * 10, Mask(cells, BoxPx(0, 0, 1500, 400)), Scale(10), 2.995)

    radii = np.sort(np.linalg.norm(centres - centres[:, None], axis=2), axis=1)[:, 299]
    best = (np.linalg.norm(points - centres[:, None], axis=2) <= radii[:, None]).sum(axis=1).max()
    assert (search.hotspot.shape, search.hotspot.count) == ("grown", best)


@pytest.mark.parametrize(("second", "count"), [((1776, 0), 2), ((1777, 0), 1), ((0, 1332), 2), ((0, 1333), 1)])
def test_field_excludes_its_right_and_bottom_edges(tmp_path, second, count):
    assert hotspot_of(tmp_path, [(0, 0), second]).hotspot.count == count


def test_another_area(tmp_path):
    hotspot = hotspot_of(tmp_path, [(0, 0), (3999, 2999), (9000, 0)], area_mm2=12).hotspot

    assert (hotspot.width_px, hotspot.height_px, hotspot.count) == (4000, 3000, 2)


def test_no_points_give_a_count_of_zero(tmp_path):
    assert hotspot_of(tmp_path, []).hotspot.count == 0


def test_median_is_over_all_valid_fields(tmp_path):
    lattice = np.mgrid[100:8000:200, 100:6000:200].reshape(2, -1).T
    cluster = np.random.default_rng(0).uniform(100, 300, (50, 2))

    result = hotspot_of(tmp_path, np.vstack([lattice, cluster]), area_mm2=3)

    assert (result.fields.median_count, result.hotspot.count) in [(70, 130), (80, 130)]


def test_region_leaves_out_its_holes_and_all_beyond(tmp_path):
    region = shapely.box(0, 0, 4000, 3000) - shapely.box(1000, 1000, 1100, 1100)
    in_hole, outside, inside = [(1050, 1050)] * 5, [(4010, 100)] * 5, [(1200, 1200), (1300, 1300)]

    result = hotspot_of(tmp_path, in_hole + outside + inside, region)

    assert (result.mitoses, result.hotspot.count, result.searched) == (2, 2, "region")
    assert result.tissue_mm2 == pytest.approx(11.99, abs=0.003)


def test_cluster_where_no_field_is_valid_is_pointed_out(tmp_path):
    region = shapely.box(0, 0, 2000, 2000) | shapely.box(6000, 0, 6300, 2000)

    result = hotspot_of(tmp_path, [(500, 500), (6100, 100), (6100, 200), (6100, 300)], region)

    assert (result.hotspot.count, result.fields.unreached_mitoses) == (1, 3)
    assert "too narrow" in result.notes[0]


def test_needle_biopsy_gets_a_grown_field_of_the_full_area(tmp_path):
    core = shapely.LineString([(0, 0), (9000, 9000)]).buffer(300)
    cluster = [(along, along) for along in range(5000, 7500, 500)]

    hotspot = hotspot_of(tmp_path, [(100, 100), *cluster], core).hotspot

    assert (hotspot.shape, hotspot.count, hotspot.area_mm2) == ("grown", 5, 2.37)
    assert area_inside(hotspot).area == pytest.approx(2.37e6, rel=0.005)
    assert shapely.intersects_xy(area_inside(hotspot), cluster).all()


def test_less_tissue_than_a_field_is_counted_whole(tmp_path):
    pieces = shapely.box(0, 0, 1000, 500) | shapely.box(8000, 0, 9000, 1000)

    hotspot = hotspot_of(tmp_path, [(10, 10), (8500, 900)], pieces).hotspot

    assert (hotspot.shape, hotspot.count) == ("all_tissue", 2)
    assert hotspot.area_mm2 == pytest.approx(1.5, rel=0.01)


@pytest.mark.parametrize(
    ("scheme", "count", "score", "says"),
    [
        ("kiupel", 6, "under 7", "does not mean low grade"),
        ("kiupel", 7, "7 or more", "If review confirms"),
        *[("nottingham", count, score, "needs review") for count, score in zip([8, 9, 17, 18], "1223", strict=True)],
    ],
)
def test_scores_change_at_the_cut_offs(tmp_path, scheme, count, score, says):
    grading = hotspot_of(tmp_path, [(x, 0) for x in range(count)], scheme=scheme).grading

    assert (grading.provisional_score, grading.reviewed) == (score, False)
    assert says in grading.statement
    assert "median field" in grading.statement


@pytest.mark.parametrize(
    ("scheme", "count", "score"),
    [("kiupel", 6, None), ("kiupel", 7, "7 or more"), ("nottingham", 17, None), ("nottingham", 18, "3")],
)
def test_too_little_tissue_gives_only_a_score_that_more_could_not_change(tmp_path, scheme, count, score):
    result = hotspot_of(tmp_path, [(x, 9) for x in range(count)], shapely.box(0, 0, 1000, 1000), scheme=scheme)

    assert result.grading.provisional_score == score


def test_no_score_without_a_scheme_or_on_another_area(tmp_path):
    points = [(x, 0) for x in range(30)]

    assert hotspot_of(tmp_path, points).grading is None
    assert hotspot_of(tmp_path, points, scheme="kiupel", area_mm2=2).grading.provisional_score is None
    assert hotspot_of(tmp_path, points, scheme="Kiupel", area_mm2=2.37).grading.provisional_score == "7 or more"


def test_slide_limits_the_field_and_gives_the_scale(tmp_path, slide):
    result = histoscope.find_hotspot(write_points(tmp_path / "p.csv", [(4390, 3190), (4000, 3000)]), slide=slide)

    assert (result.um_per_px, result.hotspot.count, len(result.illustrations.figures)) == (0.5, 2, 2)
    assert (result.hotspot.x_px + result.hotspot.width_px, result.hotspot.y_px + result.hotspot.height_px) == (
        4400,
        3200,
    )


def test_points_of_another_slide_are_refused(tmp_path, slide):
    with pytest.raises(histoscope.FileError, match="outside the slide"):
        histoscope.find_hotspot(write_points(tmp_path / "p.csv", [(9000, 10)]), slide=slide)
