import io
import math

import jax.numpy as jnp
import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pytest
import torch
from matplotlib.figure import Figure
from support import stored

import steplog

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
GREY = PIXELS[:, :, 0]
IMAGES = {
    "HWC uint8": (PIXELS, PIXELS),
    "CHW uint8": (PIXELS.transpose(2, 0, 1), PIXELS),
    "HW uint8": (GREY, GREY),
    "HW1": (GREY[:, :, None], GREY),
    "HWC float": (PIXELS / 255, PIXELS),
    "HWC int64": (PIXELS.astype(np.int64), PIXELS),
    "RGBA": (np.dstack([PIXELS, GREY]), np.dstack([PIXELS, GREY])),
    "CHW tensor": (torch.tensor(PIXELS / 255, requires_grad=True).permute(2, 0, 1), PIXELS),
    "batch of one": (torch.tensor(GREY)[None, None], GREY),
    "bf16": (torch.tensor([[0, 1]], dtype=torch.bfloat16), [[0, 255]]),
    "jax": (jnp.array(PIXELS), PIXELS),
    "mask": (np.array([[True, False]]), [[255, 0]]),
    "stretched": (np.array([[-1, -0.6, 1]]), [[0, 51, 255]]),
    "overshoot": (np.array([[-0.02, 0.2, 0.6, 1.03]]), [[0, 51, 153, 255]]),
    "integer overshoot": (np.array([[-3, 100, 260]]), [[0, 100, 255]]),
    "all just over": (np.array([[1.01, 1.01]]), [[255, 255]]),
    "faint around 0": (np.array([[-0.05, -0.03, 0.05]]), [[0, 51, 255]]),
    "non-finite": (np.array([[math.nan, math.inf, 0.2]]), [[0, 255, 51]]),
    "PIL": (PIL.Image.fromarray(PIXELS), PIXELS),
    "PIL CMYK": (PIL.Image.fromarray(PIXELS).convert("CMYK"), PIXELS),
}


@pytest.fixture
def round_trip(start):
    def log_and_load(value):
        run = start(strict=True)
        run.log({"x": value}, step=3)
        return steplog.load_run(run.dir).objects("x")[3]

    return log_and_load


def pixels(image):
    return np.asarray(PIL.Image.open(io.BytesIO(image.encoded)))


@pytest.mark.parametrize("case", IMAGES)
def test_an_image_reads_back_pixel_for_pixel(round_trip, case):
    data, expected = IMAGES[case]
    assert np.array_equal(pixels(round_trip(steplog.Image(data))), expected)


def test_a_figure_is_drawn(round_trip):
    figure = Figure(figsize=(2, 1), dpi=50, facecolor="red")
    image = round_trip(steplog.Image(figure, caption="red"))
    assert (image.size, image.caption) == ((100, 50), "red")
    assert pixels(image)[0, 0].tolist() == [255, 0, 0, 255]


@pytest.mark.parametrize(("suffix", "kept_as"), [("jpg", "jpg"), ("png", "png"), ("bmp", "png")])
def test_a_file_is_copied_at_the_call(round_trip, tmp_path, suffix, kept_as):
    path = tmp_path / f"picture.{suffix}"
    PIL.Image.fromarray(PIXELS).save(path)
    expected = np.asarray(PIL.Image.open(path))
    image = round_trip(steplog.Image(path))
    path.unlink()
    assert image.format == kept_as
    assert np.array_equal(pixels(image), expected)


def test_a_name_never_becomes_a_path_and_a_repeat_is_stored_once(start, tmp_path):
    run = start()
    run.log({"../../up": steplog.Image(PIXELS), "/abs": steplog.Image(PIXELS)}, kind="../k")
    (file,) = tmp_path.rglob("*.png")
    assert file == run.dir / stored(run)["../../up"]["path"]
    assert file.parent == run.dir / "media"


def test_a_journal_cannot_point_outside_media(start, warnings):
    run = start()
    run.log({"x": steplog.Image(PIXELS)})
    run.close()
    journal = run.dir / "metrics.jsonl"
    journal.write_text(journal.read_text().replace("media/", "../"))
    assert steplog.load_run(run.dir).keys == []
    assert "is not a file in media/" in warnings()[0]


def test_a_histogram_counts_as_numpy_does(round_trip):
    data = torch.randn(50, 20, generator=torch.Generator().manual_seed(0)).double()
    histogram = round_trip(steplog.Histogram(data, bins=10))
    counts, edges = np.histogram(data.numpy(), 10)
    assert (histogram.counts, histogram.edges) == (tuple(counts), tuple(edges))
    assert histogram.sum == pytest.approx(data.sum().item())


@pytest.mark.parametrize(
    ("data", "total", "nonfinite"),
    [
        ([], 0, 0),
        ([3, 3], 2, 0),
        ([1, math.nan, math.inf], 1, 2),
        ([-1e308, 1e308], 2, 0),
        ([1.0, 1.0 + 2e-16], 2, 0),
    ],
)
def test_an_awkward_histogram_is_still_stored(round_trip, data, total, nonfinite):
    histogram = round_trip(steplog.Histogram(data))
    assert (sum(histogram.counts), histogram.nonfinite) == (total, nonfinite)
    assert len(histogram.edges) == len(histogram.counts) + 1


def test_a_histogram_from_bins(round_trip):
    histogram = round_trip(steplog.Histogram(counts=np.array([1, 3]), edges=[0, 2, 4]))
    assert (histogram.counts, histogram.edges, histogram.sum) == ((1, 3), (0, 2, 4), 10)


def test_text_is_kept_as_it_is(round_trip):
    assert round_trip(steplog.Text("<b>\n`ü`")) == steplog.Text("<b>\n`ü`")


COLUMNS = {"n": [1, 2], "word": ["a", "b"]}


@pytest.mark.parametrize(
    "table",
    [
        steplog.Table([[1, "a"], [torch.tensor(2), "b"]], columns=["n", "word"]),
        steplog.Table([{"n": 1, "word": "a"}, {"word": "b", "n": np.int8(2)}]),
        steplog.Table(COLUMNS),
        steplog.Table(pd.DataFrame(COLUMNS)),
        steplog.Table(pl.DataFrame(COLUMNS)),
    ],
)
def test_every_form_of_table_gives_the_same_rows(round_trip, table):
    table = round_trip(table)
    assert (table.columns, table.rows) == (("n", "word"), ((1, "a"), (2, "b")))


SCORES = pd.DataFrame({"label": ["cat", "cat", "dog"], "score": [1.0, 3.0, 5.0]})
DAY = "2026-01-02"
FRAMES = {
    "grouped": (SCORES.groupby("label").mean(), ["label", "score"], [["cat", 2], ["dog", 5]]),
    "series": (SCORES["label"].value_counts(), ["label", "count"], [["cat", 2], ["dog", 1]]),
    "nested names": (
        SCORES.groupby("label").agg(["min", "max"]),
        ["label", "score/min", "score/max"],
        [["cat", 1, 3], ["dog", 5, 5]],
    ),
    "two levels": (SCORES.set_index(["label", "score"])[2:], ["label", "score"], [["dog", 5]]),
    "unnamed index": (SCORES.describe()[:1], ["index", "score"], [["count", 3]]),
    "filtered": (SCORES[SCORES.score > 4], ["index", "label", "score"], [[2, "dog", 5]]),
    "index kept": (SCORES.set_index("label", drop=False)[2:], ["label", "score"], [["dog", 5]]),
    "records": ([{"a": pd.NA, "b": pd.NaT}], ["a", "b"], [[None, None]]),
    "numpy times": ({"t": np.array([DAY], "M8[ns]")}, ["t"], [[f"{DAY}T00:00:00.000000000"]]),
    "polars": (
        pl.DataFrame({"list": [[1, 2], None], "struct": [{"a": 1}, None]}),
        ["list", "struct"],
        [[[1, 2], {"a": 1}], [None, None]],
    ),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_arrives_as_it_looks(round_trip, name):
    frame, columns, rows = FRAMES[name]
    table = round_trip(steplog.Table(frame))
    assert (list(table.columns), list(map(list, table.rows))) == (columns, rows)


@pytest.mark.parametrize(
    ("dtype", "given", "cell", "missing"),
    [
        ("Int64", 2**60 + 1, 2**60 + 1, None),
        ("Float64", 0.5, 0.5, None),
        ("float64", 0.5, 0.5, "nan"),
        ("boolean", True, True, None),
        ("string", "a", "a", None),
        ("category", "a", "a", None),
        ("object", [1, 2], [1, 2], None),
        ("datetime64[ns]", DAY, f"{DAY} 00:00:00", None),
        ("timedelta64[ns]", "1s", "0 days 00:00:01", None),
        ("period[D]", DAY, DAY, None),
        ("interval", pd.Interval(0.0, 1.0), "(0.0, 1.0]", None),
    ],
)
def test_each_type_of_column_keeps_its_cells(round_trip, dtype, given, cell, missing):
    frame = pd.DataFrame({"x": pd.Series([given, None], dtype=dtype)})
    assert round_trip(steplog.Table(frame)).rows == ((cell,), (missing,))


def test_columns_choose_among_a_frames_columns_and_its_index(round_trip):
    frame = SCORES.groupby("label").mean()
    assert round_trip(steplog.Table(frame, ["score", "label"])).rows == ((2, "cat"), (5, "dog"))
    assert round_trip(steplog.Table(frame, ["score"])).rows == ((2,), (5,))


def test_a_value_that_is_logged_again_is_read_again(start):
    data = np.zeros((2, 2), np.uint8)
    values = {"i": steplog.Image(data), "h": steplog.Histogram(data), "t": steplog.Table(data)}
    run = start()
    run.log(values)
    data += 7
    run.log(values)
    image, histogram, table = (steplog.load_run(run.dir).objects(key)[1] for key in "iht")
    assert (pixels(image)[0, 0], histogram.sum, table.rows[0]) == (7, 28, (7, 7))


def test_masked_values_are_nan_and_never_zero(start):
    run = start()
    masked = np.ma.masked_array([1.0, 5.0], mask=[False, True])
    run.log({"mean": masked[1:].mean(), "h": steplog.Histogram(masked)})
    assert stored(run)["_nonfinite"] == {"mean": "nan"}
    assert (stored(run)["h"]["sum"], stored(run)["h"]["nonfinite"]) == (1, 1)
