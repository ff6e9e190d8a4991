import shutil
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
import tifffile
from support import DATA, drawn_pixels, drawn_slide, needs_data, rows_of, run, write_points

import histoscope


@pytest.fixture
def small(tmp_path):
    return drawn_slide(tmp_path / "good.tif", (600, 600), [(100, 100)])


def summary(out):
    return {row["slide"]: row for row in rows_of(out / "summary.csv")}


def test_bad_files_fail_alone_with_their_causes(tmp_path, small):
    content = small.read_bytes()
    files = {"empty.svs": b"", "text.svs": b"notes", "cut.tif": content[: len(content) // 2], "stub.tif": content[:12]}
    for name, damaged in files.items():
        (tmp_path / name).write_bytes(damaged)
    (tmp_path / "folder").mkdir()
    paths = [tmp_path / name for name in (*files, "missing.svs", "folder")]

    done = run("mitoses", "count", *paths, small, "--out", tmp_path / "out")

    rows = summary(tmp_path / "out")
    assert done.returncode == 1
    assert (rows["good"]["status"], rows["good"]["count"]) == ("ok", "1")
    causes = "is empty", "not a slide", "truncated", "truncated", "no such file", "no slides"
    for path, cause in zip(paths, causes, strict=True):
        assert (rows[path.stem]["status"], rows[path.stem]["count"]) == ("failed", "")
        assert rows[path.stem]["message"].startswith(path.name)
        assert cause in rows[path.stem]["message"]
        assert not (tmp_path / "out" / path.stem).exists()


@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_unreadable_tile_fails_the_slide(tmp_path, small, compression):
    if compression == "zlib":
        tifffile.imwrite(small, drawn_pixels((600, 600)), tile=(256, 256), compression="zlib")
    with tifffile.TiffFile(small) as tiff:
        offset, size = tiff.pages[0].dataoffsets[6], tiff.pages[0].databytecounts[6]
    with small.open("r+b") as file:
        file.seek(offset + size // 2)
        file.write(bytes(size - size // 2))

    with pytest.raises(histoscope.FileError, match="damaged near x"):
        histoscope.count_mitoses(small, um_per_px=0.5)


def test_tile_lost_from_under_the_pyramid_fails_the_slide(small):
    with tifffile.TiffFile(small, mode="r+b") as tiff:
        sizes = np.array(tiff.pages[0].databytecounts)
        sizes[6] = 0
        tiff.pages[0].tags["TileByteCounts"].overwrite(sizes.tolist())

    with pytest.raises(histoscope.FileError, match="x = 256, y = 256 has lost its tissue"):
        histoscope.count_mitoses(small)


def test_tile_lost_from_the_overview_costs_no_tissue(small):
    with tifffile.TiffFile(small, mode="r+b") as tiff:
        tiff.pages[1].tags["TileByteCounts"].overwrite([0, *tiff.pages[1].databytecounts[1:]])

    result = histoscope.count_mitoses(small)

    assert (result.mitoses, result.tissue_mm2) == (1, pytest.approx(0.36))


def test_jpeg_with_a_damaged_middle_is_refused(tmp_path):
    content = bytearray(simplejpeg.encode_jpeg(drawn_pixels((300, 300))))
    content[9000:30_000] = bytes(21_000)
    (tmp_path / "photo.jpg").write_bytes(content)

    with pytest.raises(histoscope.FileError, match="damaged"):
        histoscope.count_mitoses(tmp_path / "photo.jpg", um_per_px=0.5)


def test_mirax_without_its_folder_is_not_taken_for_its_preview(tmp_path):
    (tmp_path / "case.mrxs").write_bytes(simplejpeg.encode_jpeg(drawn_pixels((99, 99))))

    with pytest.raises(histoscope.FileError, match="data folder is missing"):
        histoscope.count_mitoses(tmp_path / "case.mrxs", um_per_px=0.5)


def test_further_images_in_a_tiff_are_pointed_out(tmp_path):
    tifffile.imwrite(tmp_path / "two.tif", np.array([drawn_pixels((99, 99))] * 2), photometric="rgb")

    assert "holds 2 images" in histoscope.count_mitoses(tmp_path / "two.tif", um_per_px=0.5).notes[0]


def test_one_table_gives_each_slide_its_own_result_and_is_never_overwritten(tmp_path, small, slide):
    table = tmp_path / "good/mitoses.csv"
    table.parent.mkdir()
    table.write_text(content := "slide,x,y\ngood,1,1\ngood,2,2\ncase,3,3\n")

    for path in (small, slide):
        histoscope.save_hotspot(table, slide=path, out=tmp_path)

    assert {name: row["count"] for name, row in summary(tmp_path).items()} == {"good-2": "2", "case": "1"}
    assert table.read_text() == content


def test_slides_of_one_name_stay_apart_within_and_across_runs(tmp_path, small):
    for folder in "abc":
        (tmp_path / folder).mkdir()
        shutil.copy(small, tmp_path / folder / ("Case.tif" if folder == "b" else "case.tif"))

    for folders in ("ab", "c", "ba"):
        histoscope.count_slides([tmp_path / folder for folder in folders], out=tmp_path / "out")

    folders = {name: Path(row["source"]).parent.name for name, row in summary(tmp_path / "out").items()}
    assert folders == {"case": "a", "Case-2": "b", "case-3": "c"}


def test_results_inside_the_input_folder_are_not_taken_for_slides(tmp_path, small):
    for _ in range(2):
        entries = histoscope.count_slides(tmp_path, out=tmp_path / "out")

    assert [entry.name for entry in entries] == ["good"]


def test_failed_rerun_keeps_the_earlier_result_and_a_good_one_clears_the_failure(tmp_path, small):
    out = tmp_path / "out"
    histoscope.count_slides(small, out=out)
    before = (out / "good/mitoses.json").read_bytes()

    histoscope.count_slides(small, out=out, um_per_px=4)
    assert (summary(out)["good"]["status"], (out / "good/mitoses.json").read_bytes()) == ("failed", before)

    histoscope.count_slides(small, out=out)
    assert summary(out)["good"]["status"] == "ok"


def test_mistyped_path_is_forgotten_by_the_next_run(tmp_path, small):
    for path in (tmp_path / "wrong" / small.name, small):
        histoscope.count_slides(path, out=tmp_path / "out")

    assert {name: row["status"] for name, row in summary(tmp_path / "out").items()} == {"good": "ok"}


def test_names_stay_text_in_the_summary(tmp_path, small):
    histoscope.count_slides(small.rename(tmp_path / "=1+1 é.tif"), out=tmp_path / "out")

    assert list(summary(tmp_path / "out")) == ["'=1+1 é"]


@needs_data
def test_dicom_series_and_mirax_folder_are_one_slide_each(tmp_path):
    entries = histoscope.count_slides(DATA / "slides/converted", out=tmp_path)

    counted = {entry.name for entry in entries if not isinstance(entry.outcome, histoscope.Failure)}
    assert counted == {"level0", "cmu_offset", "cmu_crop", "cmu_subifd.ome"}
    assert len(entries) == 5


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--um-per-px", "1", "--scheme", "patnaik"], "kiupel, nottingham"),
        (["--um-per-px", "1", "--area-mm2", "0"], "--area-mm2"),
        (["--um-per-px", "nan"], "--um-per-px"),
        ([], "--um-per-px"),
    ],
)
def test_wrong_usage_exits_with_2_and_writes_nothing(tmp_path, options, says):
    done = run("mitoses", "hotspot", write_points(tmp_path / "p.csv", [(1, 1)]), "--out", tmp_path / "out", *options)

    assert (done.returncode, says in done.stderr, (tmp_path / "out").exists()) == (2, True, False)


def test_output_folder_that_cannot_be_made_is_named(tmp_path, small):
    done = run("mitoses", "count", small, "--out", small / "out")

    assert (done.returncode, "cannot be written" in done.stderr) == (1, True)


def test_results_of_format_1_still_open(tmp_path, small):
    out = shutil.copytree(Path(__file__).parent / "stored/format_1", tmp_path / "out")

    histoscope.count_slides(small, out=out)

    assert {name: row["status"] for name, row in summary(out).items()} == {"drawn_slide": "ok", "good": "ok"}
